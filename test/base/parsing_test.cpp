#include <random>

#include "base/parse.hpp"
#include "base/text.hpp"
#include "base/words.hpp"
#include "made_up/checks.hpp"

namespace copyplan {
namespace {

std::string random_spelling(std::mt19937_64& random) {
  constexpr auto parts =
      spelled("0", "1", "15", "000", "999999999", ",", ".", " ", "_", "'", "e", "x", "*", "**", "<<", "/",
              "+", "-", "(", ")", "[", "]", "MB", "Ki", "b", "ms", "µs", "h", "\xff", "\x1b", "×", "0x");
  std::string text;
  for (auto count = random() % 8; count > 0; --count) text += parts[random() % parts.size()];
  return text;
}

}  // namespace

TEST_CASE("sizes are read in every spelling") {
  const std::vector<std::pair<std::string, Bytes>> sizes{{"15MB", 15'000'000},
                                                         {"15 mb", 15'000'000},
                                                         {"15Mb", 15'000'000},
                                                         {"15e6", 15'000'000},
                                                         {"1.5E+7", 15'000'000},
                                                         {"15 megabytes", 15'000'000},
                                                         {"15MiB", 15 * MiB},
                                                         {"15Mi", 15 * MiB},
                                                         {"15M", 15 * MiB},
                                                         {"4k", 4096},
                                                         {"4kB", 4000},
                                                         {"1", 1},
                                                         {"64 B", 64},
                                                         {"64 bytes", 64},
                                                         {".5GiB", 512 * MiB},
                                                         {"1.7MB", 1'700'000},
                                                         {"1.7MiB", 1'782'579},
                                                         {"2560*1440*3", 11'059'200},
                                                         {"2**20", MiB},
                                                         {"2^20", MiB},
                                                         {"128<<10", 128 * KiB},
                                                         {"1<<10+10", MiB},
                                                         {"2**3**2", 512},
                                                         {"(2+3)*4KiB", 20 * KiB},
                                                         {"1GiB/4", 256 * MiB},
                                                         {"1MiB - 1", MiB - 1},
                                                         {"4x1MB", 4'000'000},
                                                         {"0x1000", 4096},
                                                         {"15,361,200", 15'361'200},
                                                         {"15.361.200", 15'361'200},
                                                         {"15 361 200", 15'361'200},
                                                         {"15'361'200", 15'361'200},
                                                         {"15_361_200", 15'361'200},
                                                         {"15\u202f361\u202f200", 15'361'200},
                                                         {"1,53,61,200", 15'361'200},
                                                         {"1,000", 1000},
                                                         {"1.500", 1500},
                                                         {"1,5 MB", 1'500'000},
                                                         {"0,125GB", 125'000'000},
                                                         {"1.500GB", 1'500'000'000},
                                                         {"1,234.5 KB", 1'234'500},
                                                         {"1.234,5 KB", 1'234'500},
                                                         {"1.500e6", 1'500'000},
                                                         {"4096.0", 4096},
                                                         {"\ufeff 15MB\r\n", 15'000'000},
                                                         {"2**53", max_bytes},
                                                         {"9007199254740991", max_bytes - 1}};
  for (const auto& size : sizes) {
    CAPTURE(size.first);
    CHECK(parse_size(size.first) == size.second);
  }
  CHECK(parse_budget("0") == 0);
}

TEST_CASE("shapes and counts of elements take a dtype") {
  CHECK(parse_size("1x17x80x64", "float32") == 348'160);
  CHECK(parse_size("1 × 17 × 80 × 64", "torch.float16") == 174'080);
  CHECK(parse_size("torch.Size([1, 17, 80, 64])", "FP32") == 348'160);
  CHECK(parse_size("(720,1280,3)", "uint8") == 2'764'800);
  CHECK(parse_size("720,1280,3", "np.uint8") == 2'764'800);
  CHECK(parse_size("(256,256,256)", "uint8_t") == 16 * MiB);
  CHECK(parse_size("(1024,)", "double") == 8192);
  CHECK(parse_size("1,000,000", "float") == 4'000'000);
  CHECK(parse_size("7", "int4_t") == 4);
}

TEST_CASE("a bad size is refused with its cause") {
  const std::vector<std::array<std::string, 3>> cases{
      {"", "", "empty"},
      {"0", "", "at least 1"},
      {"-5MB", "", "negative"},
      {"1-2", "", "negative"},
      {"1.5", "", "whole"},
      {"15 Mbit", "", "never bits"},
      {"15XB", "", "expected a number"},
      {"15 QB", "", "unknown unit \"qb\""},
      {"MB", "", "expected a number"},
      {"2**53+1", "", "limit"},
      {"1e999", "", "limit"},
      {"9**9**9", "", "limit"},
      {"18446744073709551617", "", "limit"},
      {"1/0", "", "zero"},
      {"(1+2", "", "missing"},
      {"15MB 3", "", "at \"3\""},
      {"nan", "", "expected a number"},
      {"1MB*1MB", "", "bytes by bytes"},
      {"12,34,5", "", "uneven"},
      {"1,024*1,024", "", "without commas"},
      {"1,500MB", "", "1500000000 or 1500000 bytes"},
      {"1.000", "", "1 or 1000"},
      {"1x17x80x64", "", "--dtype"},
      {"(720,1280,3)", "", "--dtype"},
      {"256,256", "uint8", "256256 or a shape of 65536 elements"},
      {"15MB", "float32", "bytes already"},
      {"(3,0)", "int8", "at least 1"},
      {"0x3x3", "int8", "dimension of 0"},
      {"2**52", "float32", "limit"},
      {"8", "flaot32", "did you mean \"float32\""},
      {std::string(5000, '('), "", "too long"}};
  for (const auto& bad : cases) {
    const std::string message = refusal_of([&] { parse_size(bad[0], bad[1]); });
    CHECK_MESSAGE(says(message, bad[2]), bad[0], " gave: ", message);
  }
}

TEST_CASE("times are read as people write them") {
  const std::vector<std::pair<std::string, double>> times{
      {"70ms", 0.07},     {"0.01 s", 0.01}, {"4s", 4},        {"250us", 250e-6},  {"250µs", 250e-6},
      {"250 μs", 250e-6}, {"1e3ns", 1e-6},  {"4 Seconds", 4}, {"3 msecs", 3e-3},  {"0,070 s", 0.07},
      {"1,5ms", 1.5e-3},  {"2 min", 120},   {"1h 30m", 5400}, {"0m0.070s", 0.07}, {"30d", 30 * 86400}};
  for (const auto& time : times) {
    CAPTURE(time.first);
    CHECK(parse_time(time.first).count() == about(Seconds{time.second}));
  }
  CHECK(says(refusal_of([] { parse_time("70"); }), "no unit"));
  CHECK(says(refusal_of([] { parse_time("-1s"); }), "negative"));
  CHECK(says(refusal_of([] { parse_time("4 MB"); }), "unknown unit"));
  CHECK(says(refusal_of([] { parse_time("1,500ms"); }), "1.5 s or 1.5 ms"));
  CHECK(says(refusal_of([] { parse_time("5ms 2s"); }), "large to small"));
  CHECK(says(refusal_of([] { parse_time("1e400s"); }), "100 years"));
}

TEST_CASE("counts and numbers") {
  CHECK(parse_count("15,000") == 15'000);
  CHECK(parse_count("1e6") == 1'000'000);
  CHECK(says(refusal_of([] { parse_count("4MB"); }), "no unit"));
  CHECK(says(refusal_of([] { parse_count("2.5"); }), "whole"));
  CHECK(parse_number("1/4") == 0.25);
  CHECK(parse_number("0,25") == 0.25);
  CHECK(says(refusal_of([] { parse_number("1,250"); }), "1250 or 1.25"));
  CHECK(says(refusal_of([] { parse_number("inf"); }), "expected a number"));
}

TEST_CASE("words have synonyms, and slips get a suggestion") {
  for (const char* word : {"h2d", "HtoD", "upload", "host-to-device"})
    CHECK(parse_direction(word) == Direction::h2d);
  for (const char* word : {"D2H", "download", "device_to_host", "read"})
    CHECK(parse_direction(word) == Direction::d2h);
  CHECK(parse_direction("round-trip") == Direction::roundtrip);
  for (const char* word : {"both", "Bi-directional"})
    CHECK(says(refusal_of([&] { parse_direction(word); }), "roundtrip for up and then down, or duplex"));
  CHECK(says(refusal_of([] { parse_direction("donwload"); }), "did you mean \"download\""));
  CHECK(says(refusal_of([] { parse_direction("sideways"); }), "use h2d, d2h, roundtrip or duplex"));
  CHECK(parse_strategy("Pinned/Zero-Copy") == Strategy{Allocation::pinned, Transfer::zero_copy});
  CHECK(says(refusal_of([] { parse_strategy("staged"); }), "did you mean \"pageable/staged\""));
  CHECK(says(refusal_of([] { parse_named<Memory>("memory", "pined"); }), "did you mean \"pinned\""));
}

TEST_CASE("any text gives a value in range or a printable refusal") {
  std::mt19937_64 random{1};
  int accepted = 0;
  const auto attempt = [&](const auto& in_range) {
    try {
      REQUIRE(in_range());
      ++accepted;
    } catch (const Exception& error) {
      REQUIRE(error.failure() == Failure::bad_input);
      REQUIRE(printable(error.what()) == error.what());
    }
  };
  for (int i = 0; i < 10'000; ++i) {
    const std::string text = random_spelling(random);
    CAPTURE(text);
    attempt([&] { return parse_size(text, i % 2 == 0 ? "" : "half") - 1 < max_bytes; });
    attempt([&] { return parse_time(text) >= Seconds{}; });
    attempt([&] { return parse_number(text) >= 0; });
  }
  CHECK(accepted > 500);
}

TEST_CASE("what is printed reads back") {
  std::mt19937_64 random{2};
  for (int i = 0; i < 2000; ++i) {
    const Bytes size = 1 + (random() >> (14 + random() % 50));
    REQUIRE(parse_size(format_count(size)) == size);
    REQUIRE(static_cast<double>(parse_size(format_size(size))) ==
            doctest::Approx(static_cast<double>(size)).epsilon(0.006));
    const Seconds time{static_cast<double>(size) * 1e-9};
    REQUIRE(parse_time(format_time(time)).count() == about(time, 0.006));
  }
}

TEST_CASE("figures are formatted for people") {
  CHECK(format_count(15'000'000) == "15,000,000");
  CHECK(format_size(512 * KiB) == "512 KiB");
  CHECK(format_size(15'361'200) == "15.4 MB");
  CHECK(format_size(64'000'000) == "64 MB");
  CHECK(format_size(128'000) == "128 KB");
  CHECK(format_size(999'999) == "1 MB");
  CHECK(format_time(Seconds{7.25e-6}) == "7.25 µs");
  CHECK(format_time(Seconds{999.9e-6}) == "1 ms");
  CHECK(format_rate(GiB, Seconds{0.02}) == "53.7 GB/s");
  CHECK(format_ratio(3.57) == "3.6x");
  CHECK(format_percent(0.025) == "2.5%");
  CHECK(format_percent(-1e-9) == "0%");
  const Timestamp leap{std::chrono::seconds{1'709'210'096}};
  CHECK(format_timestamp(leap) == "2024-02-29T12:34:56Z");
  CHECK((timestamp_from("2024-02-29T12:34:56Z") == leap));
  CHECK((timestamp_from("2024-02-29 18:04:56.25+05:30") == leap));
  CHECK((timestamp_from("2024-02-29T04:34:56-0800") == leap));
  CHECK_FALSE(timestamp_from("2024-02-29T12:34:56").has_value());
  CHECK_FALSE(timestamp_from("2023-02-29T12:34:56Z").has_value());
  CHECK_FALSE(timestamp_from("2024-02-28T24:00:00Z").has_value());
}

TEST_CASE("foreign text cannot steer a terminal") {
  CHECK(printable("Größe 😀") == "Größe 😀");
  CHECK(printable("a\x1b[2J\r\n") == "a\\x1b[2J\\x0d\\x0a");
  CHECK(printable("\xc2\x9b") == "\\u009b");
  CHECK(printable(std::string{'\xe2', '\x80', '\xae'}) == "\\u202e");
  CHECK(printable("\xc0\x9b\xed\xa0\x80\xe2\x82") == "\\xc0\\x9b\\xed\\xa0\\x80\\xe2\\x82");
  CHECK(in_quotes(std::string(1000, 'a')).size() < 100);
}

TEST_CASE("contradictory options are named") {
  const auto complaint = [](const PlanRequest& request) { return refusal_of([&] { validate(request); }); };
  CHECK(says(complaint({.bytes = 4096, .rows = 4, .pitch = 1000}),
             "--pitch 1000 is below the row width of 1,024"));
  CHECK(says(complaint({.bytes = 4096, .rows = 4, .device_pitch = 8}), "--device-pitch 8"));
  CHECK(says(complaint({.bytes = 4096, .rows = 7}), "--rows 7 does not divide"));
  CHECK(says(complaint({.bytes = 4096, .rows = 4, .pieces = 4}), "--rows and --pieces"));
  CHECK(says(complaint({.bytes = 4096, .pitch = 64}), "--pitch needs --rows"));
  CHECK(says(complaint({.bytes = 4, .pieces = 5}), "--pieces 5"));
  CHECK(says(complaint({.bytes = GiB, .rows = GiB, .pitch = 1024 * GiB}), "span more than"));
  CHECK(says(complaint({.bytes = 1, .reuse = 0}), "--reuse"));
  CHECK(says(complaint({.bytes = 1, .gpu_passes = std::nan("")}), "--gpu-passes"));
  CHECK(says(complaint({.bytes = 1, .threads = 0}), "--threads"));
}

TEST_CASE("a device is selected by any of its names") {
  std::vector<Device> devices;
  for (const char* name : {"cpu", "opencl", "two_nodes", "discrete"})
    devices.push_back(made_up_device(name)->profile.device);
  CHECK(select_device(devices, "") == 3);
  CHECK(select_device(std::span{devices}.first(2), "") == 1);
  CHECK(select_device(devices, "OpenCL:4") == 0);
  CHECK(select_device(devices, devices[1].id) == 1);
  CHECK(select_device(devices, "GPU-" + devices[1].uuid) == 3);
  for (const char* address : {"0000:3d:00.0", "3d:00.0", "00000000:3D:00.0"})
    CHECK(select_device(devices, address) == 2);
  CHECK(says(refusal_of([&] { select_device(devices, "cuda:9"); }, Failure::no_such_device), "cuda:2"));
  CHECK(says(refusal_of([&] { select_device(devices, "cuda:x"); }), "cuda:0"));
  CHECK(says(refusal_of([] { select_device({}, ""); }, Failure::no_such_device), "no devices"));
  CHECK(describe_change({.driver = "570"}, {.driver = "580"}) == "the driver changed from 570 to 580");
}

}  // namespace copyplan
