// Definitions for every kernel. `vec` holds LANES floats. A tensor `t` comes with the macros t_type
// and t_offset. One of the entry_*.cl files defines how a kernel is called and finds its work-item.
//
// Mesa's compilers put unions, structs and arrays that are indexed at run time into scratch memory,
// which is as slow as global memory. So no kernel for GPUs uses any of those.

#define CONCAT_TOKENS(a, b) a##b
#define CONCAT(a, b) CONCAT_TOKENS(a, b)
#define INLINE static inline __attribute__((always_inline))
#define NOINLINE static __attribute__((noinline))
#define UNROLLED _Pragma("unroll") for
#define ROLLED _Pragma("unroll 1") for
// Mesa unrolls a short loop in spite of that pragma, unless it cannot know the loop's bound.
#if FEW_REGISTERS
#define OPAQUE(bound) ((bound) + (int)((uint)get_global_size(0) >> 31))
#else
#define OPAQUE(bound) (bound)
#endif

// Without the instruction, `fma` is emulated to the last bit, some fifteen times more slowly.
#if HAS_FMA
#define MAD(a, b, c) fma(a, b, c)
#else
#define MAD(a, b, c) ((a) * (b) + (c))
#endif

#if !CONSTANT_SIZES || NVIDIA
#define HALVES_AS_BITS 1
#elif defined(cl_khr_fp16) && HAS_HALF_TYPE
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif

typedef CONCAT(float, LANES) vec;
typedef CONCAT(int, LANES) ivec;

// A list of F(v, i, name) for each lane, where `name` is the lane's name in a swizzle.
#define LIST_2(F, v) F(v, 0, s0), F(v, 1, s1)
#define LIST_4(F, v) LIST_2(F, v), F(v, 2, s2), F(v, 3, s3)
#define LIST_8(F, v) LIST_4(F, v), F(v, 4, s4), F(v, 5, s5), F(v, 6, s6), F(v, 7, s7)
#define LIST_16(F, v)                                                   \
  LIST_8(F, v), F(v, 8, s8), F(v, 9, s9), F(v, 10, sa), F(v, 11, sb),   \
  F(v, 12, sc), F(v, 13, sd), F(v, 14, se), F(v, 15, sf)
#define LANE_NUMBER(v, i, name) i
#define LANE_OF_ARRAY(array, i, name) array[i]
#define LANE_OF_VECTOR(v, i, name) (v).name
#define LANE ((ivec)(CONCAT(LIST_, LANES)(LANE_NUMBER, )))
// These convert between a vector and an array of floats, which must be indexed by constants.
#define VECTOR_OF(array) ((vec)(CONCAT(LIST_, LANES)(LANE_OF_ARRAY, array)))
#define LANES_OF(v) {CONCAT(LIST_, LANES)(LANE_OF_VECTOR, v)}

// Expands to F(i, j) for every i below `rows` (1..8) and j below `columns` (1, 2 or 4). Mesa does
// not unroll a loop with a long body, so a kernel stores its tile through this.
#define EACH_OF(rows, columns, F) CONCAT(ROWS_, rows)(CONCAT(COLUMNS_, columns), F)
#define COLUMNS_1(F, i) F(i, 0)
#define COLUMNS_2(F, i) F(i, 0) F(i, 1)
#define COLUMNS_4(F, i) F(i, 0) F(i, 1) F(i, 2) F(i, 3)
#define ROWS_1(C, F) C(F, 0)
#define ROWS_2(C, F) ROWS_1(C, F) C(F, 1)
#define ROWS_3(C, F) ROWS_2(C, F) C(F, 2)
#define ROWS_4(C, F) ROWS_3(C, F) C(F, 3)
#define ROWS_5(C, F) ROWS_4(C, F) C(F, 4)
#define ROWS_6(C, F) ROWS_5(C, F) C(F, 5)
#define ROWS_7(C, F) ROWS_6(C, F) C(F, 6)
#define ROWS_8(C, F) ROWS_7(C, F) C(F, 7)

