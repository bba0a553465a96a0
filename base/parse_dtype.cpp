#include "base/parse.hpp"
#include "base/words.hpp"

namespace copyplan {

constexpr auto dtype_bits = std::to_array<Synonyms<int>>({
    {32, "float32 float fp32 f32 single tf32 int32 int i32 uint32 uint u32"},
    {16, "float16 half fp16 f16 bfloat16 bf16 int16 short i16 uint16 ushort u16"},
    {64, "float64 double fp64 f64 int64 long i64 uint64 ulong u64 complex64 cfloat"},
    {8, "uint8 u8 uchar byte int8 i8 char bool float8 fp8 float8_e4m3fn float8_e5m2"},
    {128, "complex128 cdouble"},
    {4, "int4 uint4 fp4 nf4"},
});

int parse_dtype_bits(std::string_view dtype) {
  const std::string word = normalise_word(dtype);
  std::string_view bare = word;
  bare.remove_prefix(bare.rfind('.') + 1);  // "torch.", "np."; npos + 1 is zero.
  if (bare.starts_with("cl_")) bare.remove_prefix(3);
  if (bare.ends_with("_t")) bare.remove_suffix(2);
  std::vector<std::string_view> all;
  if (const auto bits = look_up<int>(dtype_bits, bare, all)) return *bits;
  refuse_word(
      "dtype", dtype, all,
      spelled("float64", "float32", "float16", "bfloat16", "int64", "int32", "int16", "int8", "uint8"));
}

}  // namespace copyplan
