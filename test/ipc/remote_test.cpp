#include "ipc/remote.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include <doctest/doctest.h>

#include "../support/ending.hpp"
#include "../support/scratch.hpp"
#include "ipc/frames.hpp"
#include "ipc/paths.hpp"
#include "ipc/server.hpp"

namespace copyplan {
namespace {

// The real server, with one answer for every call. Without an answer, it says nothing.
class Parrot final : public WireProtocol {
 public:
  Parrot(const std::string& path, std::string answer)
      : answer_{std::move(answer)},
        socket_{path},
        listening_{server_.listen(socket_.take(), *this)},
        thread_{[this] { server_.run(); }} {}
  ~Parrot() override { server_.stop(); }

  int connections() const { return connections_; }

  std::string_view delimiter() const override { return varlink_delimiter; }
  PeerLimits limits_for(const Peer& /*peer*/) const override { return {KiB, 8, Seconds{60}}; }
  void connected() override { ++connections_; }
  std::string refusal(std::string_view /*why*/) override { return {}; }
  void handle(std::string_view /*message*/, const std::shared_ptr<ClientSession>& session) override {
    if (answer_.empty()) return;
    session->output() += answer_ + '\0';
    session->finish();
  }

 private:
  std::string answer_;
  std::atomic<int> connections_ = 0;
  UnixListener socket_;
  Server server_;
  Server::Registration listening_;
  std::jthread thread_;
};

constexpr const char* no_devices = R"({"parameters":{"devices":[]}})";

TEST_CASE("a daemon that is absent, silent or senseless is an error, not a hang") {
  const Scratch folder;
  CHECK_FAILS(connect_service(folder / "absent"), Failure::unreachable, "No such file");
  const Parrot silent{folder / "silent", ""};
  CHECK_FAILS(connect_service(folder / "silent", Seconds{0.05})->status(), Failure::unreachable,
              "did not answer");
  const Parrot senseless{folder / "senseless", no_devices};
  CHECK_FAILS(connect_service(folder / "senseless")->status(), Failure::failed, "cannot understand");
}

TEST_CASE("one connection serves many calls, and is made anew after a restart") {
  const Scratch folder;
  std::optional<Parrot> daemon{std::in_place, folder / "s", no_devices};
  const auto service = connect_service(folder / "s");
  for (int call = 0; call < 3; ++call) CHECK(service->devices().empty());
  CHECK(daemon->connections() == 1);
  daemon.emplace(folder / "s", no_devices);
  CHECK(service->devices().empty());
  daemon.reset();
  CHECK_FAILS(service->devices(), Failure::unreachable, "cannot reach");
}

TEST_CASE("a forked child does not share its parent's connection") {
  const Scratch folder;
  const Parrot daemon{folder / "s", no_devices};
  const auto service = connect_service(folder / "s");
  service->devices();
  const pid_t child = fork();
  if (child == 0) _exit(ending_of([&] { service->devices(); }).failure ? 1 : 0);
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
  CHECK(service->devices().empty());
  CHECK(daemon.connections() == 2);
}

TEST_CASE("the user's database follows XDG") {
  setenv("HOME", "/home/u", 1);
  setenv("XDG_STATE_HOME", "/state", 1);
  CHECK(user_database_path() == "/state/copyplan/copyplan.db");
  setenv("XDG_STATE_HOME", "relative", 1);
  CHECK(user_database_path() == "/home/u/.local/state/copyplan/copyplan.db");
}

}  // namespace
}  // namespace copyplan
