// NVIDIA's instructions that OpenCL C lacks. They need compute capability 8.0.

// sums (16x8) += a (16 x depth) * b (depth x 8), each spread over the 32 work-items of a warp. The
// depth is 16 halves, or with TF32 8 floats of which the lowest 13 bits are ignored.
// With INTEGERS it is 32 bytes, signed in a and unsigned in b, and the sums are int32.
#if INTEGERS
#define PRODUCT "mma.sync.aligned.m16n8k32.row.col.s32.s8.u8.s32 "
#elif TF32
#define PRODUCT "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
#else
#define PRODUCT "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
#endif
#if INTEGERS
#define ADDED "+r"
#else
#define ADDED "+f"
#endif
#define MMA(sums, a, b0, b1)                                                       \
  asm volatile(PRODUCT "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : ADDED(sums[0]), ADDED(sums[1]), ADDED(sums[2]), ADDED(sums[3])    \
               : "r"((a).x), "r"((a).y), "r"((a).z), "r"((a).w), "r"(b0), "r"(b1))
#define BEGIN_MMA(warps)

// Returns the value of the work-item whose number in the warp is this one's XOR `bits`.
#define ACROSS(value, bits) exchanged(value, bits)
INLINE float exchanged(float value, uint bits) {
  float other;
  asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;" : "=f"(other) : "f"(value), "r"(bits));
  return other;
}

INLINE uint two_halves(float low, float high) {
  uint both;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
  return both;
}

// Packs the low halves of a and b, or their high halves, into one word.
INLINE uint same_halves(uint a, uint b, int high) {
  uint both;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(both) : "r"(a), "r"(b), "r"(high ? 0x7632 : 0x5410));
  return both;
}
