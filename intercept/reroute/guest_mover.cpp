#include "intercept/reroute/guest_mover.hpp"

#include <cstdio>

#include "client/source.hpp"
#include "intercept/environment.hpp"
#include "intercept/reroute/counting.hpp"
#include "transfer/opencl/image.hpp"

namespace copyplan::intercept {
namespace {

// The program waits meanwhile, and a daemon that is well answers in a few milliseconds.
constexpr Seconds profile_timeout{0.25};

std::shared_ptr<const ServedProfile> profile_of(const Device& device, client::Source& source) {
  try {
    return source.fetch({device.id, client::model_of(device)}, {}).served;
  } catch (const Exception& error) {
    if (error.failure() == Failure::bad_input) note_failure(error, true);
    return nullptr;
  }
}

// An image's rows lie end to end, as `region` counts them.
Payload payload_of(const Copy& copy, opencl::ImageRegion& region, std::vector<CopyPiece>& pieces) {
  const auto host = [](Word address) { return reinterpret_cast<std::byte*>(address); };
  for (std::size_t piece = 0; piece < copy.pieces.count; ++piece)
    pieces.push_back({host(copy.pieces.hosts[piece]), copy.pieces.devices[piece], copy.pieces.sizes[piece]});
  if (!pieces.empty()) return CopyPieces{nullptr, pieces};
  const auto [width, rows, slices] = copy.extent;
  region = {static_cast<cl_mem>(copy.object),
            copy.image_origin,
            {width / copy.pixel_bytes, rows, slices},
            copy.pixel_bytes};
  const DevicePlace device = copy.shape == Shape::image ? DevicePlace{&region}
                             : copy.object              ? DevicePlace{copy.object, copy.device.start}
                                           : DevicePlace{reinterpret_cast<void*>(copy.device.start)};
  return CopyRows{host(copy.host.start),
                  copy.host.even_pitch(copy.extent),
                  device,
                  copy.device.even_pitch(copy.extent),
                  width,
                  rows * slices};
}

}  // namespace

void note_failure(const std::exception& error, bool is_bad_setting) {
  static std::atomic_flag has_told;
  if (settings().counters) return settings().counters->add_failure(error.what());
  if (is_bad_setting && !has_told.test_and_set()) std::fprintf(stderr, "copyplan: %s\n", error.what());
}

std::shared_ptr<GuestMover> GuestMover::open(const std::shared_ptr<Backend>& backend) {
  RunLimits own;
  try {
    own = limits_from_environment();
  } catch (const Exception& error) {
    note_failure(error, true);
    throw;
  }
  const auto source = client::open_source({.timeout = profile_timeout});
  auto served = profile_of(backend->device(), *source);
  const auto admins = source->limits(backend->device());
  if (!served && !admins) return nullptr;
  // The admin's limits hold for a profile from the user's own database too.
  const Policy limits = MoverOptions{own.policy, admins.value_or(Policy{})}.policy_for(nullptr);
  auto guest = std::make_shared<GuestMover>(
      backend, MoverOptions{.limits = limits, .goal = own.goal, .guest = true, .forced = settings().forced});
  if (served) guest->mover_.follow(std::move(served));
  return guest;
}

GuestMover::GuestMover(std::shared_ptr<Backend> backend, MoverOptions options)
    : backend_{std::move(backend)}, mover_{backend_, CopyCounter::observer(), std::move(options)} {}

// The mover waits for all that is in its stream, and an out-of-order queue may hold what the call must not
// wait for.
void* GuestMover::own_stream() {
  std::call_once(stream_made_, [this] { stream_ = backend_->make_stream(false); });
  return stream_.get();
}

// A write that is left alone keeps its queue busy for those behind it, so they would never repay a ring one
// by one. The hooks have let enough of them pass already.
void GuestMover::prepare_for_writes() {
  std::call_once(prepared_, [this] {
    try {
      mover_.prepare();
    } catch (const Exception&) {
      // The copy itself then gives the reason.
    }
  });
}

std::optional<Reason> GuestMover::move(const Copy& copy, const ProgramCall& program) {
  const Direction direction = copy.is_upload() ? Direction::h2d : Direction::d2h;
  // Where the call does not wait for its own copy, staging in parts would wait for more than it does.
  const bool nowait = copy.is_upload() && copy.in_order && copy.returns != Returns::after_copy;
  // A burst has gains of its own, whatever single copies have.
  const Bytes least =
      nowait && helpers_in_burst(copy.bytes(), copy.gap) > 0 ? 0 : mover_.plain_below(direction);
  if (least >= max_bytes) return mover_.is_limited() ? Reason::limits : Reason::plain_is_faster;
  if (copy.bytes() < least) return Reason::too_small;
  opencl::ImageRegion region{};
  std::vector<CopyPiece> pieces;
  const Payload payload = payload_of(copy, region, pieces);
  if (nowait && copy.api == Api::opencl) prepare_for_writes();
  CopyCounter counter{copy, nowait};
  const auto take_turn = [&] { return counter.take_turn(program.take_turn); };
  bool was_made = false;
  const auto make = [&] { was_made = true, program.make(); };
  const ProgramCall watched{make, take_turn, copy.blocks(), copy.is_asynchronous && copy.is_upload(),
                            copy.gap};
  const Fallback fallback =
      (nowait ? mover_.upload_nowait(payload, copy.stream, watched)
              : mover_.move(direction, payload, copy.in_order ? copy.stream : own_stream(), &watched))
          .fallback;
  if (!was_made) {
    counter.count_rerouted();
    return {};
  }
  counter.count_plain();
  if (settings().counters &&
      (fallback == Fallback::strategy_failed || fallback == Fallback::pinning_failed)) {
    // A limit that the user or the admin has set is no failure.
    if (const std::string cause = mover_.last_pinning_error(); cause != no_room_for_a_ring)
      settings().counters->add_failure(cause);
  }
  if (fallback == Fallback::no_profile && !as_block(payload)) return Reason::unknown_form;
  // An upload that does not wait says not_yet_repaid where it is that, so this will last.
  if (fallback == Fallback::no_profile && nowait)
    return mover_.is_limited() ? Reason::limits : Reason::plain_is_faster;
  switch (fallback) {
    case Fallback::no_profile:  // Which is what a trial says until its ring is repaid.
    case Fallback::not_yet_repaid:
      return Reason::not_yet_repaid;
    case Fallback::ring_busy:
    case Fallback::pinning_failed:
      return Reason::limits;
    case Fallback::strategy_failed:
      return Reason::our_failure;
    case Fallback::comparing:
      return Reason::comparing;
    default:
      return Reason::plain_is_faster;
  }
}

}  // namespace copyplan::intercept
