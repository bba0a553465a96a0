#include "ipc/frames.hpp"

#include <random>
#include <vector>

#include <doctest/doctest.h>

#include "../support/ending.hpp"
#include "ipc/service_json.hpp"
#include "ipc/varlink.hpp"
#include "made_up/devices.hpp"

namespace copyplan {
namespace {

std::string_view without_nul(const std::string& text) { return {text.data(), text.size() - 1}; }

TEST_CASE("frames do not depend on how the stream was cut") {
  std::mt19937_64 random{7};
  constexpr std::size_t limit = 40;
  int overflows = 0;
  for (int round = 0; round < 2000; ++round) {
    const std::string_view delimiter = round % 2 == 0 ? varlink_delimiter : "\r\n\r\n";
    std::string stream;
    while (stream.size() < 300) {
      stream += random() % 8 == 0 ? delimiter : std::string_view{&"ab\r\n"[random() % 4], 1};
    }
    stream += delimiter;

    std::vector<std::string> expected;
    bool too_long = false;
    for (std::size_t at = 0, end = 0; !too_long && (end = stream.find(delimiter, at)) != std::string::npos;) {
      too_long = end - at > limit;
      if (!too_long) expected.push_back(stream.substr(at, end - at));
      at = end + delimiter.size();
    }

    FrameReader reader{delimiter, limit};
    std::vector<std::string> found;
    for (std::size_t at = 0, length = 0; at < stream.size(); at += length) {
      length = random() % 30;
      reader.feed(std::string_view{stream}.substr(at, length));
      while (const auto frame = reader.next()) found.emplace_back(*frame);
      REQUIRE(reader.buffered() < limit + delimiter.size() + 30);
    }
    REQUIRE(found == expected);
    REQUIRE(reader.overflowed() == too_long);
    overflows += too_long ? 1 : 0;
  }
  CHECK(overflows > 100);
  CHECK(overflows < 1900);
}

TEST_CASE("shrinking keeps the start of the next frame") {
  FrameReader reader{"\n", MiB};
  reader.feed(std::string(100'000, 'x') + "\nab");
  CHECK(reader.next().value_or("").size() == 100'000);
  reader.shrink();
  reader.feed("c\n");
  CHECK(reader.next().value_or("") == "abc");
}

TEST_CASE("a mangled call is read or refused as bad input, and the refusal is a valid reply") {
  const std::string sound = call_text("Plan", {{"bytes", 15}, {"exclude", {"a", "b"}}}, true);
  const VarlinkCall call = parse_call(without_nul(sound));
  CHECK(call.method == "org.copyplan.planner.Plan");
  CHECK((call.more && !call.oneway && call.parameters["bytes"] == 15));

  std::mt19937_64 random{11};
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string frame{without_nul(sound)};
    frame.replace(random() % frame.size(), random() % 3, random() % 3, static_cast<char>(random()));
    const Ending ending = ending_of([&] { REQUIRE(parse_call(frame).parameters.is_object()); });
    if (!ending.failure) continue;
    ++refused;
    const std::string reply = error_text(Exception{*ending.failure, ending.message});
    REQUIRE(reply.find('\0') == reply.size() - 1);
    REQUIRE(ending_of([&] { parse_reply(without_nul(reply)); }).failure == Failure::bad_input);
  }
  CHECK(refused > 1000);
}

TEST_CASE("each failure crosses the socket as itself") {
  for (const Failure failure : {Failure::failed, Failure::bad_input, Failure::not_permitted,
                                Failure::no_such_device, Failure::not_ready}) {
    CHECK_FAILS(parse_reply(without_nul(error_text(Exception{failure, "why\x1b"}))), failure, "why\\x1b");
  }
  CHECK_FAILS(parse_reply(without_nul(limit_text("too many"))), Failure::unreachable, "too many");
  CHECK_FAILS(parse_reply(R"({"error":"org.varlink.service.MethodNotFound"})"), Failure::failed,
              "MethodNotFound");
  CHECK_FAILS(parse_reply("HTTP/1.1 400"), Failure::unreachable, "not Varlink");
}

TEST_CASE("a status and a history survive their JSON") {
  const Device device = made_up::profile_of().device;
  const Timestamp date{std::chrono::seconds{1'800'000'000}};
  const Status status{"1.2",
                      date,
                      "/db",
                      "full",
                      true,
                      {{device, DeviceState::probing, "why", 0.5, 2,
                        ProfileSummary{max_bytes - 1, date, Effort::quick, Basis::stale, "old"}},
                       {device}},
                      {"problem"},
                      {"notice"},
                      {1, 2, 3, 4, 5, 6, 7}};
  CHECK(read_as<Status>(parse_json(dump_json(service_status_to_json(status)))) == status);
  const std::vector<HistoryEntry> history{
      {date, Effort::thorough, true, device.fingerprint, {pinned_copy, MiB, Seconds{0.5}, Seconds{0.25}}}};
  CHECK(read_as<std::vector<HistoryEntry>>(parse_json(dump_json(json_of(history, all_digits)))) == history);
}

}  // namespace
}  // namespace copyplan
