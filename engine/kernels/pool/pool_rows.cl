// Maximum or average over a window for CPUs, channels last. A cell is one output pixel.
// It has the sizes of pool.cl. A window that lies wholly inside the input needs no bounds checks.

#if WINDOW_Y * WINDOW_X <= 25
#define EACH_ROW_OF_WINDOW UNROLLED
#else
#define EACH_ROW_OF_WINDOW ROLLED
#endif
#define ADD(total, v) total = MAXIMUM ? at_least(v, total) : total + ((v) - (float)x_zero)

KERNEL(pool_rows) {
  EACH_ROW(line) {
    const int image = line / out_height, top = (line - image * out_height) * STRIDE_Y - pad_top;
    const bool rows_inside = top >= 0 && top + (WINDOW_Y - 1) * DILATION_Y < in_height;
    const long down = (long)DILATION_Y * in_width * x_pitch, across = DILATION_X * x_pitch;
    int tall = 0;
    if (!MAXIMUM)
      for (int i = 0; i < WINDOW_Y; i++)
        tall += INSIDE(top + i * DILATION_Y - count_top, count_bottom - count_top);
    EACH_COLUMN(out_x, line) {
      const int left = out_x * STRIDE_X - pad_left, pixel = line * out_width + out_x;
      const bool inside = rows_inside && left >= 0 && left + (WINDOW_X - 1) * DILATION_X < in_width;
      int wide = inside ? WINDOW_X : 0;
      if (!MAXIMUM && !inside)
        for (int j = 0; j < WINDOW_X; j++)
          wide += INSIDE(left + j * DILATION_X - count_left, count_right - count_left);
      global const x_type* corner =
          x + x_offset + ((long)(image * in_height + top) * in_width + left) * x_pitch;
      for (int channel = 0; channel < channels; channel += LANES, corner += LANES) {
        vec total = MAXIMUM ? -FLT_MAX : 0.0f;
        if (inside) {
          EACH_ROW_OF_WINDOW (int i = 0; i < WINDOW_Y; i++) {
            vec part = MAXIMUM ? -FLT_MAX : 0.0f;
            _Pragma("unroll 16") for (int j = 0; j < WINDOW_X; j++) {
              const vec v = CONCAT(load_, x_type)(corner + i * down + j * across);
              ADD(part, v);
            }
            total = MAXIMUM ? at_least(part, total) : total + part;
          }
        } else {
          ROLLED (int i = 0; i < WINDOW_Y; i++) if (INSIDE(top + i * DILATION_Y, in_height))
            ROLLED (int j = 0; j < WINDOW_X; j++) if (INSIDE(left + j * DILATION_X, in_width)) {
              const vec v = CONCAT(load_, x_type)(corner + i * down + j * across);
              ADD(total, v);
            }
        }
        FINISH(MAXIMUM ? total : total / (float)max(tall * wide, 1) + (float)x_zero, pixel, channel);
      }
    }
  }
}
