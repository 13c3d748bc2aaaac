// The dot products of Khronos, Arm, Qualcomm and AMD in plain OpenCL C, from their specifications.

#define BYTE(word, n) ((int)((word) >> 8 * (n) & 255))
#define SIGNED(word, n) ((BYTE(word, n) ^ 128) - 128)
#define PRODUCTS(a, A, b, B) (A(a, 0) * B(b, 0) + A(a, 1) * B(b, 1) + A(a, 2) * B(b, 2) + A(a, 3) * B(b, 3))
#undef dot_4x8packed_us_int
#define dot_4x8packed_us_int(a, b) PRODUCTS(a, BYTE, b, SIGNED)
#define qcom_dot8_acc(a, b, sum) add_sat(PRODUCTS(a, SIGNED, b, BYTE), sum)
#define arm_dot(a, b) ((a).x * (b).x + (a).y * (b).y + (a).z * (b).z + (a).w * (b).w)
#define arm_dot_acc(a, b, sum) (arm_dot(a, b) + (sum))
#define __builtin_amdgcn_sudot4(a_signed, a, b_signed, b, sum, clamp) (PRODUCTS(a, SIGNED, b, SIGNED) + (sum))

// The macros by which a compiler announces them.
#undef __opencl_c_integer_dot_product_input_4x8bit_packed
#define __opencl_c_integer_dot_product_input_4x8bit_packed 1
#define cl_qcom_dot_product8 1
#define cl_arm_integer_dot_product_int8 1
#define cl_arm_integer_dot_product_accumulate_int8 1
#define __GFX11__ 1
