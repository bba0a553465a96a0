#include <charconv>

#include <fmt/core.h>

#include "base/parse.hpp"
#include "base/scanner.hpp"
#include "base/text.hpp"
#include "base/words.hpp"

namespace copyplan {
namespace {

constexpr auto dtype_bits = std::to_array<Synonyms<int>>({
    {32, "float32 float fp32 f32 single tf32 int32 int i32 uint32 uint u32 complex32 chalf"},
    {16, "float16 half fp16 f16 bfloat16 bf16 int16 short i16 uint16 ushort u16"},
    {64, "float64 double fp64 f64 int64 long i64 uint64 ulong u64 complex64 cfloat datetime64 timedelta64"},
    {8, "uint8 uchar byte int8 char bool float8 fp8 float8_e4m3fn float8_e5m2"},
    {128, "complex128 cdouble float128 longdouble"},
    {4, "int4 uint4 fp4 nf4"},
});

// Names that two libraries use for different sizes, and how to write each size.
constexpr auto two_readings = std::to_array<Synonyms<std::string_view>>({
    {"int8 for 8 bits, or int64 for NumPy's 8 bytes", "i8"},
    {"uint8 for 8 bits, or uint64 for NumPy's 8 bytes", "u8"},
    {"float8 for 8 bits, or float64 for NumPy's 8 bytes", "f8"},
    {"int4_t for 4 bits, or int32 for NumPy's 4 bytes", "i4"},
    {"uint4_t for 4 bits, or uint32 for NumPy's 4 bytes", "u4"},
    {"int4_t for 4 bits, or cl_int4 for CUDA's and OpenCL's vector of 16 bytes", "int4"},
    {"uint4_t for 4 bits, or cl_uint4 for CUDA's and OpenCL's vector of 16 bytes", "uint4"},
});

// Keeps the count of bits within an int.
constexpr int most_element_bytes = 1 << 24;

template <class Value, std::size_t count>
std::optional<Value> find_word(const std::array<Synonyms<Value>, count>& table, std::string_view word) {
  std::vector<std::string_view> passed;
  return look_up<Value>(table, word, passed);
}

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Zero unless the text starts with a number in range.
int take_number(std::string_view& text) {
  int number = 0;
  const char* const end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  text.remove_prefix(static_cast<std::size_t>(end - text.data()));
  return number > 0 && number <= most_element_bytes ? number : 0;
}

bool is_one_of(int number, std::initializer_list<int> allowed) {
  return std::ranges::count(allowed, number) > 0;
}

// NumPy's array-protocol strings: "<f4", "u1", "|S10", "<M8[ns]". Here the case counts.
std::optional<int> typestr_bits(std::string_view text) {
  if (text.find_first_of("<>=|") == 0) text.remove_prefix(1);
  if (text == "?") return 8;
  if (text.empty()) return std::nullopt;
  const char kind = text.front();
  text.remove_prefix(1);
  const int size = take_number(text);
  if (kind == 'M' || kind == 'm')
    return size == 8 && (text.empty() || text.starts_with('[')) ? std::optional{64} : std::nullopt;
  const bool exists = ((kind == 'i' || kind == 'u') && is_one_of(size, {1, 2, 4, 8})) ||
                      (kind == 'f' && is_one_of(size, {2, 4, 8, 16})) ||
                      (kind == 'c' && is_one_of(size, {8, 16, 32})) || (kind == 'b' && size == 1) ||
                      ((kind == 'S' || kind == 'U' || kind == 'V') && size > 0);
  if (!exists || !text.empty()) return std::nullopt;
  return size * (kind == 'U' ? 32 : 8);
}

// "cv_8uc3", "cv_32f", "cv_16uc(6)".
std::optional<int> opencv_bits(std::string_view word) {
  if (!take_prefix(word, "cv_")) return std::nullopt;
  const int depth = take_number(word);
  if (!is_one_of(depth, {8, 16, 32, 64}) || word.find_first_of("usf") != 0) return std::nullopt;
  word.remove_prefix(1);
  if (word.empty()) return depth;
  const bool bracketed = take_prefix(word, "c(");
  const int channels = bracketed || take_prefix(word, "c") ? take_number(word) : 0;
  if (channels == 0 || channels > 512 || word != (bracketed ? ")" : "")) return std::nullopt;
  return depth * channels;
}

// "float2", "uchar4", "cl_float16".
std::optional<int> vector_bits(std::string_view word, bool opencl, std::string_view dtype) {
  const std::string_view scalar = word.substr(0, word.find_first_of("0123456789"));
  constexpr auto scalars =
      spelled("char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "half", "float", "double");
  word.remove_prefix(scalar.size());
  const int lanes = take_number(word);
  if (std::ranges::count(scalars, scalar) == 0 || !word.empty() || !is_one_of(lanes, {2, 3, 4, 8, 16}))
    return std::nullopt;
  const int bits = find_word(dtype_bits, scalar).value_or(0);
  if (lanes != 3) return bits * lanes;
  if (opencl) return bits * 4;
  throw Exception{
      Failure::bad_input,
      fmt::format("the dtype {} has {} bytes in CUDA and {} in OpenCL; give it as a dimension, with "
                  "the dtype {}",
                  in_quotes(dtype), bits * 3 / 8, bits * 4 / 8, scalar)};
}

// Without "torch.", "np." or "_t", and without the unit of a "datetime64[ns]".
std::string bare_name(std::string_view dtype) {
  std::string word = normalise_word(dtype);
  word.erase(0, word.rfind('.') + 1);  // npos + 1 is zero.
  if (word.ends_with("_t")) word.resize(word.size() - 2);
  if (word.starts_with("datetime64[") || word.starts_with("timedelta64[")) word.resize(word.find('['));
  return word;
}

std::string digits_of(std::string_view word) {
  std::string digits{word};
  std::erase_if(digits, [](char letter) { return letter < '0' || letter > '9'; });
  return digits;
}

// A slip in a number would be one in the size, so only a name with the same digits is suggested.
[[noreturn]] void refuse_dtype(std::string_view dtype, std::string_view name) {
  std::vector<std::string_view> alike;
  look_up<int>(dtype_bits, name, alike);
  std::erase_if(alike, [&](std::string_view known) { return digits_of(known) != digits_of(name); });
  const auto nearest = nearest_word(name, alike);
  throw Exception{Failure::bad_input,
                  fmt::format("unknown dtype {}; {}", in_quotes(dtype),
                              nearest ? fmt::format("did you mean {}?", in_quotes(*nearest))
                                      : "use a name such as float32, bfloat16, uint8, <f4 or CV_8UC3")};
}

}  // namespace

int parse_dtype_bits(std::string_view dtype) {
  if (const auto readings = find_word(two_readings, normalise_word(dtype))) {
    throw Exception{Failure::bad_input,
                    fmt::format("the dtype {} has two readings; write {}", in_quotes(dtype), *readings)};
  }
  const std::string name = bare_name(dtype);
  // In NumPy these are Python's own types.
  if ((name == "float" || name == "int") && (dtype.starts_with("np.") || dtype.starts_with("numpy.")))
    return 64;
  std::string_view word = name;
  const bool opencl = take_prefix(word, "cl_");
  std::optional<int> bits = opencl ? vector_bits(word, true, dtype) : std::nullopt;
  if (!bits) bits = find_word(dtype_bits, word);
  if (!bits && word.starts_with("float8_e")) bits = 8;
  if (!bits) bits = vector_bits(word, false, dtype);
  if (!bits) bits = opencv_bits(word);
  if (!bits) bits = typestr_bits(trimmed(dtype));
  if (!bits) refuse_dtype(dtype, word);
  return *bits;
}

}  // namespace copyplan
