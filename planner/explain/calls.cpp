#include "planner/explain/calls.hpp"

#include <sstream>

#include <fmt/core.h>

#include "planner/explain/recipes.hpp"

namespace copyplan {
namespace {

TransferRecipe library_recipe(Strategy strategy, const PlanRequest& request) {
  if (traits(strategy).bursts_only)
    return {.upload = "copyplan_upload_nowait(mover, {device}, 0, {host}, {bytes}, {stream}, NULL);"};
  if (!traits(strategy).shaped()) {
    return {.upload = "copyplan_upload(mover, {device}, 0, {host}, {bytes}, {stream}, NULL);",
            .download = "copyplan_download(mover, {host}, {device}, 0, {bytes}, {stream}, NULL);",
            .upload_blocks = true};
  }
  if (request.rows) {
    return {
        .upload =
            "rows.count = {count};\ncopyplan_upload_rows(mover, {device}, 0, {host}, &rows, {stream}, NULL);",
        .download =
            "rows.count = {count};\ncopyplan_download_rows(mover, {host}, {device}, 0, &rows, {stream}, "
            "NULL);",
        .once = "copyplan_rows rows = {{sizeof rows, width, 0, pitch, device_pitch}};",
        .upload_blocks = true};
  }
  return {.upload = "copyplan_upload_pieces(mover, {device}, pieces{skip}, {count}, {stream}, NULL);",
          .download = "copyplan_download_pieces(mover, {device}, pieces{skip}, {count}, {stream}, NULL);",
          .upload_blocks = true};
}

constexpr std::string_view exclusive_handle =
    "// The plan's time has the next line. Omit it if other threads use the device memory.\n"
    "copyplan_mover_create_exclusive(mover, &mover);";

constexpr ResourceRecipe pageable_buffer{"{host} = malloc({span});", "free({host});"};
constexpr ResourceRecipe library_buffer{
    "copyplan_buffer* buffer{suffix};\ncopyplan_buffer_allocate_pinned(mover, {span}, &buffer{suffix});\n"
    "{host} = copyplan_buffer_data(buffer{suffix});",
    "copyplan_buffer_free(buffer{suffix});"};
constexpr ResourceRecipe huge_page_buffer{
    "posix_memalign(&host, 2 << 20, bytes);\nmadvise(host, bytes, MADV_HUGEPAGE);\n"
    "memset(host, 0, bytes);  // The plan's time has several threads share this.",
    "free(host);"};

// The direction, stream and buffer that a line of a recipe refers to.
struct LineContext {
  Direction leg = Direction::h2d;
  std::string stream;
  bool second = false;  // Of the two buffers of duplex.
  bool chunk = false;   // The items from `first`, `n` of them, as opposed to all.
  std::string_view data = "device";
};

class RecipeWriter {
 public:
  RecipeWriter(Api api, const Choice& choice, const PlanRequest& request)
      : api_{api}, choice_{choice}, request_{request} {}

  Calls write(const OverlapAdvice& overlap) {
    add_buffers();
    add(calls_.once, transfer_.once, main_);
    if (choice_.wait == Wait::block) acquire(recipes_.for_block, main_);
    if (entry_.role == Role::in_place) {
      add_leg(main_);
      if (!transfer_.upload_blocks) add_wait(main_);
    } else if (request_.direction == Direction::duplex) {
      add_duplex();
    } else if (overlap.streams == 1 || recipes_.transfers.empty()) {
      add_in_turn(main_);
    } else if (overlap.chunks == 1) {
      add_beside_kernel();
    } else {
      add_pipeline(overlap.chunks);
    }
    return std::move(calls_);
  }

 private:
  bool in_pieces() const { return entry_.shaped() && (entry_.pieces_only || !request_.rows); }
  std::string_view items() const { return in_pieces() ? "count" : entry_.shaped() ? "height" : "items"; }

  std::string host_at(const LineContext& context) const {
    if (!context.chunk) return context.second ? "host2" : "host";
    return fmt::format("(char*)host + first * {}", entry_.shaped() ? "pitch" : "item_bytes");
  }

