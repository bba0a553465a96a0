// Compiled to a fat binary that the library embeds. transfer/opencl/kernels.cl has the same kernels.

using Size = unsigned long long;

namespace {

struct Span {
  Size to;
  Size from;
  Size size;
};

__device__ Size thread_index() { return Size{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ Size thread_count() { return Size{gridDim.x} * blockDim.x; }

template <class Unit>
__device__ void move_rows_as(Size to, Size to_pitch, Size from, Size from_pitch, Size width, Size count) {
  const Size per_row = width / sizeof(Unit);
  for (Size i = thread_index(); i < per_row * count; i += thread_count()) {
    const Size row = i / per_row;
    const Size column = i - row * per_row;
    reinterpret_cast<Unit*>(to + row * to_pitch)[column] =
        reinterpret_cast<const Unit*>(from + row * from_pitch)[column];
  }
}

template <class Unit>
__device__ void move_span_as(Size to, Size from, Size size) {
  constexpr int lanes = 32;  // warpSize is no constant, and offsets from it would fill the registers.
  const Size lane = threadIdx.x % lanes;
  const Size units = size / sizeof(Unit);
  // A read across the link takes over a microsecond, so each thread has several under way at once.
  constexpr int depth = 8;
  constexpr int step = depth * lanes;
  for (Size i = lane; i < units; i += step) {
    const Unit* const source = reinterpret_cast<const Unit*>(from) + i;
    Unit* const target = reinterpret_cast<Unit*>(to) + i;
    const int left = units - i < step ? static_cast<int>(units - i) : step;
    Unit held[depth]{};
    for (int k = 0; k < depth; ++k) {
      if (k * lanes < left) held[k] = source[k * lanes];
    }
    for (int k = 0; k < depth; ++k) {
      if (k * lanes < left) target[k * lanes] = held[k];
    }
  }
  const Size odd = units * sizeof(Unit) + lane;
  if (odd < size) reinterpret_cast<char*>(to)[odd] = reinterpret_cast<const char*>(from)[odd];
}

// Strides may be negative, which the sums wrap around for.
template <class Unit>
__device__ void move_strided_as(Size array, Size packed, Size size, bool unpacks) {
  const auto* const table = reinterpret_cast<const Size*>(packed + (size + 7) / 8 * 8);
  const Size width = table[0];
  const Size mask_size = table[2];
  const Size* const axes_end = table + 3 + 2 * table[1];
  for (Size at = thread_index() * sizeof(Unit); at < size; at += thread_count() * sizeof(Unit)) {
    if (mask_size != 0 && reinterpret_cast<const char*>(axes_end)[at % mask_size] == 0) continue;
    Size run = at / width;
    Size place = array + at % width;
    for (const Size* axis = table + 3; axis != axes_end; axis += 2) {
      place += run % axis[0] * axis[1];
      run /= axis[0];
    }
    const Size to = unpacks ? place : packed + at;
    const Size from = unpacks ? packed + at : place;
    *reinterpret_cast<Unit*>(to) = *reinterpret_cast<const Unit*>(from);
  }
}

__device__ unsigned sum_of_bytes(unsigned word) { return __vsadu4(word, 0); }

}  // namespace

extern "C" __global__ void move_rows(Size to, Size to_pitch, Size from, Size from_pitch, Size width,
                                     Size count) {
  const Size bits = to | to_pitch | from | from_pitch | width;
  if (bits % 16 == 0) {
    move_rows_as<uint4>(to, to_pitch, from, from_pitch, width, count);
  } else if (bits % 4 == 0) {
    move_rows_as<unsigned>(to, to_pitch, from, from_pitch, width, count);
  } else {
    move_rows_as<char>(to, to_pitch, from, from_pitch, width, count);
  }
}

// A warp moves each span.
extern "C" __global__ void move_spans(Size to_base, Size from_base, const Span* table, Size count) {
  for (Size i = thread_index() / warpSize; i < count; i += thread_count() / warpSize) {
    const Span span = table[i];
    const Size to = to_base + span.to;
    const Size from = from_base + span.from;
    if ((to | from) % 16 == 0) {
      move_span_as<uint4>(to, from, span.size);
    } else if ((to | from) % 4 == 0) {
      move_span_as<unsigned>(to, from, span.size);
    } else {
      move_span_as<char>(to, from, span.size);
    }
  }
}

// Backend::move_strided describes it.
extern "C" __global__ void move_strided(Size array, Size packed, Size size, Size unit, unsigned unpacks) {
  const Size bits = array | unit;
  if (bits % 16 == 0) {
    move_strided_as<uint4>(array, packed, size, unpacks);
  } else if (bits % 4 == 0) {
    move_strided_as<unsigned>(array, packed, size, unpacks);
  } else {
    move_strided_as<char>(array, packed, size, unpacks);
  }
}

// This and produce need their data aligned to 16 bytes.
extern "C" __global__ void consume(const uint4* data, Size size, unsigned* total) {
  unsigned sum = 0;
  for (Size i = thread_index(); i < size / 16; i += thread_count()) {
    const uint4 words = data[i];
    sum += sum_of_bytes(words.x) + sum_of_bytes(words.y) + sum_of_bytes(words.z) + sum_of_bytes(words.w);
  }
  const Size odd = size / 16 * 16 + thread_index();
  if (odd < size) sum += reinterpret_cast<const unsigned char*>(data)[odd];
  for (int distance = warpSize / 2; distance > 0; distance /= 2) sum += __shfl_down_sync(~0U, sum, distance);
  if (threadIdx.x % warpSize == 0 && sum != 0) atomicAdd(total, sum);
}

extern "C" __global__ void produce(uint4* data, Size size, unsigned value) {
  const unsigned word = value * 0x01010101U;
  for (Size i = thread_index(); i < size / 16; i += thread_count()) data[i] = {word, word, word, word};
  const Size odd = size / 16 * 16 + thread_index();
  if (odd < size) reinterpret_cast<unsigned char*>(data)[odd] = value;
}

extern "C" __global__ void occupy(unsigned iterations, unsigned* sink) {
  unsigned state = threadIdx.x + 1;
  for (unsigned i = 0; i < iterations; ++i) state = (state ^ (state >> 7)) * 2654435761U;
  if (state == 0) *sink = state;  // Never true, but the compiler cannot tell.
}
