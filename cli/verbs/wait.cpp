#include <algorithm>
#include <cctype>
#include <thread>

#include "base/parse.hpp"
#include "cli/render/output.hpp"
#include "cli/render/status_text.hpp"
#include "cli/verb.hpp"

namespace copyplan::cli {
namespace {

constexpr Seconds poll_interval{0.1};

// `copypland & copyplan wait` must not fail for being the quicker of the two.
constexpr Seconds startup_grace{3};

class Countdown {
 public:
  explicit Countdown(std::optional<Seconds> limit) : limit_{limit} {}

  Seconds elapsed() const { return std::chrono::steady_clock::now() - start_; }
  bool expired() const { return limit_ && elapsed() >= *limit_; }
  std::optional<Seconds> left() const {
    return limit_ ? std::optional{std::max(*limit_ - elapsed(), Seconds{})} : std::nullopt;
  }

 private:
  std::optional<Seconds> limit_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

Seconds parse_timeout(std::string_view text) {
  const bool has_unit = std::isalpha(static_cast<unsigned char>(text.back())) != 0;
  return has_unit ? parse_time(text) : Seconds{parse_number(text)};
}

std::unique_ptr<Source> open_when_listening(const Arguments& arguments, const Countdown& countdown) {
  while (true) {
    try {
      return std::make_unique<Source>(arguments);
    } catch (const Exception& error) {
      if (error.failure() != Failure::unreachable || countdown.expired() ||
          countdown.elapsed() > startup_grace)
        throw;
    }
    std::this_thread::sleep_for(poll_interval);
  }
}

// A daemon's wait reports no progress, so its status is watched for as long as there is some to show.
void watch_daemon(Source& source, const Countdown& countdown) {
  while (!countdown.expired()) {
    const Status status = source.service().status();
    bool working = status.discovering;
    for (const DeviceStatus& entry : status.devices) {
      if (entry.profile) continue;
      working = working || entry.state == DeviceState::queued || entry.state == DeviceState::probing ||
                entry.state == DeviceState::checking;
      if (entry.state == DeviceState::probing) {
        source.progress().show("Probing " + label_of(entry.device), entry.progress, {});
      }
    }
    if (!working) {
      source.progress().clear();
      for (const DeviceStatus& entry : status.devices) {
        if (entry.profile || entry.state != DeviceState::deferred) continue;
        print_notice("waiting for " + label_of(entry.device) + ": " + entry.reason);
      }
      return;
    }
    std::this_thread::sleep_for(poll_interval);
  }
}

int run_wait(const Arguments& arguments) {
  const Countdown countdown{arguments.parsed("--timeout", parse_timeout)};
  const auto source = open_when_listening(arguments, countdown);
  if (source->kind() == SourceKind::daemon) watch_daemon(*source, countdown);
  const Status status = source->service().wait(countdown.left());
  source->progress().clear();
  if (status.devices.empty()) throw Exception{Failure::no_such_device, no_device_message(status)};
  print_status(status, *source, arguments.json());

  const auto any = [&status](auto test) {
    return std::any_of(status.devices.begin(), status.devices.end(), test);
  };
  if (any([](const DeviceStatus& entry) { return entry.profile.has_value(); })) return 0;
  if (any([](const DeviceStatus& entry) { return entry.state == DeviceState::failed; })) {
    throw Exception{Failure::failed, "no device has a profile: probing failed"};
  }
  throw Exception{Failure::not_ready,
                  "no device has a profile, and none is probed unasked; run `copyplan probe`"};
}

}  // namespace

Verb wait_verb() {
  return {
      .name = "wait",
      .summary = "Return once every device has a profile or has failed",
      .description =
          "Waits until every device has a profile or has failed, and then shows the status. Without a "
          "daemon, it makes the missing probes itself. The exit code is 0 if any device can answer, 1 "
          "if none can because probing failed, and 6 after the timeout.",
      .options = {{"--timeout", "SECONDS", "Give up after this long. A unit may follow: 90, 500ms, 5min."}},
      .examples = {{"In a start-up script", "copyplan wait --timeout 300 && ./train"}},
      .run = run_wait,
  };
}

}  // namespace copyplan::cli