// These load and store one element.
INLINE float get_float(global const float* p) { return *p; }
INLINE float get_half(global const half* p) { return vload_half(0, p); }
INLINE float get_uchar(global const uchar* p) { return *p; }
INLINE float get_int(global const int* p) { return *p; }
INLINE void put_int(global int* p, float v) { *p = convert_int_sat_rte(v); }
INLINE void put_float(global float* p, float v) { *p = v; }
INLINE void put_half(global half* p, float v) { vstore_half(v, 0, p); }
#define GET(t, at) CONCAT(get_, t##_type)(t + t##_offset + (at))
#define PUT(t, at, v) CONCAT(put_, t##_type)(t + t##_offset + (at), v)

// These load and store one vector at an aligned address.
INLINE vec load_float(global const float* p) { return *(global const vec*)p; }
INLINE void store_float(global float* p, vec v) { *(global vec*)p = v; }
#define HALF_BITS_2 uint
#define HALF_BITS_4 uint2
#define HALF_BITS_8 uint4
#define HALF_BITS_16 uint8
#if HALVES_AS_BITS
// On CPUs and on NVIDIA, halves take a single wide access only if they move as integers.
typedef union { CONCAT(HALF_BITS_, LANES) whole; ushort lane[LANES]; } HalfBits;
INLINE vec load_half(global const half* p) {
  const HalfBits bits = {*(global const CONCAT(HALF_BITS_, LANES)*)p};
  return CONCAT(vload_half, LANES)(0, (const half*)bits.lane);
}
INLINE void store_half(global half* p, vec v) {
  HalfBits bits;
  CONCAT(vstore_half, LANES)(v, 0, (half*)bits.lane);
  *(global CONCAT(HALF_BITS_, LANES)*)p = bits.whole;
}
#elif defined(cl_khr_fp16) && HAS_HALF_TYPE
// Mesa turns vloada_half into one load for each lane, but not this.
INLINE vec load_half(global const half* p) {
  return CONCAT(convert_float, LANES)(*(global const CONCAT(half, LANES)*)p);
}
INLINE void store_half(global half* p, vec v) {
  *(global CONCAT(half, LANES)*)p = CONCAT(convert_half, LANES)(v);
}
#else
INLINE vec load_half(global const half* p) { return CONCAT(vloada_half, LANES)(0, p); }
INLINE void store_half(global half* p, vec v) { CONCAT(vstorea_half, LANES)(v, 0, p); }
#endif
INLINE vec load_uchar(global const uchar* p) {
  return CONCAT(convert_float, LANES)(*(global const CONCAT(uchar, LANES)*)p);
}
INLINE vec load_int(global const int* p) { return CONCAT(convert_float, LANES)(*(global const ivec*)p); }
INLINE void store_int(global int* p, vec v) {
  *(global ivec*)p = CONCAT(CONCAT(convert_int, LANES), _sat_rte)(v);
}
#define LOAD(t, at) CONCAT(load_, t##_type)(t + t##_offset + (at))
#define STORE(t, at, v) CONCAT(store_, t##_type)(t + t##_offset + (at), v)
// This loads a vector of 4 floats or halves from a tensor that is passed as an image.
#define TEXEL(t, at) read_imagef(t, (int)((uint)(t##_offset + (at)) / 4))

// These read and write up to LANES elements that are `step` apart, at any address. `aligned`
// promises that they are one aligned vector.
#define GET_NEIGHBOUR(type, i, name) get_##type(p + i)
#define GET_STRIDED(type, i, name) get_##type(p + (i < count ? i : 0) * step)
#define DEFINE_READ(type)                                                                  \
  INLINE vec read_##type(global const type* p, int step, int count, int aligned) {         \
    if (aligned && count >= LANES) return load_##type(p);                                  \
    if (step == 0) return get_##type(p);                                                   \
    if (step == 1 && count >= LANES) return (vec)(CONCAT(LIST_, LANES)(GET_NEIGHBOUR, type)); \
    return (vec)(CONCAT(LIST_, LANES)(GET_STRIDED, type));                                 \
  }
