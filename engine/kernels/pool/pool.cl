// Maximum or average over a window for GPUs, channels last. A cell is one vector of one output pixel.
// The average counts the taps from (count_top, count_left) up to (count_bottom, count_right).
// In an 8-bit input, the padding has the value x_zero.

KERNEL(pool) {
  EACH_ROW(pixel) {
    const int line = pixel / out_width, image = line / out_height;
    const int top = (line - image * out_height) * STRIDE_Y - pad_top;
    const int left = (pixel - line * out_width) * STRIDE_X - pad_left;
    int tall = 0, wide = 0;
    if (!MAXIMUM) {
      for (int i = 0; i < WINDOW_Y; i++)
        tall += INSIDE(top + i * DILATION_Y - count_top, count_bottom - count_top);
      for (int j = 0; j < WINDOW_X; j++)
        wide += INSIDE(left + j * DILATION_X - count_left, count_right - count_left);
    }
    EACH_COLUMN(column, pixel) {
      vec total = MAXIMUM ? -FLT_MAX : 0.0f;
      for (int i = 0; i < WINDOW_Y; i++) {
        const int in_y = top + i * DILATION_Y;
        if (!INSIDE(in_y, in_height)) continue;
        for (int j = 0; j < WINDOW_X; j++) {
          const int in_x = left + j * DILATION_X;
          if (!INSIDE(in_x, in_width)) continue;
          const vec v = AT_PIXEL(x, (image * in_height + in_y) * in_width + in_x, column * LANES);
          total = MAXIMUM ? at_least(v, total) : total + (v - (float)x_zero);
        }
      }
      FINISH(MAXIMUM ? total : total / (float)max(tall * wide, 1) + (float)x_zero, pixel, column * LANES);
    }
  }
}
