// Sums of products of small integers. DOTS_name selects the instructions that passed their check on
// this device. Without any of them it is plain OpenCL C.

#if DOTS_vnni || DOTS_avx2
#define ON_X86 1
#else
#define ON_X86 0
#endif

// For GPUs: sum + the products of four unsigned bytes in x with four signed ones in w.
// An instruction that lacks this mix of signs takes x - X_CENTRE, and the sums start higher.
#if DOTS_mma || DOTS_dp4a
INLINE int dot_bytes(uint x, uint w, int sum) {
  asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(x), "r"(w));
  return sum;
}
#elif DOTS_khronos
INLINE int dot_bytes(uint x, uint w, int sum) { return sum + dot_4x8packed_us_int(x, w); }
#elif DOTS_qualcomm
#pragma OPENCL EXTENSION cl_qcom_dot_product8 : enable
INLINE int dot_bytes(uint x, uint w, int sum) { return qcom_dot8_acc(w, x, sum); }
#elif DOTS_arm || DOTS_arm_plain
#if DOTS_arm
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_accumulate_int8 : enable
#define ARM_DOT(x, w, sum) arm_dot_acc(x, w, sum)
#else
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
#define ARM_DOT(x, w, sum) (arm_dot(x, w) + (sum))
#endif
INLINE int dot_bytes(uint x, uint w, int sum) {
  return ARM_DOT(as_char4(x ^ 0x80808080u), as_char4(w), sum);
}
#else
INLINE int dot_bytes(uint x, uint w, int sum) {
  const int4 a = convert_int4(as_uchar4(x)), b = convert_int4(as_char4(w));
  return mad24(a.x, b.x, mad24(a.y, b.y, mad24(a.z, b.z, mad24(a.w, b.w, sum))));
}
#endif

// For CPUs, in each lane. ADD_QUADS: as dot_bytes. ADD_PAIRS: two products of shorts.
#if DOTS_vnni && LANES == 16
#define ADD_QUADS(sum, x, w) __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w))
#define ADD_PAIRS(sum, x, w) __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w))
#elif DOTS_vnni
#define ADD_QUADS(sum, x, w) __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(x), "x"(w))
#define ADD_PAIRS(sum, x, w) __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(x), "x"(w))
#elif DOTS_avx2
#define ADD_PAIRS(sum, x, w)                                \
  {                                                         \
    ivec products;                                          \
    __asm__("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"        \
            : "+v"(sum), "=&v"(products) : "v"(x), "v"(w)); \
  }
#endif

// The check is built with CHECKING, so that a processor without the instructions only fails it.
#if ON_X86 && defined(CHECKING)
INLINE uint4 features(uint page) {
  uint a = 7, b, c = page, d;
  __asm__("cpuid" : "+a"(a), "=b"(b), "+c"(c), "=d"(d));
  return (uint4)(a, b, c, d);
}
#if DOTS_vnni
#define has_instructions() ((LANES == 16 ? features(0).z >> 11 : features(1).x >> 4) & 1)
#else
#define has_instructions() (features(0).y >> (LANES == 16 ? 30 : 5) & 1)
#endif
#else
#define has_instructions() true
#endif
