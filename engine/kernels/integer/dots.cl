// Sums of products of small integers. DOTS_name selects the instructions that passed their check on
// this device. Without any of them it is plain OpenCL C.

#if DOTS_vnni || DOTS_avx2
#define ON_X86 1
#else
#define ON_X86 0
#endif

// For GPUs, dot_bytes adds the products of four unsigned bytes in x and four signed ones in w to a
// sum. An instruction that lacks this mix of signs gets x - X_CENTRE, and the sums start higher.
// Each vendor's form is used only if the compiler has it. Otherwise the portable form gives the
// same sums, so that an export for an absent GPU builds on every driver for it.
#if DOTS_mma || DOTS_dp4a
INLINE int dot_bytes(uint x, uint w, int sum) {
  asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(x), "r"(w));
  return sum;
}
#elif DOTS_khronos && defined(__opencl_c_integer_dot_product_input_4x8bit_packed)
INLINE int dot_bytes(uint x, uint w, int sum) { return sum + dot_4x8packed_us_int(x, w); }
#elif DOTS_qualcomm && defined(cl_qcom_dot_product8)
#pragma OPENCL EXTENSION cl_qcom_dot_product8 : enable
INLINE int dot_bytes(uint x, uint w, int sum) { return qcom_dot8_acc(w, x, sum); }
#elif DOTS_arm && defined(cl_arm_integer_dot_product_accumulate_int8)
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_accumulate_int8 : enable
INLINE int dot_bytes(uint x, uint w, int sum) {
  return arm_dot_acc(as_char4(x ^ 0x80808080u), as_char4(w), sum);
}
#elif DOTS_arm_plain && defined(cl_arm_integer_dot_product_int8)
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
INLINE int dot_bytes(uint x, uint w, int sum) {
  return sum + arm_dot(as_char4(x ^ 0x80808080u), as_char4(w));
}
#elif DOTS_amd && (defined(__GFX11__) || defined(__GFX12__))
INLINE int dot_bytes(uint x, uint w, int sum) {
  return __builtin_amdgcn_sudot4(true, x ^ 0x80808080u, true, w, sum, false);
}
#elif DOTS_amd && (defined(__gfx906__) || defined(__gfx908__) || defined(__gfx90a__) ||  \
                   defined(__gfx942__) || (defined(__GFX10__) && !defined(__gfx1010__) && \
                                           !defined(__gfx1013__)))
INLINE int dot_bytes(uint x, uint w, int sum) {
  return __builtin_amdgcn_sdot4(x ^ 0x80808080u, w, sum, false);
}
#elif CONSTANT_SIZES
#if defined(CHECKING) && !DOTS_portable
#error The compiler lacks these dot products.
#endif
#define PORTABLE_DOTS 1
INLINE int dot_bytes(uint x, uint w, int sum) {
  const int4 a = convert_int4(as_uchar4(x)) - X_CENTRE, b = convert_int4(as_char4(w));
  return mad24(a.x, b.x, mad24(a.y, b.y, mad24(a.z, b.z, mad24(a.w, b.w, sum))));
}
#endif

#ifndef REGISTER
#define REGISTER LANES
#endif
typedef CONCAT(int, REGISTER) Register;

// These are for CPUs, and written so that a compiler finds its instruction. ADD_PAIRS adds the
// products of each lane's two shorts. WIDEN loads two bytes a lane as shorts, and adds an offset.
#if !CONSTANT_SIZES
#if REGISTER == 16  // No vector of OpenCL's own has over 16 lanes, but every CPU's compiler has them.
typedef char PairBytes __attribute__((ext_vector_type(32)));
typedef short PairShorts __attribute__((ext_vector_type(32)));
typedef int PairProducts __attribute__((ext_vector_type(32)));
#elif REGISTER == 8
typedef char16 PairBytes;
typedef short16 PairShorts;
typedef int16 PairProducts;
#else
typedef char8 PairBytes;
typedef short8 PairShorts;
typedef int8 PairProducts;
#endif
#define AS_PAIRS(v) __builtin_astype(v, PairShorts)
INLINE Register pair_sums(Register x, Register w) {
#if ON_X86 && REGISTER == 8 && defined(__AVX2__)
  return __builtin_ia32_pmaddwd256(AS_PAIRS(x), AS_PAIRS(w));
#elif ON_X86 && REGISTER == 16 && defined(__AVX512BW__)
  return __builtin_ia32_pmaddwd512(AS_PAIRS(x), AS_PAIRS(w));
#else
  const PairProducts products = __builtin_convertvector(AS_PAIRS(x), PairProducts) *
                                __builtin_convertvector(AS_PAIRS(w), PairProducts);
  return products.even + products.odd;
#endif
}
#define ADD_PAIRS(sum, x, w) sum += pair_sums(x, w)
#define WIDEN(bytes, added)                                                                   \
  __builtin_astype(__builtin_convertvector(*(global const PairBytes*)(bytes), PairShorts) + \
                   AS_PAIRS(added), Register)
#endif
