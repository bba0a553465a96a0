#include "explain/calls.hpp"

#include <sstream>

#include <fmt/core.h>

#include "explain/recipes.hpp"

namespace copyplan {
namespace {

TransferRecipe library_recipe(Strategy strategy, const PlanRequest& request) {
  if (!traits(strategy).shaped()) {
    return {.upload = "copyplan_upload(mover, device, 0, host, bytes, {stream}, NULL);",
            .download = "copyplan_download(mover, host, device, 0, bytes, {stream}, NULL);"};
  }
  if (request.rows) {
    return {.upload = "copyplan_upload_rows(mover, device, 0, host, &rows, {stream}, NULL);",
            .download = "copyplan_download_rows(mover, host, device, 0, &rows, {stream}, NULL);"};
  }
  return {.upload = "copyplan_upload_pieces(mover, device, pieces, count, {stream}, NULL);",
          .download = "copyplan_download_pieces(mover, device, pieces, count, {stream}, NULL);"};
}

constexpr BufferRecipe library_buffer{
    .once = "copyplan_buffer_allocate_pinned(mover, {span}, &buffer);\nhost = copyplan_buffer_data(buffer);",
    .finally = "copyplan_buffer_free(buffer);"};

}  // namespace

Calls calls_for(Api api, const Choice& choice, const PlanRequest& request) {
  const auto add = [&](std::vector<std::string>& lines, std::string_view text, bool up = true) {
    std::istringstream filled{fmt::format(
        fmt::runtime(text), fmt::arg("stream", traits(api).stream_word),
        fmt::arg("Verb", up ? "Write" : "Read"),
        fmt::arg("span", request.rows && request.pitch ? "(height - 1) * pitch + width" : "bytes"),
        fmt::arg("from", up ? "host" : "device"), fmt::arg("to", up ? "device" : "host"),
        fmt::arg("From", up ? "Host" : "Device"), fmt::arg("To", up ? "Device" : "Host"))};
    // No line comes twice, so that a round trip in place launches its kernel once.
    for (std::string line; std::getline(filled, line);) {
      if (std::ranges::count(lines, line) == 0) lines.push_back(line);
    }
  };
  const CatalogueEntry& entry = traits(choice.strategy);
  const ApiRecipes recipes = recipes_for(api);
  const TransferRecipe* vendors =
      entry.runs_in_library ? nullptr : row_for(recipes.transfers, entry.strategy);
  const bool huge_pages = choice.allocator == Allocator::huge_pages;
  const bool mallocs = request.memory == Memory::any && !entry.own_buffer;

  Calls calls;
  if (mallocs) add(calls.once, "host = malloc({span});");
  if (vendors == nullptr || huge_pages) {
    add(calls.once, "copyplan_client_open(NULL, &client);  // once per process, as is the mover");
    add(calls.once, recipes.create_mover);
    if (entry.uses_ring) add(calls.once, "copyplan_mover_prepare(mover);");
  }
  const BufferRecipe* buffer = huge_pages ? &library_buffer : row_for(recipes.buffers, entry.strategy);
  if (buffer != nullptr && request.memory != Memory::pinned) {
    add(calls.once, entry.needs_kernel ? buffer->once_for_kernel : buffer->once);
    add(calls.finally, buffer->finally);
  }
  if (mallocs) add(calls.finally, "free(host);");

  const TransferRecipe transfer = vendors != nullptr ? *vendors : library_recipe(entry.strategy, request);
  if (request.direction != Direction::d2h) add(calls.each, transfer.upload);
  if (request.direction != Direction::h2d) add(calls.each, transfer.download, false);
  if (vendors != nullptr) add(calls.each, choice.wait == Wait::spin ? recipes.spin : recipes.block);
  return calls;
}

}  // namespace copyplan
