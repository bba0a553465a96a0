#include "planner/model/request.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "planner/model/profile.hpp"

namespace copyplan {
namespace {

// Far beyond any real use, and small enough that every cost stays finite.
constexpr double most_passes = 1e9;
constexpr Seconds longest_compute{1e9};

[[noreturn]] void refuse_request(const std::string& message) { throw Exception{Failure::bad_input, message}; }

void check_count(std::string_view option, std::optional<std::uint64_t> value) {
  if (value && (*value < 1 || *value > max_bytes)) {
    refuse_request(fmt::format("{} must be from 1 to {}, not {}", option, format_count(max_bytes), *value));
  }
}

void check_pitch(std::string_view option, std::optional<Bytes> pitch, const PlanRequest& request) {
  if (!pitch) return;
  check_count(option, pitch);
  if (!request.rows) refuse_request(fmt::format("{} needs --rows", option));
  if (*pitch > max_bytes / *request.rows) {
    refuse_request(fmt::format("--rows {} at {} {} span more than {}", *request.rows, option, *pitch,
                               format_size(max_bytes)));
  }
}

void check_width(std::string_view option, std::optional<Bytes> pitch, Bytes width,
                 const PlanRequest& request) {
  if (pitch && *pitch < width) {
    refuse_request(fmt::format("{} {} is below the row width of {} bytes ({} bytes in --rows {})", option,
                               *pitch, format_count(width), format_count(request.bytes), *request.rows));
  }
}

// `subject` is measured only for plain blocks. `hint` ends the message.
void require_plain_blocks(const PlanRequest& request, std::string_view subject, std::string_view hint = {}) {
  for (const auto& [given, option] :
       {std::pair{request.rows.has_value(), "--rows"}, std::pair{request.pieces.has_value(), "--pieces"},
        std::pair{request.gpu_passes.has_value(), "--gpu-passes"},
        std::pair{request.cpu_passes.has_value(), "--cpu-passes"},
        std::pair{request.compute.has_value(), "--compute"}}) {
    if (given) refuse_request(fmt::format("{}, so it does not go with {}{}", subject, option, hint));
  }
}

void check_burst(const PlanRequest& request) {
  if (request.direction != Direction::h2d) refuse_request("--sync last is measured only for uploads");
  require_plain_blocks(request, "--sync last is measured for plain blocks");
}

constexpr Bytes smallest_page = 4 * KiB;

double wide_share_of(Bytes width, Bytes gap) {
  if (gap <= width) return 0;
  const auto base = static_cast<double>(width);
  return std::min(1.0, std::log(static_cast<double>(gap) / base) / std::log1p(wide_row_gap / base));
}

}  // namespace

void validate_without_size(const PlanRequest& request) {
  check_count("--reuse", request.reuse);
  check_count("--rows", request.rows);
  check_count("--pieces", request.pieces);
  if (request.rows && request.pieces) {
    refuse_request(
        "--rows and --pieces contradict each other: the payload is a rectangle or scattered pieces");
  }
  if (request.direction == Direction::duplex) {
    require_plain_blocks(request, "--direction duplex is measured for two plain blocks",
                         "; --direction roundtrip does");
  }
  if (request.sync == Sync::last) check_burst(request);
  check_pitch("--pitch", request.pitch, request);
  check_pitch("--device-pitch", request.device_pitch, request);
  if (request.gpu_passes && !(*request.gpu_passes > 0 && *request.gpu_passes <= most_passes)) {
    refuse_request(fmt::format("--gpu-passes must be above 0 and at most 1e9, not {}", *request.gpu_passes));
  }
  if (request.cpu_passes && !(*request.cpu_passes >= 0 && *request.cpu_passes <= most_passes)) {
    refuse_request(fmt::format("--cpu-passes must be from 0 to 1e9, not {}", *request.cpu_passes));
  }
  if (request.compute && !(request.compute->count() >= 0 && *request.compute < longest_compute)) {
    refuse_request(fmt::format("--compute must be from 0 to 1e9 seconds, not {}", request.compute->count()));
  }
  if (request.threads && *request.threads < 1) {
    refuse_request(fmt::format("--threads must be at least 1, not {}", *request.threads));
  }
  for (const Strategy strategy : request.exclude) {
    if (find_entry(strategy) == nullptr) refuse_request("--exclude names a strategy that does not exist");
  }
}

void validate(const PlanRequest& request) {
  check_count("the size in bytes", request.bytes);
  validate_without_size(request);
  if (request.pieces && *request.pieces > request.bytes) {
    refuse_request(fmt::format("--pieces {} is more than the size of {} bytes", *request.pieces,
                               format_count(request.bytes)));
  }
  if (!request.rows) return;
  if (request.bytes % *request.rows != 0) {
    refuse_request(fmt::format("--rows {} does not divide the size of {} bytes", *request.rows,
                               format_count(request.bytes)));
  }
  const Bytes width = request.bytes / *request.rows;
  check_width("--pitch", request.pitch, width, request);
  check_width("--device-pitch", request.device_pitch, width, request);
}

Bytes word_for(Bytes width) { return width > 16 ? 16 : 4; }

Widths widths_at(const PlanRequest& request, Bytes size) {
  const Bytes width = request.rows ? size / *request.rows : 0;
  return width % word_for(width) != 0 ? Widths::odd : Widths::aligned;
}

Extent extent_of(const PlanRequest& request, Bytes size, Widths widths) {
  const std::uint64_t count = request.rows.value_or(request.pieces.value_or(1));
  const Bytes bytes = std::max(size, count);
  Extent extent{.bytes = bytes,
                .count = count,
                .contiguous = count == 1,
                .host_span = bytes,
                .host_touched = bytes,
                .device_span = bytes};
  if (!request.rows || count == 1) return extent;

  const Bytes width = bytes / count;
  const Bytes host_gap = std::max(request.pitch.value_or(0), width) - width;
  const Bytes device_gap = std::max(request.device_pitch.value_or(0), width) - width;
  extent.contiguous = host_gap == 0 && device_gap == 0;
  extent.host_span += (count - 1) * host_gap;
  extent.host_touched += (count - 1) * std::min(host_gap, smallest_page);
  extent.device_span += (count - 1) * device_gap;
  extent.wide_share = wide_share_of(width, host_gap);
  extent.odd = widths == Widths::odd || (host_gap > 0 && (width + host_gap) % word_for(width) != 0) ||
               (device_gap > 0 && (width + device_gap) % word_for(width) != 0);
  extent.device_gaps = device_gap > 0;
  return extent;
}

}  // namespace copyplan