  std::string device_at(const LineContext& context) const {
    if (context.chunk && recipes_.overlap.buffer_per_chunk) return "parts[i]";
    if (!context.chunk || in_pieces()) return context.second ? "device2" : "device";
    return fmt::format("(char*)device + first * {}", entry_.shaped() ? "device_pitch" : "item_bytes");
  }

  std::string_view map_access() const {
    if (request_.direction == Direction::h2d) return "CL_MAP_WRITE_INVALIDATE_REGION";
    return request_.direction == Direction::d2h ? "CL_MAP_READ" : "CL_MAP_READ | CL_MAP_WRITE";
  }

  void add(std::vector<std::string>& lines, std::string_view text, const LineContext& context) const {
    using fmt::arg;
    const bool up = context.leg == Direction::h2d;
    const std::string host = host_at(context);
    const std::string device = device_at(context);
    std::istringstream filled{fmt::format(
        fmt::runtime(text), arg("stream", context.stream), arg("data", context.data), arg("host", host),
        arg("device", device), arg("suffix", context.second ? "2" : ""), arg("items", items()),
        arg("span", request_.rows && request_.pitch ? "(height - 1) * pitch + width" : "bytes"),
        arg("bytes", context.chunk ? "n * item_bytes" : "bytes"), arg("count", context.chunk ? "n" : items()),
        arg("first", context.chunk ? "first" : "0"), arg("end", context.chunk ? "first + n" : items()),
        arg("skip", context.chunk ? " + first" : ""), arg("Verb", up ? "Write" : "Read"),
        arg("from", up ? host : device), arg("to", up ? device : host),
        arg("from_side", up ? "host" : "device"), arg("to_side", up ? "device" : "host"),
        arg("From", up ? "Host" : "Device"), arg("To", up ? "Device" : "Host"), arg("access", map_access()),
        arg("refill", request_.direction == Direction::h2d
                          ? "// Write all of host first: this map does not keep what it held.\n"
                          : ""))};
    for (std::string line; std::getline(filled, line);) lines.push_back((context.chunk ? "  " : "") + line);
  }

  // Resources are released in the reverse order of their acquisition.
  void acquire(const ResourceRecipe& resource, const LineContext& context) {
    add(calls_.once, resource.once, context);
    std::vector<std::string> release;
    add(release, resource.finally, context);
    calls_.finally.insert(calls_.finally.begin(), release.begin(), release.end());
  }

  LineContext new_stream(std::string_view purpose) {
    LineContext context{.stream = fmt::format("{}_{}", purpose, main_.stream)};
    acquire(recipes_.overlap.stream, context);
    return context;
  }

  void add_buffer(const LineContext& context) {
    const bool own_huge_pages = maps_own_huge_pages(api_, choice_);
    if (choice_.allocator == Allocator::huge_pages && !own_huge_pages)
      return acquire(library_buffer, context);
    if (own_huge_pages) acquire(huge_page_buffer, context);
    if (request_.memory == Memory::any && !entry_.own_buffer) acquire(pageable_buffer, context);
    const BufferRecipe* buffer =
        row_for(recipes_.buffers, own_huge_pages ? registered_copy : entry_.strategy);
    if (buffer != nullptr && request_.memory != Memory::pinned)
      acquire({entry_.needs_kernel ? buffer->once_for_kernel : buffer->once, buffer->finally}, context);
  }

  void add_buffers() {
    if (vendors_ == nullptr ||
        (choice_.allocator == Allocator::huge_pages && !maps_own_huge_pages(api_, choice_))) {
      add(calls_.once, "copyplan_mover* mover;  // One serves the whole process.", main_);
      add(calls_.once, recipes_.create_mover, main_);
      if (entry_.uses_ring || (entry_.needs_kernel && vendors_ == nullptr))
        add(calls_.once, "copyplan_mover_prepare(mover);", main_);
      if (entry_.uses_ring && !entry_.bursts_only) add(calls_.once, exclusive_handle, main_);
    }
    add_buffer(main_);
    if (request_.direction == Direction::duplex) add_buffer({.stream = main_.stream, .second = true});
    if (entry_.pieces_only && request_.rows) add(calls_.once, "// Each row is a piece.", main_);
  }

  void add_leg(const LineContext& context) {
    add(calls_.each, context.leg == Direction::h2d ? transfer_.upload : transfer_.download, context);
  }

