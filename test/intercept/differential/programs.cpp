// Usage: random_cuda|random_opencl FIRST_SEED COUNT [EPISODE]
// Runs seeded random programs, and prints all that each can see but time. That must be the same plainly,
// under `run` and under `trace`. A line with "WRONG" breaks a rule of the API, and is a fault in any of them.
#include <array>
#include <atomic>
#include <future>
#include <optional>
#include <random>
#include <sstream>
#include <thread>

#include "host_memory.hpp"

namespace differential {
namespace {

using namespace std::chrono_literals;

Device* device = nullptr;

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_{seed} {}

  std::size_t below(std::size_t end) { return engine_() % end; }
  int pick(int count) { return static_cast<int>(below(count)); }
  bool one_in(std::size_t count) { return below(count) == 0; }
  Byte byte() { return static_cast<Byte>(below(256)); }
  Dice split() { return Dice{engine_()}; }

  // Around the sizes at which a driver, or we, change course.
  std::size_t size() {
    constexpr std::array steps{64 * kib, 512 * kib, mib, 2 * mib, 3 * mib, 5 * mib};
    if (one_in(40)) return 33 * mib + below(4 * mib);
    const std::size_t step = steps.at(below(steps.size()));
    return one_in(3) ? step - 1 + below(3) : step / 2 + below(step);
  }

 private:
  std::mt19937_64 engine_;
};

std::size_t hash_of(std::string_view bytes) { return std::hash<std::string_view>{}(bytes); }

// A period of prime length, so that a chunk in the wrong place shows.
void scribble(Byte* data, std::size_t size, Byte seed) {
  constexpr std::size_t period = 4099;
  for (std::size_t at = 0; at < std::min(size, period); ++at)
    data[at] = static_cast<Byte>(at * at / 7 + seed);
  for (std::size_t done = period; done < size; done *= 2)
    std::memcpy(data + done, data, std::min(done, size - done));
}

std::size_t rounded(std::size_t size) { return (size + 4095) / 4096 * 4096; }

// A random valid copy, and its host memory.
struct Transfer {
  Transfer(Dice& dice, int stream, int buffer, bool has_gaps = true) {
    const auto shapes = device->shapes();
    const auto kind = static_cast<Memory>(dice.one_in(2) ? 0 : dice.pick(7));
    copy = {dice.one_in(2), dice.one_in(2), kind == Memory::pinned, shapes.at(dice.below(shapes.size()))};
    copy.variant = dice.pick(12);
    copy.stream = stream;
    copy.buffer = buffer;
    copy.width = dice.size();
    if (!has_gaps && copy.shape == Shape::image) copy.shape = Shape::block;
    if (copy.shape == Shape::rows || copy.shape == Shape::slices || copy.shape == Shape::image) {
      const std::size_t width = 1000 + dice.below(4000);
      copy.rows = (copy.width / width / 2 + 1) * 2;
      copy.width = width;
    }
    const auto gap = [&] { return has_gaps && copy.rows > 1 && dice.one_in(2) ? dice.below(200) : 0; };
    copy.host_pitch = copy.width + gap();
    copy.device_pitch = copy.width + gap();
    copy.offset = has_gaps && dice.one_in(2) ? dice.below(300) : 0;
    device->fit(copy);
    if (!copy.pinned) memory.emplace(kind, copy.host_span());
    copy.host = (copy.pinned ? device->pinned_memory(buffer) : memory->data()) + dice.below(100);
    if (copy.up || copy.pinned) rewrite(dice.byte());
  }

  void rewrite(Byte seed) const { scribble(copy.host, copy.host_span(), seed); }
  std::size_t host_hash() const {
    return hash_of({reinterpret_cast<const char*>(copy.host), copy.host_span()});
  }
  std::size_t device_hash() const {
    return hash_of(device->read(copy.stream, copy.buffer, rounded(copy.device_end())));
  }
  void fill_device(Dice& dice) const {
    device->fill(copy.stream, copy.buffer, rounded(copy.device_end()), dice.byte(), dice.pick(2));
  }

