// Embedded in the library, and built at first use. transfer/cuda/kernels.cu has the same kernels.

// A GPU wants neighbouring work-items on neighbouring data; a CPU wants each to run through a stretch.
#ifdef IS_CPU
#define SHARE(total) (((total) + get_global_size(0) - 1) / get_global_size(0))
#define FOR_EACH(i, total)                                                                          \
  for (ulong i = get_global_id(0) * SHARE(total), end = min((ulong)(total), (ulong)(i + SHARE(total))); \
       i < end; ++i)
#define TEAM 1
#else
#define FOR_EACH(i, total) for (ulong i = get_global_id(0); i < (total); i += get_global_size(0))
#define TEAM 32
#endif

// Lane `lane` of a team does its share of one copy.
#define MOVE_AS(Unit)                                                                        \
  {                                                                                          \
    const ulong units = size / sizeof(Unit);                                                 \
    for (ulong i = lane; i < units; i += team) ((global Unit*)to)[i] = ((global const Unit*)from)[i]; \
    for (ulong i = units * sizeof(Unit) + lane; i < size; i += team) to[i] = from[i];        \
  }

void move_bytes(global uchar* to, global const uchar* from, ulong size, ulong lane, ulong team) {
  const size_t bits = (size_t)to | (size_t)from;
  if (bits % 16 == 0) MOVE_AS(uint4)
  else if (bits % 4 == 0) MOVE_AS(uint)
  else MOVE_AS(uchar)
}

kernel void move_rows(global uchar* to, ulong to_offset, ulong to_pitch, global const uchar* from,
                      ulong from_offset, ulong from_pitch, ulong width, ulong count) {
  const ulong step = TEAM == 1 ? width : 16;
  const ulong per_row = (width + step - 1) / step;
  FOR_EACH(i, per_row * count) {
    const ulong row = i / per_row;
    const ulong column = (i - row * per_row) * step;
    move_bytes(to + to_offset + row * to_pitch + column, from + from_offset + row * from_pitch + column,
               min(step, width - column), 0, 1);
  }
}

// The table has three numbers for each span: to, from and size.
kernel void move_spans(global uchar* to, global const uchar* from, global const ulong* table, ulong count) {
  FOR_EACH(i, count * TEAM) {
    global const ulong* span = table + i / TEAM * 3;
    move_bytes(to + span[0], from + span[1], span[2], i % TEAM, TEAM);
  }
}

// Backend::move_strided describes it. Strides may be negative, which the sums wrap around for.
kernel void move_strided(global uchar* array, ulong offset, global uchar* packed, ulong size, ulong unit,
                         uint unpacks) {
  global const ulong* table = (global const ulong*)(packed + (size + 7) / 8 * 8);
  const ulong width = table[0];
  const ulong mask_size = table[2];
  global const ulong* axes_end = table + 3 + 2 * table[1];
  const ulong step = TEAM == 1 && mask_size == 0 ? width : unit;
  FOR_EACH(i, size / step) {
    const ulong at = i * step;
    if (mask_size != 0 && ((global const uchar*)axes_end)[at % mask_size] == 0) continue;
    ulong run = at / width;
    ulong place = offset + at % width;
    for (global const ulong* axis = table + 3; axis != axes_end; axis += 2) {
      place += run % axis[0] * axis[1];
      run /= axis[0];
    }
    move_bytes(unpacks ? array + place : packed + at, unpacks ? packed + at : array + place, step, 0, 1);
  }
}

// This and produce need their data aligned to 16 bytes.
kernel void consume(global const uint4* data, ulong size, volatile global uint* total) {
  local uint group_sum;
  if (get_local_id(0) == 0) group_sum = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  uint4 sums = 0;
  FOR_EACH(i, size / 16) {
    const uint4 pairs = (data[i] & 0x00ff00ffu) + (data[i] >> 8 & 0x00ff00ffu);
    sums += (pairs & 0xffffu) + (pairs >> 16);
  }
  uint sum = sums.x + sums.y + sums.z + sums.w;
  FOR_EACH(i, size % 16) sum += ((global const uchar*)data)[size - 1 - i];
  if (sum != 0) atomic_add(&group_sum, sum);
  barrier(CLK_LOCAL_MEM_FENCE);
  if (get_local_id(0) == 0) atomic_add(total, group_sum);
}

kernel void produce(global uint4* data, ulong size, uint value) {
  FOR_EACH(i, size / 16) data[i] = (uint4)(value * 0x01010101u);
  FOR_EACH(i, size % 16) ((global uchar*)data)[size - 1 - i] = value;
}

kernel void occupy(uint iterations, global uint* sink) {
  uint state = get_local_id(0) + 1;
  for (uint i = 0; i < iterations; ++i) state = (state ^ state >> 7) * 2654435761u;
  if (state == 0) *sink = state;  // Never true, but the compiler cannot tell.
}
