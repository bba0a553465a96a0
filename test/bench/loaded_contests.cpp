// The library as real programs meet it: on warm data, on a busy host, on few cores, and without a profile.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "cuda_calls.hpp"
#include "loaded_host.hpp"

namespace copyplan::bench {
namespace {

using namespace std::chrono_literals;

constexpr auto sizes = std::to_array<Bytes>({1, 400, 4 * KiB, 20'000, 64 * KiB, 200'000, 600'000, 1'000'000,
                                             1'500'000, 4'000'000, 15'000'000, 64 * MiB, 256 * MiB, GiB});

enum class Data { cold, warm, warm_with_write };

struct Condition {
  std::string name;
  Data data = Data::cold;
  double spinning = 0;  // Processes for each core.
  double (*target)(Bytes, Direction) = [](Bytes /*size*/, Direction /*direction*/) { return 0.95; };
};

constexpr double tail_target = 0.8;

double half_loaded_target(Bytes size, Direction direction) {
  return size < 15'000'000 ? 0.95 : direction == Direction::h2d ? 2.5 : 1.8;
}

double loaded_target(Bytes size, Direction direction) {
  return size == 256 * MiB && direction == Direction::h2d ? 2 : 0.95;
}

Seconds now() { return std::chrono::steady_clock::now().time_since_epoch(); }

struct Times {
  std::vector<Seconds> samples;

  Seconds mean() const { return std::accumulate(samples.begin(), samples.end(), Seconds{}) / samples.size(); }
  Seconds tail() {
    const auto place = samples.begin() + std::ssize(samples) * 95 / 100;
    std::nth_element(samples.begin(), place, samples.end());
    return *place;
  }
};

struct Speeds {
  double mean = 0;
  double tail = 0;
  bool met = false;
  Seconds ours{};
};

class LoadedContests {
 public:
  explicit LoadedContests(Rotation& ordinary) : ordinary_{ordinary} {
    require(copyplan_mover_prepare(mover_.get()));
  }
  LoadedContests(const LoadedContests&) = delete;
  LoadedContests& operator=(const LoadedContests&) = delete;
  ~LoadedContests() { cudaFree(device_); }

  void run(const Condition& condition) {
    const Spinners spinners{static_cast<int>(condition.spinning * usable_cores())};
    fmt::print("\n| {} | Up | mean | 95th | Down | mean | 95th |\n|---|---|---|---|---|---|---|\n",
               condition.name);
    for (const Bytes size : sizes) {
      fmt::print("| {} |", format_size(size));
      for (const Direction direction : {Direction::h2d, Direction::d2h}) {
        const Speeds speeds = measure(condition, size, direction);
        if (!speeds.met) record_miss();
        fmt::print(" {} | {:.2f}x | {:.2f}x{} |", format_time(speeds.ours), speeds.mean, speeds.tail,
                   speeds.met ? "" : ", missed");
      }
      fmt::print("\n");
      std::fflush(stdout);
    }
    verify();
  }

 private:
  // The sides take turns of several time slices, so that each loses its core about as often.
  Speeds measure(const Condition& condition, Bytes size, Direction direction) {
    const std::array work{plain_copy(device_, size, direction),
                          our_copy(mover_.get(), device_, size, direction)};
    const auto cold = ordinary_.of(size);
    const std::function<std::byte*()> hosts =
        condition.data == Data::cold ? cold : [host = cold()] { return host; };
    std::array<Times, 2> times;
    const int rounds = size > 64 * MiB ? 3 : 10;
    for (int round = 0; round < rounds; ++round) {
      for (const int side : {round % 2, 1 - round % 2}) {
        const Seconds end = now() + (condition.spinning > 0 ? 12ms : 4ms);
        do {
          times.at(side).samples.push_back(sample(condition.data, size, hosts(), work.at(side)));
        } while (now() < end);
      }
    }
    Speeds speeds{times[0].mean() / times[1].mean(), times[0].tail() / times[1].tail(), false,
                  times[1].mean()};
    speeds.met = speeds.mean >= condition.target(size, direction) && speeds.tail >= tail_target;
    return speeds;
  }

  Seconds sample(Data data, Bytes size, std::byte* host, const Work& work) {
    // Long enough for the helpers to fall asleep, where there are any.
    const Seconds rest = size > 2 * MiB ? 3100us : size > 128 * KiB ? 1100us : 0us;
    for (const Seconds until = now() + rest; now() < until;) {
    }
    Seconds start = now();
    if (data != Data::cold) std::memset(host, ++value_, size);
    if (data == Data::warm) start = now();
    work(host);
    return now() - start;
  }

  // Under the same load, where helpers lose their cores in mid-chunk.
  void verify() {
    constexpr Bytes size = 128 * MiB + 77;
    const auto hosts = ordinary_.of(size + 64);
    std::byte* const sent = hosts() + 3;
    std::byte* const received = hosts() + 41;
    for (Bytes at = 0; at + 8 <= size; at += 8) {
      state_ = state_ * 6364136223846793005 + 1;
      std::memcpy(sent + at, &state_, 8);
    }
    our_copy(mover_.get(), device_, size, Direction::h2d)(sent);
    our_copy(mover_.get(), device_, size, Direction::d2h)(received);
    require_equal(sent, received, size);
  }

  Rotation& ordinary_;
  std::byte* device_ = allocated_by(cudaMalloc, GiB);
  MoverOwner mover_ = make_mover();
  unsigned char value_ = 0;
  std::uint64_t state_ = 1;
};

}  // namespace

void run_first_use(Rotation& ordinary) {
  std::byte* const device = allocated_by(cudaMalloc, GiB);
  const copyplan_client_options options{.struct_size = sizeof options,
                                        .database = "/nonexistent/copyplan.db"};
  copyplan_client* client = nullptr;
  require(copyplan_client_open(&options, &client));
  const MoverOwner mover = make_mover(client);
  copyplan_client_free(client);

  const auto hosts = ordinary.of(GiB);
  const auto once = [&](const Work& work) {
    std::byte* const host = hosts();
    const Seconds start = now();
    work(host);
    return now() - start;
  };
  std::array<Seconds, 3> ours{};
  std::array<Seconds, 3> theirs{};
  for (Seconds& time : ours) time = once(our_copy(mover.get(), device, GiB, Direction::h2d));
  for (Seconds& time : theirs) time = once(plain_copy(device, GiB, Direction::h2d));
  print_row("No profile: the first 1 GiB up", "cudaMemcpy", {theirs[0], ours[0]}, 1);
  print_row("No profile: the third 1 GiB up", "cudaMemcpy", {theirs[2], ours[2]}, 4);
  require_cuda(cudaFree(device));
}

void run_loaded_contests(Rotation& ordinary) {
  {
    LoadedContests contests{ordinary};
    contests.run({"Idle"});
    contests.run({"Half the cores spinning", Data::cold, 0.5, half_loaded_target});
    contests.run({"All cores spinning", Data::cold, 1, loaded_target});
    contests.run({"Twice the cores spinning", Data::cold, 2});
  }
  LoadedContests{ordinary}.run({"Warm", Data::warm});
  LoadedContests{ordinary}.run({"Warm, the CPU's write timed too", Data::warm_with_write});
  hold_to_cores(2);
  LoadedContests{ordinary}.run({"Held to two cores"});
}

}  // namespace copyplan::bench
