// copyplan for C++17 and later: owners for the handles of copyplan.h, which documents each call, and
// exceptions for its status codes.
#ifndef COPYPLAN_HPP
#define COPYPLAN_HPP

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "copyplan.h"

namespace copyplan {
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  Error(copyplan_status status, const char* message) : std::runtime_error{message}, status_{status} {}
  copyplan_status status() const noexcept { return status_; }

 private:
  copyplan_status status_;
};

namespace detail {

inline void check(copyplan_status status) {
  if (status != COPYPLAN_OK) throw Error{status, copyplan_last_error()};
}

// A C struct that starts out zeroed and tagged with its size.
template <class Struct>
struct Tagged : Struct {
  Tagged() noexcept {
    std::memset(static_cast<Struct*>(this), 0, sizeof(Struct));
    this->struct_size = sizeof(Struct);
  }
};

// The same for a result, whose strategy compares as text.
template <class Struct>
struct Result : Tagged<Struct> {
  std::string_view name() const noexcept { return this->strategy; }
};

template <class Handle, void (*release)(Handle*)>
class Owner {
 public:
  Handle* get() const noexcept { return handle_.get(); }

 protected:
  Owner() = default;

  template <class Create, class... Arguments>
  explicit Owner(Create create, Arguments... arguments) {
    Handle* made = nullptr;
    check(create(arguments..., &made));
    handle_.reset(made);
  }

 private:
  struct Release {
    void operator()(Handle* handle) const noexcept { release(handle); }
  };
  std::unique_ptr<Handle, Release> handle_;
};

}  // namespace detail

using ClientOptions = detail::Tagged<copyplan_client_options>;
using Summary = detail::Tagged<copyplan_summary>;
using Candidate = detail::Result<copyplan_candidate>;
using Answer = detail::Result<copyplan_answer>;
using Outcome = detail::Result<copyplan_outcome>;
using Block = copyplan_block;
using Axis = copyplan_axis;
using Piece = copyplan_piece;
using FilePiece = copyplan_file_piece;

inline std::uint64_t parse_size(const std::string& text, const std::string& dtype = {}) {
  std::uint64_t bytes = 0;
  detail::check(copyplan_parse_size(text.c_str(), dtype.c_str(), &bytes));
  return bytes;
}

inline std::string cuda_device_id(int ordinal) {
  char id[COPYPLAN_DEVICE_ID_SIZE];
  detail::check(copyplan_cuda_device_id(ordinal, id));
  return id;
}

inline std::string opencl_device_id(void* cl_device) {
  char id[COPYPLAN_DEVICE_ID_SIZE];
  detail::check(copyplan_opencl_device_id(cl_device, id));
  return id;
}

// It does not own the strings that device and exclude point to.
struct Request : detail::Tagged<copyplan_request> {
  Request() = default;
  explicit Request(std::uint64_t size, copyplan_direction way = COPYPLAN_H2D) {
    bytes = size;
    direction = way;
  }
  explicit Request(const std::string& size, copyplan_direction way = COPYPLAN_H2D)
      : Request{parse_size(size), way} {}
};

struct Rows : detail::Tagged<copyplan_rows> {
  Rows(std::size_t row_width, std::size_t row_count, std::size_t pitch_on_host,
       std::size_t pitch_on_device = 0) {
    width = row_width;
    count = row_count;
    host_pitch = pitch_on_host;
    device_pitch = pitch_on_device;
  }
};

// It points into a vector, an array or a span of Axis.
struct Array : detail::Tagged<copyplan_array> {
  template <class Axes>
  Array(std::size_t element_size, const Axes& all_axes, const std::uint8_t* element_mask = nullptr) {
    element_bytes = element_size;
    axes = std::data(all_axes);
    axis_count = std::size(all_axes);
    mask = element_mask;
  }
};

// A CUDA device pointer or a cl_mem, and an offset in bytes.
struct DeviceAddress {
  DeviceAddress(const void* device_memory, std::size_t byte_offset = 0) noexcept
      : memory{const_cast<void*>(device_memory)}, offset{byte_offset} {}
  void* memory;
  std::size_t offset;
};

// A file descriptor, and an offset in bytes.
struct FileAddress {
  FileAddress(int file, std::uint64_t byte_offset = 0) noexcept : descriptor{file}, offset{byte_offset} {}
  int descriptor;
  std::uint64_t offset;
};

