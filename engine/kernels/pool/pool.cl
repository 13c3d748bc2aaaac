// Maximum or average over a window, channels last.
// A cell is one vector of one output pixel on a GPU, and a whole pixel of a line on a CPU.
// The average counts the taps from (count_top, count_left) up to (count_bottom, count_right).
// In an 8-bit input, the padding has the value x_zero.

#if CONSTANT_SIZES
#define EACH_LINE(line) EACH_ROW(cell) for (int line = cell / out_width, one = 1; one; one = 0)
#define EACH_PIXEL(out_x, line) const int out_x = cell - line * out_width;
#define EACH_VECTOR(column) EACH_COLUMN(column, cell)
#else
#define EACH_LINE(line) EACH_ROW(line)
#define EACH_PIXEL(out_x, line) EACH_COLUMN(out_x, line)
#define EACH_VECTOR(column) for (int column = 0; column < vectors; column++)
#endif
#define ADD(total) total = MAXIMUM ? at_least(v, total) : total + (v - (float)x_zero)

KERNEL(pool) {
  EACH_LINE(line) {
    const int image = line / out_height, top = (line - image * out_height) * STRIDE_Y - pad_top;
    int tall = 0;
    if (!MAXIMUM)
      for (int i = 0; i < WINDOW_Y; i++)
        tall += INSIDE(top + i * DILATION_Y - count_top, count_bottom - count_top);
    EACH_PIXEL(out_x, line) {
      const int left = out_x * STRIDE_X - pad_left, pixel = line * out_width + out_x;
      // On a CPU, a window that lies wholly inside the input is read without bounds checks.
      const bool inside = !CONSTANT_SIZES && top >= 0 && left >= 0 &&
                          top + (WINDOW_Y - 1) * DILATION_Y < in_height &&
                          left + (WINDOW_X - 1) * DILATION_X < in_width;
      int wide = inside ? WINDOW_X : 0;
      if (!MAXIMUM && !inside)
        for (int j = 0; j < WINDOW_X; j++)
          wide += INSIDE(left + j * DILATION_X - count_left, count_right - count_left);
      EACH_VECTOR(column) {
        vec total = MAXIMUM ? -FLT_MAX : 0.0f;
        if (inside) {
          const long corner = (image * in_height + top) * in_width + left;
          for (long i = 0; i < WINDOW_Y; i++) {
            vec row = MAXIMUM ? -FLT_MAX : 0.0f;
            for (long j = 0; j < WINDOW_X; j++) {
              const vec v = AT_PIXEL(x, corner + i * DILATION_Y * in_width + j * DILATION_X, column * LANES);
              ADD(row);
            }
            total = MAXIMUM ? at_least(row, total) : total + row;
          }
        } else {
          for (int i = 0; i < WINDOW_Y; i++) {
            const int in_y = top + i * DILATION_Y;
            if (!INSIDE(in_y, in_height)) continue;
            for (int j = 0; j < WINDOW_X; j++) {
              const int in_x = left + j * DILATION_X;
              if (!INSIDE(in_x, in_width)) continue;
              const vec v = AT_PIXEL(x, (image * in_height + in_y) * in_width + in_x, column * LANES);
              ADD(total);
            }
          }
        }
        FINISH(MAXIMUM ? total : total / (float)max(tall * wide, 1) + (float)x_zero, pixel, column * LANES);
      }
    }
  }
}
