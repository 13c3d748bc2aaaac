// ptx.cl in plain OpenCL C, from the fragment layouts of mma.m16n8k16 in the PTX ISA manual.

#define BEGIN_MMA local uint fragments[WARPS_DOWN * WARPS_ACROSS * SPLIT * 32 * 6];
#define MMA(sums, a, b0, b1) emulated_mma(fragments, sums, a, b0, b1)

float half_of(uint both, int which) { return vload_half(which, (const half*)&both); }

uint two_halves(float low, float high) {
  uint both;
  vstore_half2((float2)(low, high), 0, (half*)&both);
  return both;
}

void emulated_mma(local uint* fragments, float* sums, uint4 a, uint b0, uint b1) {
  const int id = get_local_id(0), lane = id % 32;
  local const uint* warp = fragments + (id - lane) * 6;
  vstore4(a, 0, fragments + id * 6);
  vstore2((uint2)(b0, b1), 0, fragments + id * 6 + 4);
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int i = 0; i < 4; i++) {
    const int row = lane / 4 + i / 2 * 8, column = lane % 4 * 2 + i % 2;
    for (int k = 0; k < 16; k++) {
      const uint left = warp[(row % 8 * 4 + k % 8 / 2) * 6 + row / 8 + k / 8 * 2];
      const uint right = warp[(column * 4 + k % 8 / 2) * 6 + 4 + k / 8];
      sums[i] += half_of(left, k % 2) * half_of(right, k % 2);
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}
