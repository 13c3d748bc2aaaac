// ptx.cl in plain OpenCL C, from the fragment layouts of mma in the PTX ISA manual.

#define BEGIN_MMA(warps) local uint fragments[(warps) * 32 * 6];
#define MMA(sums, a, b0, b1) emulated_mma(fragments, sums, a, b0, b1)
#define ACROSS(value, bits) exchanged(fragments, value, bits)

INLINE float half_of(uint both, int which) { return vload_half(which, (const half*)&both); }

INLINE uint two_halves(float low, float high) {
  uint both;
  vstore_half2((float2)(low, high), 0, (half*)&both);
  return both;
}

INLINE uint same_halves(uint a, uint b, int high) {
  return high ? a >> 16 | (b & 0xFFFF0000) : (a & 0xFFFF) | b << 16;
}

INLINE float exchanged(local uint* fragments, float value, uint bits) {
  fragments[get_local_id(0)] = as_uint(value);
  barrier(CLK_LOCAL_MEM_FENCE);
  const float other = as_float(fragments[get_local_id(0) ^ bits]);
  barrier(CLK_LOCAL_MEM_FENCE);
  return other;
}

#if INTEGERS
#define SUMS int
#else
#define SUMS float
#endif

INLINE void emulated_mma(local uint* fragments, SUMS* sums, uint4 a, uint b0, uint b1) {
  const int id = get_local_id(0), lane = id % 32;
  local const uint* warp = fragments + (id - lane) * 6;
  vstore4(a, 0, fragments + id * 6);
  vstore2((uint2)(b0, b1), 0, fragments + id * 6 + 4);
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int i = 0; i < 4; i++) {
    const int row = lane / 4 + i / 2 * 8, column = lane % 4 * 2 + i % 2;
    for (int k = 0; k < 8; k++) {
      const uint left = warp[(row % 8 * 4 + k % 4) * 6 + row / 8 + k / 4 * 2];
      const uint right = warp[(column * 4 + k % 4) * 6 + 4 + k / 4];
#if INTEGERS
      const int4 products = convert_int4(as_char4(left)) * convert_int4(as_uchar4(right));
      sums[i] += products.x + products.y + products.z + products.w;
#else
      sums[i] += TF32 ? as_float(left & 0xFFFFE000) * as_float(right & 0xFFFFE000)
                      : half_of(left, 0) * half_of(right, 0) + half_of(left, 1) * half_of(right, 1);
#endif
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}
