#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <random>

#include "../exercise.hpp"
#include "../steered.hpp"
#include "scratch_file.hpp"

namespace client_test {
namespace {

using files_test::ScratchFile;

constexpr std::size_t file_bytes = (5 << 20) + 123;

// Pieces of all sizes in two buffers, in no order. Some are neighbours in the file.
std::vector<copyplan::FilePiece> random_file_pieces(std::mt19937& random,
                                                    const std::array<void*, 2>& buffers) {
  std::vector<copyplan::FilePiece> pieces;
  for (std::size_t at = random() % 5000; at < file_bytes;) {
    const std::size_t size = std::min<std::size_t>(random() % (2U << random() % 21), file_bytes - at);
    pieces.push_back({at, buffers[random() % 2], file_bytes - at - size, size});
    at += size + (random() % 2 == 0 ? 0 : random() % 10000);
  }
  std::shuffle(pieces.begin(), pieces.end(), random);
  return pieces;
}

void copies_file_pieces(Rig& rig, const copyplan::Mover& mover, std::string_view strategy, unsigned seed) {
  void* const stream = rig.new_stream();
  const Data content = noise(file_bytes, 1);
  const ScratchFile source{content};
  std::mt19937 random{seed};
  std::array<Data, 2> expected{Data(file_bytes, 7), Data(file_bytes, 9)};
  const std::array buffers{rig.new_memory(expected[0]), rig.new_memory(expected[1])};
  const auto pieces = random_file_pieces(random, buffers);
  Data written(file_bytes, 5);
  const ScratchFile sink{written};
  std::uint64_t total = 0;
  for (const auto& piece : pieces) {
    const auto* const bytes = content.data() + piece.file_offset;
    std::memcpy(expected[piece.device == buffers[0] ? 0 : 1].data() + piece.device_offset, bytes,
                piece.bytes);
    std::memcpy(written.data() + piece.file_offset, bytes, piece.bytes);
    total += piece.bytes;
  }

  std::uint64_t reported = 0;
  const auto note = [](void* user, std::uint64_t bytes) {
    *static_cast<std::uint64_t*>(user) = bytes;
    return 0;
  };
  CHECK(mover.upload_file_pieces(source.descriptor(), pieces, stream, note, &reported).name() == strategy);
  CHECK(reported == total);
  for (const int i : {0, 1}) CHECK((rig.read(buffers[i], file_bytes, stream) == expected[i]));
  CHECK(mover.download_file_pieces(sink.descriptor(), pieces, stream).name() == strategy);
  CHECK((sink.content() == written));
  CHECK(lseek(source.descriptor(), 0, SEEK_CUR) == 0);
}

void copies_files(Rig& rig) {
  for (unsigned seed = 0; seed < 3; ++seed) {
    const Steered steered{rig};
    copies_file_pieces(rig, steered.mover, "pageable/copy", seed);  // So little does not repay a ring.
    steered.favour("");
    copies_file_pieces(rig, steered.mover, "pageable/staged", seed);
  }
}

void orders_file_copies(Rig& rig) {
  const Steered steered{rig};
  steered.favour("");
  void* const stream = rig.new_stream();
  for (const std::size_t size : {std::size_t{100}, file_bytes - 10}) {
    const Data content = noise(file_bytes, 2);
    const ScratchFile source{content};
    const ScratchFile sink;
    void* const memory = rig.new_memory(Data(size));
    rig.fill_late(memory, size, 3, stream);
    steered.mover.download_file({sink.descriptor(), 10}, memory, size, stream);
    Data expected(10 + size, 3);
    std::fill_n(expected.begin(), 10, 0);
    CHECK((sink.content() == expected));

    rig.fill_late(memory, size, 4, stream);
    steered.mover.upload_file(memory, {source.descriptor(), 10}, size, stream);
    CHECK((rig.read(memory, size, rig.new_stream()) == Data(&content[10], &content[10] + size)));
  }
}

bool failed_with(copyplan_status status, copyplan_status wanted, int code, std::string_view words) {
  const int found = errno;
  INFO(copyplan_last_error());
  CHECK(found == code);
  CHECK(std::string_view{copyplan_last_error()}.find(words) != std::string_view::npos);
  return status == wanted;
}

void refuses_bad_files(Rig& rig) {
  const Steered steered{rig};
  steered.favour("");
  copyplan_mover* const mover = steered.mover.get();
  void* const stream = rig.new_stream();
  const Data content = noise(file_bytes, 3);
  void* const memory = rig.new_memory(Data(file_bytes));
  ScratchFile file{content};
  const auto up = [&](int descriptor, std::uint64_t offset = 0) {
    return copyplan_upload_file(mover, memory, 0, descriptor, offset, file_bytes, stream, nullptr);
  };
  const auto down = [&](int descriptor) {
    return copyplan_download_file(mover, descriptor, 0, memory, 0, file_bytes, stream, nullptr);
  };
  const auto refused = [](copyplan_status status, std::string_view words) {
    return failed_with(status, COPYPLAN_BAD_INPUT, 0, words);
  };
  CHECK(refused(up(-1), "is not open"));
  CHECK(refused(up(file.descriptor(), 1), "ends at byte 5,243,004 of a file that has 5,243,003"));
  CHECK(refused(up(file.descriptor(), UINT64_MAX), "outside any file"));
  CHECK(refused(up(file.reopened(O_WRONLY)), "not open for reading"));
  CHECK(refused(down(file.reopened(O_RDONLY)), "not open for writing"));
  CHECK(refused(down(file.reopened(O_WRONLY | O_APPEND)), "O_APPEND"));
  const std::array<copyplan::FilePiece, 2> overlapping{{{9, memory, 0, 10}, {0, memory, 10, 10}}};
  CHECK(refused(copyplan_download_file_pieces(mover, file.descriptor(), overlapping.data(), 2, nullptr,
                                              nullptr, stream, nullptr),
                "pieces[1] and pieces[0] overlap"));
  CHECK((file.content() == content));

  const int full = open("/dev/full", O_WRONLY);
  CHECK(failed_with(down(full), COPYPLAN_FAILED, ENOSPC, "No space left"));
  close(full);

  steered.mover.upload_file(memory, file.descriptor(), file_bytes, stream);
  CHECK((rig.read(memory, file_bytes, stream) == content));
}

TEST_SUITE("opencl") {
  TEST_CASE("pieces of files are copied, with the ring and without") { copies_files(*opencl_rig()); }
  TEST_CASE("a file's copy follows earlier work") { orders_file_copies(*opencl_rig()); }
  TEST_CASE("bad files are refused") { refuses_bad_files(*opencl_rig()); }
}

TEST_SUITE("cuda" * doctest::skip(!has_cuda_device())) {
  TEST_CASE("CUDA copies pieces of files, with the ring and without") { copies_files(*cuda_rig()); }
  TEST_CASE("a file's CUDA copy follows earlier work") { orders_file_copies(*cuda_rig()); }
  TEST_CASE("CUDA copies refuse bad files") { refuses_bad_files(*cuda_rig()); }
}

}  // namespace
}  // namespace client_test
