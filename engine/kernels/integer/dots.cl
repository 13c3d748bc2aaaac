// Sums of products of small integers. DOTS_name selects the instructions that passed their check on
// this device. Without any of them it is plain OpenCL C.

#if DOTS_vnni || DOTS_avx2
#define ON_X86 1
#else
#define ON_X86 0
#endif

// PoCL's own conversions go lane by lane.
#if !BAKED && defined(__clang__)
#define CONVERTED(v, type, lanes) __builtin_convertvector(v, JOIN(type, lanes))
#else
#define CONVERTED(v, type, lanes) JOIN(convert_##type, lanes)(v)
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

#ifndef REGISTER
#define REGISTER LANES
#endif
typedef JOIN(int, REGISTER) Register;

// For CPUs: ADD_PAIRS adds the products of each lane's two shorts.
#if DOTS_vnni && REGISTER == 16
#define ADD_PAIRS(sum, x, w) __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w))
#elif DOTS_vnni
#define ADD_PAIRS(sum, x, w) __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(x), "x"(w))
#elif DOTS_avx2
#define ADD_PAIRS(sum, x, w)                            \
  {                                                     \
    Register products;                                      \
    __asm__("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"        \
        : "+v"(sum), "=&v"(products) : "v"(x), "v"(w)); \
  }
#elif !BAKED
// Spelled so that a compiler finds its instruction, in halves since no vector has over 16 lanes.
// WIDEN loads two bytes a lane as shorts, and adds two to them.
#if REGISTER == 4
#define DOUBLE 8
#define PAIRS 4
#else
#define DOUBLE 16
#define PAIRS 8
#endif
#define AS_SHORTS(v) JOIN(as_short, DOUBLE)(v)
typedef JOIN(int, PAIRS) Words;
INLINE Words pair_sums(Words x, Words w) {
  const JOIN(int, DOUBLE) products =
      CONVERTED(AS_SHORTS(x), int, DOUBLE) * CONVERTED(AS_SHORTS(w), int, DOUBLE);
  return products.even + products.odd;
}
#define WIDENED(bytes, n, added)                                                                   \
  JOIN(as_int, PAIRS)(CONVERTED(((global const JOIN(char, DOUBLE)*)(bytes))[n], short, DOUBLE) + \
                     AS_SHORTS(added))
#if REGISTER == 16
#define WIDEN(to, bytes, added) to = (Register)(WIDENED(bytes, 0, added.lo), WIDENED(bytes, 1, added.hi))
#define ADD_PAIRS(sum, x, w) sum += (Register)(pair_sums((x).lo, (w).lo), pair_sums((x).hi, (w).hi))
#else
#define WIDEN(to, bytes, added) to = WIDENED(bytes, 0, added)
#define ADD_PAIRS(sum, x, w) sum += pair_sums(x, w)
#endif
#endif

// The check is built with CHECKING, so that a processor without the instructions only fails it.
#if ON_X86 && defined(CHECKING)
INLINE uint4 features(uint page) {
  uint a = 7, c = page, d;
  ulong b;  // The compiler may keep its frame in rbx.
  __asm__("mov %%rbx, %1; cpuid; xchg %%rbx, %1" : "+a"(a), "=&S"(b), "+c"(c), "=d"(d));
  return (uint4)(a, (uint)b, c, d);
}
#if DOTS_vnni
#define has_instructions() ((REGISTER == 16 ? features(0).z >> 11 : features(1).x >> 4) & 1)
#else
#define has_instructions() (features(0).y >> (REGISTER == 16 ? 30 : 5) & 1)
#endif
#else
#define has_instructions() true
#endif
