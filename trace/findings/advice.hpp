#pragma once

#include <string_view>

#include "trace/findings.hpp"

// The words of each framework and library for each fix. They know no prices.
namespace copyplan::trace {

// One framework's or API's way to do each thing. Each entry completes a sentence of how_to_fix.
struct Phrasebook {
  std::string_view pinned_upload;
  std::string_view pinned_download;
  std::string_view reused_target;
  std::string_view joined_upload;
  std::string_view joined_download;
  std::string_view finish;
  std::string_view pin_once;
  std::string_view overlap;
  std::string_view no_wait;
  std::string_view host_work_up =
      "keep the data in an array from `copyplan.pinned_empty`, or send it with `copyplan.upload`";
  std::string_view host_work_down = "fetch it with `copyplan.download`";
  std::string_view quick_pinning = "allocate it with `copyplan.pinned_empty`, which uses huge pages";
  std::string_view cached_file =
      "read the file into memory in large blocks first, or with `copyplan.load` if it is safetensors or .npy";
  std::string_view plain_buffer =
      "`CL_MEM_READ_WRITE` alone, and move data with `clEnqueueWriteBuffer` and "
      "`clEnqueueReadBuffer`";
};

// Those of the site's framework, or else of its API.
const Phrasebook& phrases_for(const Site& site, const TracedDevice& device);

// The fix for a copy that a known library makes, as whole sentences. Else empty.
std::string_view library_advice(const Site& site, Cause cause, Operation operation);

// Whether the buffers are a library's, so that the user's line cannot change them.
bool is_a_librarys_copy(const Site& site);

}  // namespace copyplan::trace