class Client : public detail::Owner<copyplan_client, copyplan_client_free> {
 public:
  // Stands for the client that the whole process shares.
  Client() = default;
  explicit Client(const copyplan_client_options& options) : Owner{copyplan_client_open, &options} {}

  void refresh() const { detail::check(copyplan_client_refresh(get())); }
};

class Plan : public detail::Owner<copyplan_plan, copyplan_plan_free> {
 public:
  explicit Plan(const copyplan_request& request, const Client& client = {})
      : Owner{copyplan_plan_create, client.get(), &request} {}

  Summary summary() const {
    Summary summary;
    detail::check(copyplan_plan_summary(get(), &summary));
    return summary;
  }

  Candidate best() const { return ranked(0); }

  std::vector<Candidate> alternatives() const {
    std::vector<Candidate> others(summary().candidates - 1);
    for (std::size_t i = 0; i < others.size(); ++i) others[i] = ranked(i + 1);
    return others;
  }

  std::vector<std::string> notes() const {
    std::vector<std::string> all;
    while (const char* note = copyplan_plan_note(get(), all.size())) all.emplace_back(note);
    return all;
  }

  std::string json() const { return copyplan_plan_json(get()); }

  std::string text() const {
    const char* lines = nullptr;
    detail::check(copyplan_plan_text(get(), &lines));
    return lines;
  }

 private:
  Candidate ranked(std::size_t rank) const {
    Candidate candidate;
    detail::check(copyplan_plan_candidate(get(), rank, &candidate));
    return candidate;
  }
};

class Question : public detail::Owner<copyplan_question, copyplan_question_free> {
 public:
  explicit Question(const copyplan_request& request = Request{}, const Client& client = {})
      : Owner{copyplan_question_create, client.get(), &request} {}

  Answer ask(std::uint64_t bytes) const {
    Answer answer;
    detail::check(copyplan_question_ask(get(), bytes, &answer));
    return answer;
  }
};

// Destroying it waits, so one that is dropped makes the copy a blocking one.
class [[nodiscard]] Ticket : public detail::Owner<copyplan_ticket, copyplan_ticket_free> {
 public:
  bool done() {
    int finished = 0;
    detail::check(copyplan_ticket_poll(get(), &finished));
    return finished != 0;
  }

  Outcome wait() {
    Outcome outcome;
    detail::check(copyplan_ticket_wait(get(), &outcome));
    return outcome;
  }

 private:
  friend class Mover;
  template <class... Arguments>
  explicit Ticket(Arguments... arguments) : Owner{arguments...} {}
};

class [[nodiscard]] Buffer : public detail::Owner<copyplan_buffer, copyplan_buffer_free> {
 public:
  void* data() const noexcept { return copyplan_buffer_data(get()); }
  std::size_t size() const noexcept { return copyplan_buffer_size(get()); }
  copyplan_allocation allocation() const noexcept { return copyplan_buffer_allocation(get()); }

 private:
  friend class Mover;
  template <class... Arguments>
  explicit Buffer(Arguments... arguments) : Owner{arguments...} {}
};

// As with memcpy, the destination comes first.
class Mover : public detail::Owner<copyplan_mover, copyplan_mover_free> {
 public:
  static Mover for_cuda(int ordinal, const Client& client = {}) {
    return Mover{copyplan_mover_create_cuda, client.get(), ordinal};
  }
  static Mover for_opencl(void* cl_context, void* cl_device, const Client& client = {}) {
    return Mover{copyplan_mover_create_opencl, client.get(), cl_context, cl_device};
  }
  static Mover for_queue(void* cl_queue, const Client& client = {}) {
    return Mover{copyplan_mover_create_for_queue, client.get(), cl_queue};
  }

  // For device memory that no other thread's work touches during a call.
  Mover exclusive() const { return Mover{copyplan_mover_create_exclusive, get()}; }

  const char* device_id() const noexcept { return copyplan_mover_device_id(get()); }
  void prepare() const { detail::check(copyplan_mover_prepare(get())); }
  std::string explain(copyplan_fallback fallback) const { return copyplan_mover_explain(get(), fallback); }

  Outcome upload(DeviceAddress to, const void* from, std::size_t bytes, void* stream = nullptr) const {
    return copy(copyplan_upload, to.memory, to.offset, from, bytes, stream);
  }
  Outcome upload_nowait(DeviceAddress to, const void* from, std::size_t bytes, void* stream = nullptr) const {
    return copy(copyplan_upload_nowait, to.memory, to.offset, from, bytes, stream);
  }
  Outcome download(void* to, DeviceAddress from, std::size_t bytes, void* stream = nullptr) const {
    return copy(copyplan_download, to, from.memory, from.offset, bytes, stream);
  }

