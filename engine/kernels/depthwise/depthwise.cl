// Depthwise convolution, channels last. `weights` is [vector][row][column][lane].
// A cell is PIXELS neighbouring outputs of one vector of channels.
// PIXELS (1..8): more reuses each input and weight more often and costs registers.

#include "linger.cl"
#include "prefetch.cl"

#if BAKED
#define WINDOW_ROWS for
#else
#define WINDOW_ROWS ROLLED
#endif
#define REACH ((PIXELS - 1) * STRIDE_X + (WINDOW_X - 1) * DILATION_X + 1)

#define MULTIPLY_ROW(inside)                                                           \
  UNROLLED (int cell = 0; cell < REACH; cell++) {                                      \
    const vec v = (inside) ? AT_PIXEL(x, first + cell, channel) : 0.0f;                \
    UNROLLED (int j = 0; j < WINDOW_X; j++) {                                          \
      const int shift = cell - j * DILATION_X, p = shift / STRIDE_X;                   \
      if (shift >= 0 && shift % STRIDE_X == 0 && p < PIXELS) sums[p] = MAD(v, taps[j], sums[p]); \
    }                                                                                  \
  }

VECTORISED kernel void depthwise(ARGUMENTS) {
  ARRIVE;
  EACH_ROW(strip) {
    const int line = strip / strips, image = line / out_height;
    const int out_x = (strip - line * strips) * PIXELS;
    const int top = (line - image * out_height) * STRIDE_Y - pad_top;
    const int left = out_x * STRIDE_X - pad_left;
    EACH_COLUMN(column, strip) {
      const int channel = column * LANES;
      vec sums[PIXELS];
      UNROLLED (int p = 0; p < PIXELS; p++) sums[p] = LOAD(bias, channel);
      WINDOW_ROWS (int i = 0; i < WINDOW_Y; i++) {
        const int in_y = top + i * DILATION_Y;
        if (!INSIDE(in_y, in_height)) continue;
        const int first = (image * in_height + in_y) * in_width + left;
        vec taps[WINDOW_X];
        UNROLLED (int j = 0; j < WINDOW_X; j++)
          taps[j] = LOAD(weights, ((column * WINDOW_Y + i) * WINDOW_X + j) * LANES);
        if (!BAKED && left >= 0 && left + REACH <= in_width) MULTIPLY_ROW(true)
        else MULTIPLY_ROW(INSIDE(left + cell, in_width))
#if PREFETCHES
        // The next strip's new input, in the order of memory, a share with each vector.
        if (i >= WINDOW_Y - STRIDE_Y)
          UNROLLED (int at = 0; at < PIXELS * STRIDE_X * LANES; at += 16)
            PREFETCH(x + x_offset + (first + REACH) * x_pitch + channel * PIXELS * STRIDE_X + at);
#endif
      }
#if PREFETCHES
      UNROLLED (int at = 0; at < PIXELS * LANES; at += 16)
        PREFETCH(y + y_offset + (line * out_width + out_x + PIXELS) * y_pitch + channel * PIXELS + at);
#endif
      UNROLLED (int p = 0; p < PIXELS; p++)
        if (out_x + p < out_width) FINISH(sums[p], line * out_width + out_x + p, channel);
    }
  }
  LINGER;
}
