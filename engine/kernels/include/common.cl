// What every kernel may use. `vec` holds LANES floats. A tensor `t` comes with t_type and t_offset.
// How a kernel opens, and learns its place, is in one of the entry_*.cl.

#define CONCAT_TOKENS(a, b) a##b
#define CONCAT(a, b) CONCAT_TOKENS(a, b)
#define INLINE static inline __attribute__((always_inline))
#define NOINLINE static __attribute__((noinline))
#define UNROLLED _Pragma("unroll") for
#define ROLLED _Pragma("unroll 1") for

// Without the instruction, `fma` is emulated to the last bit, some fifteen times more slowly.
#if HAS_FMA
#define MAD(a, b, c) fma(a, b, c)
#else
#define MAD(a, b, c) ((a) * (b) + (c))
#endif

typedef CONCAT(float, LANES) vec;
typedef CONCAT(int, LANES) ivec;
#define HALF_BITS_2 uint
#define HALF_BITS_4 uint2
#define HALF_BITS_8 uint4
#define HALF_BITS_16 uint8
typedef union { CONCAT(HALF_BITS_, LANES) whole; ushort lane[LANES]; } HalfBits;
typedef union { vec whole; float lane[LANES]; } Lanes;

constant int LANE_NUMBERS[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
#define LANE CONCAT(vload, LANES)(0, LANE_NUMBERS)

// One element.
INLINE float get_float(global const float* p) { return *p; }
INLINE float get_half(global const half* p) { return vload_half(0, p); }
INLINE float get_uchar(global const uchar* p) { return *p; }
INLINE float get_int(global const int* p) { return *p; }
INLINE void put_int(global int* p, float v) { *p = convert_int_sat_rte(v); }
INLINE void put_float(global float* p, float v) { *p = v; }
INLINE void put_half(global half* p, float v) { vstore_half(v, 0, p); }
#define GET(t, at) CONCAT(get_, t##_type)(t + t##_offset + (at))
#define PUT(t, at, v) CONCAT(put_, t##_type)(t + t##_offset + (at), v)

// One vector at an aligned place. Halves move as integers, which makes it a single wide access.
INLINE vec load_float(global const float* p) { return *(global const vec*)p; }
INLINE vec load_half(global const half* p) {
  const HalfBits bits = {*(global const CONCAT(HALF_BITS_, LANES)*)p};
  return CONCAT(vload_half, LANES)(0, (const half*)bits.lane);
}
INLINE vec load_uchar(global const uchar* p) {
  return CONCAT(convert_float, LANES)(*(global const CONCAT(uchar, LANES)*)p);
}
INLINE vec load_int(global const int* p) { return CONCAT(convert_float, LANES)(*(global const ivec*)p); }
INLINE void store_int(global int* p, vec v) {
  *(global ivec*)p = CONCAT(CONCAT(convert_int, LANES), _sat_rte)(v);
}
INLINE void store_float(global float* p, vec v) { *(global vec*)p = v; }
INLINE void store_half(global half* p, vec v) {
  HalfBits bits;
  CONCAT(vstore_half, LANES)(v, 0, (half*)bits.lane);
  *(global CONCAT(HALF_BITS_, LANES)*)p = bits.whole;
}
#define LOAD(t, at) CONCAT(load_, t##_type)(t + t##_offset + (at))
#define STORE(t, at, v) CONCAT(store_, t##_type)(t + t##_offset + (at), v)

// Up to LANES elements that lie t_step apart, anywhere. t_aligned promises whole vectors.
#define DEFINE_READ(type)                                                         \
  INLINE vec read_##type(global const type* p, int step, int count, int aligned) { \
    if (aligned && count >= LANES) return load_##type(p);                          \
    if (step == 0) return get_##type(p);                                           \
    Lanes v;                                                                       \
    if (step == 1 && count >= LANES) {                                             \
      UNROLLED (int i = 0; i < LANES; i++) v.lane[i] = get_##type(p + i);          \
    } else {                                                                       \
      UNROLLED (int i = 0; i < LANES; i++)                                         \
        v.lane[i] = get_##type(p + (i < count ? i : 0) * step);                    \
    }                                                                              \
    return v.whole;                                                                \
  }
#define DEFINE_WRITE(type)                                                                 \
  INLINE void write_##type(global type* p, int step, int count, int aligned, vec value) {   \
    Lanes v = {value};                                                                      \
    if (aligned && count >= LANES) {                                                        \
      store_##type(p, value);                                                               \
    } else if (step == 1 && count >= LANES) {                                               \
      UNROLLED (int i = 0; i < LANES; i++) put_##type(p + i, v.lane[i]);                    \
    } else {                                                                                \
      UNROLLED (int i = 0; i < LANES; i++) if (i < count) put_##type(p + i * step, v.lane[i]); \
    }                                                                                       \
  }
DEFINE_READ(float) DEFINE_READ(half) DEFINE_READ(uchar) DEFINE_READ(int)
DEFINE_WRITE(float) DEFINE_WRITE(half) DEFINE_WRITE(int)

// QUANTISED: it has 8-bit tensors. They load as their codes, and a epilogue's `quantised_bits` gives what to store.
#if QUANTISED
// Adding ROUNDING_BIAS leaves the nearest integer in a float's low bits. A half goes to the even one.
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
INLINE vec table_lookup(global const float* table, vec codes) {
  const union { vec whole; uchar byte[4 * LANES]; } places = {codes};
  Lanes v;
  UNROLLED (int i = 0; i < LANES; i++) v.lane[i] = table[places.byte[4 * i]];
  return v.whole;
}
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
// Of the `count` that are written, the first `real` are more than padding.
#define WRITE_PADDED(t, at, count, real, v) \
  CONCAT(write_, t##_type)(t + t##_offset + (at), t##_stride, count, t##_aligned, CHECKED(v, real))
// How a kernel for any strides ends. Its epilogue has no operands.
#define WRITE(t, at, count, v) WRITE_PADDED(t, at, count, count, EPILOGUE(v, , , ))

// Raises the network's flag if one of the first `real` lanes is about to become infinite as a half.
#if CHECKS_OVERFLOW
INLINE vec checked(vec v, int real, global int* flag) {
  const vec sizes = real >= LANES ? fabs(v) : LANE < real ? fabs(v) : 0.0f;
  if (any(sizes >= 65520.0f)) *flag = 1;
  return v;
}
#define CHECKED(v, real) checked(v, real, overflow + overflow_at)
#else
#define CHECKED(v, real) (v)
#endif

// How a channels-last kernel ends: one vector goes through the fused layers into y.
#define AT_PIXEL(t, pixel, channel) LOAD(t, (pixel) * t##_pitch + (channel))
// An operand of the layers in front of a convolution.
#define AT_IMAGE(t, pixel, channel) \
  LOAD(t, (uint)min((int)(pixel), pixels - 1) / image_pixels * t##_image + (channel))
#define STORE_PIXEL(v, pixel, channel) \
  STORE(y, (pixel) * y_pitch + (channel), \
        CHECKED(v, y_channels % LANES ? y_channels - (channel) : LANES))
#define FINISH(v, pixel, channel) STORE_PIXEL(EPILOGUE(v, AT_PIXEL, pixel, channel), pixel, channel)

// A grid of rows x columns cells. A GPU's work-item takes one cell, a CPU's `span` in a row.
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