#define PUT_NEIGHBOUR(type, i, name) put_##type(p + i, value.name)
#define PUT_STRIDED(type, i, name) (i < count ? put_##type(p + i * step, value.name) : (void)0)
#if CONSTANT_SIZES
#define PUT_SOME(type) CONCAT(LIST_, LANES)(PUT_STRIDED, type)
#else
// A CPU stores neighbours in pieces of half a vector, a quarter, and so on.
#define PUT_SOME(type)                                                              \
  {                                                                                 \
    const float lanes[LANES] = LANES_OF(value);                                     \
    int done = 0;                                                                   \
    if (step == 1 && count > 0)                                                     \
      UNROLLED (int piece = LANES / 2; piece > 1; piece /= 2) if (count & piece) {  \
        UNROLLED (int i = 0; i < piece; i++) put_##type(p + done + i, (lanes + done)[i]); \
        done += piece;                                                              \
      }                                                                             \
    if (count >= LANES) CONCAT(LIST_, LANES)(PUT_SPACED, type);                     \
    else ROLLED (; done < count; done++) put_##type(p + done * step, lanes[done]);  \
  }
#define PUT_SPACED(type, i, name) put_##type(p + i * step, value.name)
#endif
#define DEFINE_WRITE(type)                                                                \
  INLINE void write_##type(global type* p, int step, int count, int aligned, vec value) { \
    if (aligned && count >= LANES) store_##type(p, value);                                \
    else if (step == 1 && count >= LANES) CONCAT(LIST_, LANES)(PUT_NEIGHBOUR, type);      \
    else PUT_SOME(type);                                                                  \
  }
DEFINE_READ(float) DEFINE_READ(half) DEFINE_READ(uchar) DEFINE_READ(int)
DEFINE_WRITE(float) DEFINE_WRITE(half) DEFINE_WRITE(int)

