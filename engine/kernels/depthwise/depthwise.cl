// Depthwise convolution, channels last. `weights` is [vector][row][column][lane].
// A cell is PIXELS neighbouring outputs of one vector of channels.
// More PIXELS (1..8) reuse each input and weight more often, and cost registers.
// With INTEGERS, x and the weights are bytes, the sums are int32, and the padding has the value ZERO.
// If x_image_type is defined, x is an image, and LANES is 4.
// With GROUP_WIDTH, a power of two, that many neighbouring channels form a group, and `weights` is
// [vector][row][k][column][lane]. There each lane has the weight for the input in lane ^ k.
// With DOUBLES_CHANNELS, each channel of x has two neighbouring filters.

#include "spin_wait.cl"
#include "prefetch.cl"
#include "requantise.cl"

#if INTEGERS
#define NUMBERS ivec
#define WIDE(type, t, at) CONCAT(convert_int, LANES)(*(global const CONCAT(type, LANES)*)(t + (at)))
#ifdef zeros_type
#define ZERO (INTEGERS_AT(zeros, channel) & 255)
#else
#define ZERO (ivec)(zero & 255)
#endif
#if OFFSETS
#define OFFSET INTEGERS_AT(offsets, channel)
#else
#define OFFSET 0
#endif
#define START INTEGERS_AT(starts, channel)
#define INPUT(at) WIDE(uchar, row, at)
#define RESULT DEQUANTISE
// The compiler must see that both factors are short, or it multiplies all 32 bits.
#define TAP(at) (WIDE(char, weights, at) + OFFSET) << 16 >> 16
#define ADD_PRODUCT(sum, v, tap) sum = CONSTANT_SIZES ? mad24(v, tap, sum) : sum + v * tap
#else
#define NUMBERS vec
#define ZERO (vec)0.0f
#define START LOAD(bias, channel)
#ifdef x_image_type
#define INPUT(at) TEXEL(x, first * x_pitch + channel + (at))
#elif DOUBLES_CHANNELS
typedef float HalfOfVector __attribute__((ext_vector_type(LANES / 2)));
#define HALF_OF_LANE(unused, i, name) i / 2
INLINE vec doubled(HalfOfVector v) {
  return __builtin_shufflevector(v, v, CONCAT(LIST_, LANES)(HALF_OF_LANE, ));
}
#define INPUT(at) doubled(*(global const HalfOfVector*)(row - channel / 2 + (at)))
#else
#define INPUT(at) CONCAT(load_, x_type)(row + (at))
#endif
#define TAP(at) LOAD(weights, at)
#define ADD_PRODUCT(sum, v, tap) sum = MAD(v, tap, sum)
#define RESULT(sum, pixel, channel) sum
#endif

#if CONSTANT_SIZES
#if FEW_REGISTERS
#define WINDOW_ROWS ROLLED
#elif LANES > 2
#define WINDOW_ROWS for
#else
#define WINDOW_ROWS UNROLLED
#endif
#define INDEX int
#else
#define WINDOW_ROWS ROLLED
#define INDEX long
#endif
#define REACH ((PIXELS - 1) * STRIDE_X + (WINDOW_X - 1) * DILATION_X + 1)

#ifdef GROUP_WIDTH
#define EXCHANGED_LANE(k, i, name) (i ^ k) % LANES
#define EXCHANGED(v, k) __builtin_shufflevector(v, v, CONCAT(LIST_, LANES)(EXCHANGED_LANE, k))
INLINE vec exchanged(vec v, int k) {
  v = k & 1 ? EXCHANGED(v, 1) : v;
  v = k & 2 ? EXCHANGED(v, 2) : v;
  return k & 4 ? EXCHANGED(v, 4) : v;
}
#else
#define GROUP_WIDTH 1
#define exchanged(v, k) (v)
#endif

#define MULTIPLY_ROW(inside)                                                           \
  UNROLLED (int cell = 0; cell < REACH; cell++) {                                      \
    const NUMBERS v = (inside) ? exchanged(INPUT(cell * (INDEX)x_pitch), k) : ZERO;    \
    UNROLLED (int j = 0; j < WINDOW_X; j++) {                                          \
      const int shift = cell - j * DILATION_X, p = shift / STRIDE_X;                   \
      if (shift >= 0 && shift % STRIDE_X == 0 && p < PIXELS) ADD_PRODUCT(sums[p], v, taps[j]); \
    }                                                                                  \
  }

KERNEL(depthwise) {
  SPIN_WAIT_BEGIN;
  EACH_ROW(strip) {
    const int line = strip / strips, image = line / out_height;
    const int out_x = (strip - line * strips) * PIXELS;
    const int top = (line - image * out_height) * STRIDE_Y - pad_top;
    const int left = out_x * STRIDE_X - pad_left;
    EACH_COLUMN(column, strip) {
      const int channel = column * LANES;
      NUMBERS sums[PIXELS];
      UNROLLED (int p = 0; p < PIXELS; p++) sums[p] = START;
      WINDOW_ROWS (int i = 0; i < WINDOW_Y; i++) {
        const int in_y = top + i * DILATION_Y;
        // Without this branch, the loads of all rows can be in flight, if registers allow.
        if (!INTEGERS && LANES > 2 && !INSIDE(in_y, in_height)) continue;
        const int first = (image * in_height + in_y) * in_width + left;
#ifndef x_image_type
        global const x_type* row = x + x_offset + first * (INDEX)x_pitch + channel;
#endif
        const int width = INSIDE(in_y, in_height) ? in_width : 0;
        UNROLLED (int k = 0; k < GROUP_WIDTH; k++) {
          NUMBERS taps[WINDOW_X];
          UNROLLED (int j = 0; j < WINDOW_X; j++)
            taps[j] = TAP(((((INDEX)column * WINDOW_Y + i) * GROUP_WIDTH + k) * WINDOW_X + j) * LANES);
          if (!CONSTANT_SIZES && left >= 0 && left + REACH <= width) MULTIPLY_ROW(true)
          else MULTIPLY_ROW(INSIDE(left + cell, width))
        }
#if PREFETCHES
        // Each vector prefetches a part of the next strip's new input, in the order of memory.
        if (i >= WINDOW_Y - STRIDE_Y)
          UNROLLED (int at = 0; at < PIXELS * STRIDE_X * LANES; at += 16 << 2 * INTEGERS)
            PREFETCH(x + x_offset + (first + REACH) * x_pitch + channel * PIXELS * STRIDE_X + at);
#endif
      }
#if PREFETCHES
      UNROLLED (int at = 0; at < PIXELS * LANES; at += 16 << 2 * INTEGERS)
        PREFETCH(y + y_offset + (line * out_width + out_x + PIXELS) * y_pitch + channel * PIXELS + at);
#endif
#define STORE_VECTOR(p, unused)                                \
  if (out_x + p < out_width) {                                 \
    const INDEX pixel = (INDEX)(line * out_width + out_x) + p; \
    FINISH(RESULT(sums[p], pixel, channel), pixel, channel);   \
  }
      EACH_OF(PIXELS, 1, STORE_VECTOR)
    }
  }
  SPIN_WAIT_END;
}
