// Depthwise convolution, channels last. `weights` is [vector][row][column][lane].
// A cell is PIXELS neighbouring outputs of one vector of channels.
// PIXELS (1..8): more reuses each input and weight more often and costs registers.

#include "linger.cl"

#define REACH ((PIXELS - 1) * STRIDE_X + (WINDOW_X - 1) * DILATION_X + 1)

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
      for (int i = 0; i < WINDOW_Y; i++) {
        const int in_y = top + i * DILATION_Y;
        if (!INSIDE(in_y, in_height)) continue;
        const int first = (image * in_height + in_y) * in_width + left;
        vec taps[WINDOW_X];
        UNROLLED (int j = 0; j < WINDOW_X; j++)
          taps[j] = LOAD(weights, ((column * WINDOW_Y + i) * WINDOW_X + j) * LANES);
        UNROLLED (int cell = 0; cell < REACH; cell++) {
          const vec v = INSIDE(left + cell, in_width) ? AT_PIXEL(x, first + cell, channel) : 0.0f;
          UNROLLED (int j = 0; j < WINDOW_X; j++) {
            const int shift = cell - j * DILATION_X, p = shift / STRIDE_X;
            if (shift >= 0 && shift % STRIDE_X == 0 && p < PIXELS)
              sums[p] = MAD(v, taps[j], sums[p]);
          }
        }
      }
      UNROLLED (int p = 0; p < PIXELS; p++)
        if (out_x + p < out_width) FINISH(sums[p], line * out_width + out_x + p, channel);
    }
  }
  LINGER;
}
