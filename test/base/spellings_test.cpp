// Sizes, dtypes and timings as people paste them from their programs.
#include <random>

#include <fmt/core.h>

#include "base/parse.hpp"
#include "base/text.hpp"
#include "made_up/checks.hpp"

namespace copyplan {
namespace {

// Writes a count of elements in a random style, and keeps what it meant.
class ShapeWriter {
 public:
  explicit ShapeWriter(std::uint64_t seed) : random_{seed} {}

  std::pair<std::string, Bytes> next() {
    elements_ = 1;
    std::string text = random_() % 5 == 0 ? number() : shape();
    return {text, elements_};
  }

 private:
  std::string_view pick(std::initializer_list<std::string_view> texts) {
    return texts.begin()[random_() % texts.size()];
  }

  std::string grouped(Bytes value, std::string_view mark) {
    elements_ *= value;
    std::string text;
    for (const char letter : format_count(value)) text += letter == ',' ? mark : std::string_view{&letter, 1};
    return text;
  }

  std::string number() {
    return grouped(1 + random_() % (Bytes{1} << (10 + random_() % 25)), pick({",", ".", " ", "_", "'"}));
  }

  std::string dimension(std::string_view mark) {
    constexpr std::array<Bytes, 12> usual{1, 2, 3, 8, 64, 100, 128, 224, 1000, 1024, 1280, 1600};
    const Bytes value = usual[random_() % usual.size()];
    if (value < 1000 && random_() % 5 == 0) return grouped(value, "") + '*' + grouped(value, "");
    if (value < 1000 && random_() % 8 == 0) {
      elements_ *= value;
      return grouped(value, "") + "**2";
    }
    return grouped(value, mark);
  }

  std::string shape() {
    const std::string_view separator = pick({",", ",", ", ", " ", "x"});
    // Digit groups are never made with the very separator.
    const std::string_view mark = separator == ", " || separator == "x" ? pick({"", ",", ".", "_"}) : "";
    std::string list = dimension(mark);
    for (auto more = 1 + random_() % 2; more > 0; --more) list += std::string{separator} + dimension(mark);
    if (separator == "x") return list;
    const std::string_view form =
        pick({"{}", "({})", "({})", "[{}]", "torch.Size([{}])", "8x({})", "({})*8"});
    if (form.find('8') != std::string_view::npos) elements_ *= 8;
    return fmt::format(fmt::runtime(form), list);
  }