  void add_wait(const LineContext& context) {
    add(calls_.each, choice_.wait == Wait::spin ? recipes_.spin : recipes_.block, context);
  }

  static LineContext going(Direction leg, LineContext context) {
    context.leg = leg;
    return context;
  }

  void add_in_turn(const LineContext& context) {
    const bool kernel = request_.gpu_passes || request_.direction == Direction::roundtrip;
    const bool downloads = request_.direction != Direction::h2d;
    if (request_.direction != Direction::d2h) add_leg(context);
    if (kernel) add(calls_.each, recipes_.launch, context);
    if (downloads) add_leg(going(Direction::d2h, context));
    // The library's upload may end after its call, which only another stream would notice.
    const bool arrived = downloads ? transfer_.download_blocks
                                   : transfer_.upload_blocks && !kernel && context.stream == main_.stream;
    if (!arrived) add_wait(context);
  }

  void add_duplex() {
    const bool at_once = entry_.goes_both_ways_at_once();
    LineContext down = going(Direction::d2h, at_once ? new_stream("down") : main_);
    down.second = true;
    add_leg(main_);
    if (at_once) add(calls_.each, recipes_.overlap.submit, main_);
    add_leg(down);
    if (!transfer_.download_blocks) add_wait(down);
    if (at_once) add_wait(main_);
  }

  // The kernel goes first, since a copy of pageable memory keeps its thread.
  void add_beside_kernel() {
    const LineContext copying = new_stream("copy");
    add(calls_.each, recipes_.launch, {.stream = main_.stream, .data = "other_data"});
    add(calls_.each, recipes_.overlap.submit, main_);
    add_in_turn(copying);
    add_wait(main_);
  }

  void open_chunk_loop() {
    add(calls_.each,
        "for (size_t i = 0; i < chunks; ++i) {{\n"
        "  size_t first = {items} * i / chunks, n = {items} * (i + 1) / chunks - first;",
        main_);
  }

  static LineContext in_chunks(LineContext context) {
    context.chunk = true;
    return context;
  }

  // All kernels are launched before the first download, which may block.
  void add_pipeline(int chunks) {
    const OverlapRecipes& overlap = recipes_.overlap;
    const bool downloads = request_.direction != Direction::h2d;
    const LineContext computing = in_chunks(main_);
    calls_.once.push_back(fmt::format("enum {{ chunks = {} }};", chunks));
    add(calls_.once, overlap.chunk_remark, main_);
    acquire(overlap.events, main_);
    open_chunk_loop();
    if (request_.direction != Direction::d2h) {
      const LineContext up = in_chunks(new_stream("up"));
      add_leg(up);
      add(calls_.each, overlap.signal, up);
      add(calls_.each, overlap.await, computing);
    }
    add(calls_.each, overlap.launch_on_chunk, computing);
    add(calls_.each, downloads ? overlap.signal : overlap.submit, computing);
    calls_.each.emplace_back("}");
    if (!downloads) return add_wait(main_);

    const LineContext down = going(Direction::d2h, new_stream("down"));
    open_chunk_loop();
    add(calls_.each, overlap.await, in_chunks(down));
    add_leg(in_chunks(down));
    calls_.each.emplace_back("}");
    if (!transfer_.download_blocks) add_wait(down);
  }

  Api api_;
  const Choice& choice_;
  const PlanRequest& request_;
  const CatalogueEntry& entry_ = traits(choice_.strategy);
  ApiRecipes recipes_ = recipes_for(api_);
  const TransferRecipe* vendors_ =
      entry_.runs_in_library ? nullptr : row_for(recipes_.transfers, entry_.strategy);
  TransferRecipe transfer_ = vendors_ != nullptr ? *vendors_ : library_recipe(entry_.strategy, request_);
  LineContext main_{.stream = std::string{traits(api_).stream_word}};
  Calls calls_;
};

}  // namespace

Calls calls_for(Api api, const Choice& choice, const PlanRequest& request, const OverlapAdvice& overlap) {
  return RecipeWriter{api, choice, request}.write(overlap);
}

Calls calls_for(const TransferPlan& plan) {
  return calls_for(plan.device.api, plan.best.choice, plan.request, plan.overlap.value_or(OverlapAdvice{}));
}

}  // namespace copyplan