// With QUANTISED, the kernel has 8-bit tensors. They load as their stored integers, and the
// epilogue's `quantised_bits` gives what to store.
#if QUANTISED
// Adding ROUNDING_BIAS leaves the nearest integer in a float's low bits. A tie goes to the even one.
#define ROUNDING_BIAS 12582912.0f
#define BITS_OF(v) CONCAT(as_int, LANES)((v) + ROUNDING_BIAS)
INLINE vec clamped(vec v, vec low, vec high) { return v = v > low ? v : low, v < high ? v : high; }
#if (DOTS_avx2 || DOTS_vnni) && __clang_major__ >= 14
INLINE vec nearest(vec v) { return __builtin_elementwise_roundeven(v); }
#else
INLINE vec nearest(vec v) { return CONCAT(convert_float, LANES)(BITS_OF(v) - 0x4B400000); }
#endif
INLINE vec quantised_bits(vec v, vec zero) {
  return CONCAT(as_float, LANES)(BITS_OF(v) + (BITS_OF(zero) - 0x4B400000));
}
#if !CONSTANT_SIZES
// Looks each lane up by the lowest byte of its bits.
INLINE vec table_lookup(global const float* table, vec bits) {
  const union { vec whole; uchar byte[4 * LANES]; } indices = {bits};
  float lanes[LANES];
  UNROLLED (int i = 0; i < LANES; i++) lanes[i] = table[indices.byte[4 * i]];
  return VECTOR_OF(lanes);
}
#endif
INLINE float get_char(global const char* p) { return *p; }
INLINE vec load_char(global const char* p) {
  return CONCAT(convert_float, LANES)(CONCAT(vload, LANES)(0, p));
}
INLINE void put_uchar(global uchar* p, float v) { *p = as_int(v); }
INLINE void store_uchar(global uchar* p, vec v) {
  *(global CONCAT(uchar, LANES)*)p = CONCAT(convert_uchar, LANES)(CONCAT(as_uint, LANES)(v));
}
DEFINE_READ(char) DEFINE_WRITE(uchar)
#endif
#define READ(t, at, count) \
  CONCAT(read_, t##_type)(t + t##_offset + (at), t##_stride, count, t##_aligned)
// This writes `count` lanes, of which those after the first `real` are padding.
#define WRITE_PADDED(t, at, count, real, v) \
  CONCAT(write_, t##_type)(t + t##_offset + (at), t##_stride, count, t##_aligned, CHECKED(v, real))
// A kernel for any strides ends with this. Its epilogue has no operands.
#define WRITE(t, at, count, v) WRITE_PADDED(t, at, count, count, EPILOGUE(v, , , ))

// Mesa's compiler for Mali crashes on `any` of 8 lanes.
#if CONSTANT_SIZES && LANES == 8
#define ANY_LANE(mask) any((mask).lo | (mask).hi)
#else
#define ANY_LANE(mask) any(mask)
#endif

// Sets the network's overflow flag if one of the first `real` lanes would be infinite as a half.
#if CHECKS_STORES
INLINE vec checked(vec v, int real, global int* flag) {
  const vec sizes = real >= LANES ? fabs(v) : LANE < real ? fabs(v) : 0.0f;
  if (ANY_LANE(sizes >= 65520.0f)) *flag = 1;
  return v;
}
#define CHECKED(v, real) checked(v, real, overflow + overflow_at)
#else
#define CHECKED(v, real) (v)
#endif

// Sets that flag if a partial sum in halves has overflowed, which an activation could then hide.
// It tests the exponent's bits, because fast math assumes that every number is finite.
#if HALF_PRODUCTS
INLINE vec checked_sum(vec v, global int* flag) {
  if (any((CONCAT(as_int, LANES)(v) & 0x7F800000) == 0x7F800000)) *flag = 1;
  return v;
}
#define CHECKED_SUM(v) checked_sum(v, overflow + overflow_at)
#else
#define CHECKED_SUM(v) (v)
#endif

// A channels-last kernel ends with FINISH, which applies the epilogue to one vector and stores it.
#define AT_PIXEL(t, pixel, channel) LOAD(t, (pixel) * t##_pitch + (channel))
// This reads an operand of a convolution's prologue, which has one pixel for each image.
#define AT_IMAGE(t, pixel, channel) \
  LOAD(t, (uint)min((int)(pixel), pixels - 1) / image_pixels * t##_image + (channel))
#define STORE_PIXEL(v, pixel, channel) \
  STORE(y, (pixel) * y_pitch + (channel), \
        CHECKED(v, y_channels % LANES ? y_channels - (channel) : LANES))
#define FINISH(v, pixel, channel) STORE_PIXEL(EPILOGUE(v, AT_PIXEL, pixel, channel), pixel, channel)

// These loop over a grid of rows x columns cells. A work-item takes one cell on a GPU, and `span`
// consecutive cells on a CPU.
#if CONSTANT_SIZES
#define EACH_ROW(row) \
  for (int row = (uint)GLOBAL_ID / columns, once = 1; once && row < rows; once = 0)
#define EACH_COLUMN(column, row) \
  for (int column = (uint)GLOBAL_ID % columns, again = 1; again; again = 0)
#else
#define EACH_ROW(row)                                                                 \
  for (int first_cell = min((long)GLOBAL_ID * span, (long)rows * columns),            \
           end_cell = min(first_cell + span, rows * columns), row = first_cell / columns; \
       row * columns < end_cell; row++)
#define EACH_COLUMN(column, row)                           \
  for (int column = max(first_cell - row * columns, 0),    \
           end_column = min(end_cell - row * columns, columns); \
       column < end_column; column++)
#endif

#define INSIDE(index, size) ((uint)(index) < (uint)(size))