  std::mt19937_64 random_;
  Bytes elements_ = 1;
};

}  // namespace

TEST_CASE("a shape may hold arithmetic, and be part of it") {
  CHECK(parse_size("(128,128**2)", "float64") == 16'777'216);
  CHECK(parse_size("8x(3,224,224)", "float32") == 4'816'896);
  CHECK(parse_size("(3,224*224)", "float32") == 602'112);
  CHECK(parse_size("[3 224 224]", "uint8") == 150'528);
  CHECK(parse_size("TensorShape([2, 4k])", "uint8") == 8192);
  CHECK(parse_size("1,5M", "uint8") == 3 * MiB / 2);
  CHECK(says(refusal_of([] { parse_size("(128,128**2)"); }), "--dtype"));
  CHECK(says(refusal_of([] { parse_size("(3, 2.5, 2)", "uint8"); }), "whole"));
  CHECK(says(refusal_of([] { parse_size("(-1, 3)", "uint8"); }), "negative"));
  CHECK(says(refusal_of([] { parse_size("[3, 4", "uint8"); }), "\"]\" is missing"));
}

TEST_CASE("a size with two readings is refused with both") {
  CHECK(says(refusal_of([] { parse_size("3 224 224", "uint8"); }), "3224224 or a shape of 150528"));
}

TEST_CASE("digit groups in a shape or in arithmetic are refused, and never misread") {
  for (const char* text :
       {"128,128**2", "(1,280, 720)", "(1,024, 768)", "(1,000,000)", "1.600x900", "(1,500+500)*4"})
    CHECK_MESSAGE(!refusal_of([&] { parse_size(text, "uint8"); }).empty(), text);
}

TEST_CASE("a size is read as its writer meant it, or refused") {
  ShapeWriter writer{3};
  int read = 0;
  int refused = 0;
  for (int i = 0; i < 5000; ++i) {
    const auto [text, meant] = writer.next();
    if (meant > 1'000'000'000'000) continue;
    const std::string spelling = text;
    CAPTURE(spelling);
    try {
      REQUIRE(parse_size(text, "uint8") == meant);
      ++read;
    } catch (const Exception& error) {
      const std::string message = error.what();
      CAPTURE(message);
      if (says(message, "may mean"))
        REQUIRE(says(message.substr(message.find("may mean")), fmt::format(" {} ", meant)));
      ++refused;
    }
  }
  CHECK(read > 3000);
  CHECK(refused > 200);
}

TEST_CASE("a dtype is read as NumPy, OpenCV, CUDA and OpenCL spell it") {
  const std::vector<std::pair<std::string, Bytes>> dtypes{
      {"<f4", 4},      {"f4", 4},         {"u1", 1},
      {"|u1", 1},      {">i2", 2},        {"<i8", 8},
      {"np.float", 8}, {"<f8", 8},        {"f16", 2},
      {"c16", 16},     {"|b1", 1},        {"<U10", 40},
      {"|V12", 12},    {"<M8[ns]", 8},    {"datetime64[ns]", 8},
      {"CV_8UC3", 3},  {"cv2.CV_32F", 4}, {"CV_16UC(6)", 12},
      {"uchar4", 4},   {"float2", 8},     {"cl_float3", 16},
      {"cl_int4", 16}, {"cl_float", 4},   {"float8_e4m3fnuz", 1}};
  for (const auto& dtype : dtypes) {
    CAPTURE(dtype.first);
    CHECK(parse_size("1", dtype.first) == dtype.second);
  }
  CHECK(says(refusal_of([] { parse_dtype_bits("float3"); }), "12 bytes in CUDA and 16 in OpenCL"));
  for (const char* unknown : {"f3", "float33", "uint12", "CV_8UC0", "|V99999999999", "<", "|O8"})
    CHECK_FALSE(says(refusal_of([&] { parse_dtype_bits(unknown); }), "did you mean"));
}

TEST_CASE("a dtype with two sizes is refused, with a name for each") {
  struct Readings {
    const char* dtype;
    const char* narrow;
    int narrow_bits;
    const char* wide;
    int wide_bits;
  };
  for (const Readings& each :
       {Readings{"i8", "int8", 8, "int64", 64}, Readings{" U8", "uint8", 8, "uint64", 64},
        Readings{"f8", "float8", 8, "float64", 64}, Readings{"i4", "int4_t", 4, "int32", 32},
        Readings{"u4", "uint4_t", 4, "uint32", 32}, Readings{"int4", "int4_t", 4, "cl_int4", 128},
        Readings{"uint4", "uint4_t", 4, "cl_uint4", 128}}) {
    CAPTURE(each.dtype);
    const auto message = refusal_of([&] { parse_size("1000", each.dtype); });
    CHECK((says(message, "two readings") && says(message, each.narrow) && says(message, each.wide)));
    CHECK(parse_dtype_bits(each.narrow) == each.narrow_bits);
    CHECK(parse_dtype_bits(each.wide) == each.wide_bits);
  }
  CHECK(parse_dtype_bits("torch.int4") == 4);
}

TEST_CASE("an observed time may be a rate, or a timer's output") {
  const std::vector<std::pair<std::string, double>> times{
      {"2.7GB/s", 1 / 2.7},
      {"500 MB/sec", 2},
      {"8 Gbit/s", 1},
      {"8Gbps", 1},
      {"2 GBps", 0.5},
      {"2 gb/s", 0.5},
      {"11.6 ms ± 21.1 µs per loop", 11.6e-3},
      {"11.6 ms ± 21.1 µs per loop (mean ± std. dev. of 7 runs, 100 loops each)", 11.6e-3},
      {"20 loops, best of 5: 11.6 msec per loop", 11.6e-3},
      {"Wall time: 1min 3s", 63},
      {"real\t0m0.070s", 0.07},
      {"1.25s/it", 1.25},
      {"0:00:01.25", 1.25},
      {"0:00:01.250", 1.25},
      {"1:02:03", 3723},
      {"1:01.50elapsed", 61.5}};
  for (const auto& time : times) {
    CAPTURE(time.first);
    CHECK(parse_observed_time(time.first, 1'000'000'000).count() == about(Seconds{time.second}));
  }
  const auto complaint = [](const char* text) { return refusal_of([&] { parse_observed_time(text, 1); }); };
  CHECK(says(complaint("1:30"), "may mean"));
  CHECK(says(complaint("8 Gb/s"), "8 GB/s or, in bits, 1 GB/s"));
  CHECK(says(complaint("0:61:00"), "below 60"));
  CHECK(says(complaint("5/s"), "GB/s"));
  CHECK(says(complaint("0GB/s"), "at least 1"));
  CHECK(says(complaint("0:00:00"), "no time at all"));
}

TEST_CASE("a figure may be marked as approximate") {
  for (const std::string mark :
       {"~", "~ ", "≈", "about ", "Around ", "roughly ", "approx. ", "approximately "}) {
    CAPTURE(mark);
    CHECK(parse_size(mark + "63 GB") == 63'000'000'000);
    CHECK(parse_size(mark + "1e6", "float32") == 4'000'000);
    CHECK(parse_count(mark + "1000") == 1000);
    for (const char* took : {"200 ms", "5 GB/s", "40 Gbit/s"})
      CHECK(parse_observed_time(mark + took, 1'000'000'000).count() == about(Seconds{0.2}));
  }
  CHECK(says(refusal_of([] { parse_size("~"); }), "expected a number"));
  CHECK(says(refusal_of([] { parse_size("1~2GB"); }), "goes wrong"));
}

}  // namespace copyplan