  Copy copy;
  std::optional<HostMemory> memory;
};

std::ostream& operator<<(std::ostream& out, const Copy& copy) {
  return out << (copy.up ? "up" : "down") << (copy.blocking ? " blocking" : "")
             << (copy.pinned ? " pinned" : "") << " shape " << static_cast<int>(copy.shape) << '.'
             << copy.variant << ", " << copy.width << 'x' << copy.rows << " in stream " << copy.stream;
}

template <class Work>
auto in_thread(Work work) {
  return std::async(std::launch::async, [work] {
    device->enter_thread();
    return work();
  });
}

Copy with_mistake(Copy copy, Dice& dice) {
  copy.mistake = static_cast<Mistake>(1 + dice.pick(3));
  if (copy.mistake == Mistake::short_pitch && copy.rows > 1 && copy.shape != Shape::image) {
    copy.device_pitch = copy.width - 1;
  } else if (copy.mistake == Mistake::null_host && copy.shape != Shape::batch) {
    copy.host = nullptr;
  } else {
    copy.offset = buffer_bytes - copy.width / 2;
  }
  return copy;
}

// One thread's steps. Its memory is its own, and it shares the streams.
std::string steps(Dice dice, int buffer) {
  std::ostringstream out;
  for (int count = 1 + dice.pick(3); count > 0; --count) {
    const int earlier = dice.pick(device->streams());
    const Transfer transfer{dice, dice.one_in(2) ? earlier : dice.pick(device->streams()), buffer};
    const Copy& copy = transfer.copy;
    const Behaviour behaviour = device->behaviour_of(copy, copy.stream);
    const std::size_t size = rounded(copy.device_end());
    device->fill(earlier, buffer, size, dice.byte(), dice.pick(2));
    if (earlier != copy.stream) device->order(earlier, copy.stream);
    if (!copy.up && dice.one_in(2)) {
      Copy there = copy;
      there.up = true;
      transfer.rewrite(dice.byte());
      out << "there " << device->copy(there) << ", ";
      device->finish(copy.stream);
      transfer.rewrite(dice.byte());
      device->fill(copy.stream, buffer, size / 8192 * 4096 + 4096, dice.byte(), dice.pick(2));
    }
    if (copy.up && behaviour.reads_in_order && dice.one_in(3))
      device->call_back(copy.stream, [&transfer, seed = dice.byte()] { transfer.rewrite(seed); });
    const bool is_invalid = dice.one_in(8) && copy.shape != Shape::batch;
    out << copy << ": status " << device->copy(is_invalid ? with_mistake(copy, dice) : copy);
    if (is_invalid || !behaviour.is_done_with_host) device->finish(copy.stream);
    out << ", host " << transfer.host_hash();
    transfer.rewrite(0);
    out << ", device " << transfer.device_hash() << '\n';
  }
  return out.str();
}

void threads_share_streams(Dice& dice, std::ostream& out) {
  std::vector<std::future<std::string>> threads(1 + dice.below(buffer_count));
  for (int buffer = 0; auto& thread : threads)
    thread = in_thread([own = dice.split(), buffer = buffer++] { return steps(own, buffer); });
  for (auto& thread : threads) out << thread.get();
}

bool is_uniform(std::string_view bytes) { return bytes.substr(1) == bytes.substr(0, bytes.size() - 1); }

// Another thread keeps working on the same device memory, in a stream that is ordered with the copy's.
void thread_races_copy(Dice& dice, std::ostream& out) {
  const Transfer transfer{dice, dice.pick(device->holdable()), 0, false};
  const Copy& copy = transfer.copy;
  int other = dice.pick(device->holdable());
  if (!device->are_ordered(other, copy.stream)) other = copy.stream;
  transfer.fill_device(dice);
  device->finish(copy.stream);
  std::atomic<bool> done{false};
  auto racer = in_thread([&, way = dice.pick(2)] {
    bool whole = true;
    for (Byte value = 0; !done; ++value) {
      if (copy.up) {
        device->sample(other, 0, (copy.bytes() - 1) / 63, 64);
        whole = is_uniform(device->read(other, buffer_count - 1, 64)) && whole;
      } else {
        device->fill(other, 0, rounded(copy.bytes()), value, way);
        value % 4 == 3 ? device->finish(other) : std::this_thread::sleep_for(30us);
      }
    }
    device->finish(other);
    return whole;
  });
  bool whole = true;
  out << copy << " beside " << other << ": status";
  for (Byte round = 1; round <= 4; ++round) {
    if (copy.up) std::memset(copy.host, round, copy.bytes());
    out << ' ' << device->copy(copy);
    device->finish(copy.stream);
    whole = whole && is_uniform({reinterpret_cast<const char*>(copy.host), copy.bytes()});
  }
  done = true;
  // The pieces of a batch are no one operation.
  out << (!(racer.get() && whole) && copy.shape != Shape::batch ? ", WRONG: torn\n" : ", whole\n");
}

// A slow host can only make a call look as if it waited. So one that should return gets all the time it
// needs.
const char* verdict(const auto& call, bool should_return) {
  static std::chrono::milliseconds patience = 20s;
  const bool returned = call.wait_for(should_return ? patience : 10ms) == std::future_status::ready;
  if (should_return && !returned) patience = 200ms;  // The test has failed already.
  return returned == should_return ? (returned ? "returns" : "waits")
                                   : (returned ? "WRONG: returns" : "WRONG: waits");
}

void stream_is_held(Dice& dice, std::ostream& out) {
  const Transfer transfer{dice, dice.pick(device->holdable()), 0};
  const bool is_invalid = dice.one_in(8) && transfer.copy.shape != Shape::batch;
  const Copy copy = is_invalid ? with_mistake(transfer.copy, dice) : transfer.copy;
  const int held = dice.one_in(2) ? copy.stream : dice.pick(device->holdable());
  const int other = dice.pick(device->holdable());
  transfer.fill_device(dice);
  device->finish(copy.stream);
  const Behaviour behaviour = device->behaviour_of(copy, held);
  const bool waits = !is_invalid && behaviour.waits_for_stream && device->are_ordered(held, copy.stream);

  const auto release = device->hold(held);
  auto call = in_thread([&] { return device->copy(copy); });
  out << copy << " while " << held << " is held: " << verdict(call, !waits);
  auto beside = in_thread([&] { device->fill(other, 1, 4096, 1, 0); });
  if (!waits || device->lets_in(copy, other)) out << ", another thread's call " << verdict(beside, true);
  // The source is either free again, or has yet to be read.
  const bool is_unread = behaviour.reads_in_order && held == copy.stream;
  if (copy.up && ((!waits && behaviour.is_done_with_host) || is_unread)) transfer.rewrite(dice.byte());
  release();
  out << ", status " << call.get();
  beside.get();
  for (const int stream : {held, other, copy.stream}) device->finish(stream);
  out << ", host " << transfer.host_hash() << ", device " << transfer.device_hash() << '\n';
}

void graph_is_captured(Dice& dice, std::ostream& out) {
  const Transfer transfer{dice, dice.pick(device->holdable()), 0};
  const Copy& copy = transfer.copy;
  const int captured = dice.one_in(3) ? copy.stream : dice.pick(device->holdable());
  transfer.fill_device(dice);
  device->finish(copy.stream);
  const auto work = [&, in_another = dice.one_in(2)] {
    const auto make = [&] { return device->copy(copy); };
    out << copy << " while " << captured << " is captured: status "
        << (in_another ? in_thread(make).get() : make());
    if (copy.up && captured == copy.stream) transfer.rewrite(7);
  };
  if (int status = 0; device->capture(captured, dice.pick(3), work, status)) {
    device->finish(copy.stream);
    out << ", the capture's " << status << ", host " << transfer.host_hash() << ", device "
        << transfer.device_hash() << '\n';
  }
}

// What outlasts the download, such as a ring, is not counted.
void memory_is_watched(Dice& dice, std::ostream& out) {
  const auto kind = static_cast<Memory>(1 + dice.pick(5));
  const std::size_t size = 30 * mib + dice.below(8 * mib);
  const HostMemory memory{kind, size};
  Copy copy{.up = false, .variant = 1, .host = memory.data() + dice.below(100), .width = size};
  const Byte value = dice.byte();
  device->fill(0, 0, rounded(size), value, 0);
  device->finish(0);
  std::atomic<bool> done{false};
  auto peak = std::async(std::launch::async, [&] {
    std::size_t most = 0;
    for (; !done; std::this_thread::sleep_for(100us)) most = std::max(most, memory_in_use("RssAnon"));
    return most;
  });
  const std::size_t before = memory_in_use("RssAnon");
  out << "down into memory of kind " << static_cast<int>(kind) << ": status " << device->copy(copy);
  done = true;
  if (peak.get() > std::max(before, memory_in_use("RssAnon")) + 8 * mib)
    out << ", WRONG: it took private memory";
  if (kind == Memory::small_pages && memory.has_huge_pages()) out << ", WRONG: huge pages";
  const bool arrived = copy.host[0] == value && is_uniform({reinterpret_cast<const char*>(copy.host), size});
  out << (arrived ? ", arrived\n" : ", WRONG bytes\n");
}

struct Episode {
  std::string_view name;
  void (*run)(Dice&, std::ostream&);
  int weight;
};
constexpr auto episodes = std::to_array<Episode>({{"threads", threads_share_streams, 6},
                                                  {"race", thread_races_copy, 4},
                                                  {"held", stream_is_held, 6},
                                                  {"capture", graph_is_captured, 3},
                                                  {"memory", memory_is_watched, 1}});

std::string program(std::uint64_t seed, std::string_view only) {
  std::vector<const Episode*> choices;
  for (const Episode& episode : episodes)
    choices.insert(choices.end(), only.empty() || only == episode.name ? episode.weight : 0, &episode);
  Dice dice{seed};
  std::ostringstream out;
  for (int count = 2 + dice.pick(3); count > 0; --count)
    choices.at(dice.below(choices.size()))->run(dice, out);
  return out.str();
}

}  // namespace

void must(int status) {
  if (status == 0) return;
  std::fprintf(stderr, "a call that must not fail gave %d\n", status);
  std::abort();
}

}  // namespace differential

int main(int count, char** arguments) {
  if (count < 3) return 2;
  differential::device = differential::open_device().release();
  if (!differential::device) return 77;
  const std::uint64_t first = std::stoull(arguments[1]);
  for (std::uint64_t seed = first; seed < first + std::stoull(arguments[2]); ++seed) {
    std::printf("program %lu\n", seed);
    std::fflush(stdout);
    alarm(120);  // A deadlock must end the test.
    std::fputs(differential::program(seed, count > 3 ? arguments[3] : "").c_str(), stdout);
  }
}