  // For a vector, an array or a span of Block.
  template <class Blocks>
  Outcome upload_blocks(const Blocks& blocks, void* stream = nullptr) const {
    return copy(copyplan_upload_blocks, std::data(blocks), std::size(blocks), stream);
  }
  template <class Blocks>
  Outcome download_blocks(const Blocks& blocks, void* stream = nullptr) const {
    return copy(copyplan_download_blocks, std::data(blocks), std::size(blocks), stream);
  }

  Outcome upload_rows(DeviceAddress to, const void* from, const copyplan_rows& rows,
                      void* stream = nullptr) const {
    return copy(copyplan_upload_rows, to.memory, to.offset, from, &rows, stream);
  }
  Outcome download_rows(void* to, DeviceAddress from, const copyplan_rows& rows,
                        void* stream = nullptr) const {
    return copy(copyplan_download_rows, to, from.memory, from.offset, &rows, stream);
  }

  Outcome upload_array(DeviceAddress to, const void* from, const copyplan_array& array,
                       void* stream = nullptr) const {
    return copy(copyplan_upload_array, to.memory, to.offset, from, &array, stream);
  }
  Outcome download_array(void* to, DeviceAddress from, const copyplan_array& array,
                         void* stream = nullptr) const {
    return copy(copyplan_download_array, to, from.memory, from.offset, &array, stream);
  }

  // For a vector, an array or a span of Piece.
  template <class Pieces>
  Outcome upload_pieces(void* device, const Pieces& pieces, void* stream = nullptr) const {
    return copy(copyplan_upload_pieces, device, std::data(pieces), std::size(pieces), stream);
  }
  template <class Pieces>
  Outcome download_pieces(const void* device, const Pieces& pieces, void* stream = nullptr) const {
    return copy(copyplan_download_pieces, device, std::data(pieces), std::size(pieces), stream);
  }

  Outcome upload_file(DeviceAddress to, FileAddress from, std::size_t bytes, void* stream = nullptr) const {
    return copy(copyplan_upload_file, to.memory, to.offset, from.descriptor, from.offset, bytes, stream);
  }
  Outcome download_file(FileAddress to, DeviceAddress from, std::size_t bytes, void* stream = nullptr) const {
    return copy(copyplan_download_file, to.descriptor, to.offset, from.memory, from.offset, bytes, stream);
  }

  // For a vector, an array or a span of FilePiece.
  template <class Pieces>
  Outcome upload_file_pieces(int file, const Pieces& pieces, void* stream = nullptr,
                             copyplan_progress progress = nullptr, void* user = nullptr) const {
    return copy(copyplan_upload_file_pieces, file, std::data(pieces), std::size(pieces), progress, user,
                stream);
  }
  template <class Pieces>
  Outcome download_file_pieces(int file, const Pieces& pieces, void* stream = nullptr,
                               copyplan_progress progress = nullptr, void* user = nullptr) const {
    return copy(copyplan_download_file_pieces, file, std::data(pieces), std::size(pieces), progress, user,
                stream);
  }

  Ticket upload_async(DeviceAddress to, const void* from, std::size_t bytes, void* stream = nullptr) const {
    return Ticket{copyplan_upload_async, get(), to.memory, to.offset, from, bytes, stream};
  }
  Ticket download_async(void* to, DeviceAddress from, std::size_t bytes, void* stream = nullptr) const {
    return Ticket{copyplan_download_async, get(), to, from.memory, from.offset, bytes, stream};
  }

  Buffer allocate(std::size_t bytes, copyplan_direction direction, std::uint64_t reuse) const {
    return Buffer{copyplan_buffer_allocate, get(), bytes, direction, reuse};
  }
  Buffer allocate_pinned(std::size_t bytes) const {
    return Buffer{copyplan_buffer_allocate_pinned, get(), bytes};
  }
  Buffer register_memory(void* host, std::size_t bytes) const {
    return Buffer{copyplan_buffer_register, get(), host, bytes};
  }

 private:
  template <class... Arguments>
  explicit Mover(Arguments... arguments) : Owner{arguments...} {}

  template <class Copy, class... Arguments>
  Outcome copy(Copy call, Arguments... arguments) const {
    Outcome outcome;
    detail::check(call(get(), arguments..., &outcome));
    return outcome;
  }
};

}  // namespace v1
}  // namespace copyplan

#endif
