// Resizing with two taps along each axis for CPUs, channels last. The tables are as for resize.cl.
// A cell is one vector of RUN neighbouring output pixels. It keeps the two input columns that it
// last interpolated vertically, which the next pixels of an enlarged image need too.

#define INPUT_COLUMN(index)                                              \
  MAD(lower_weight, AT_PIXEL(x, lower + (index), channel),               \
      upper_weight * AT_PIXEL(x, upper + (index), channel))

KERNEL(bilinear) {
  EACH_ROW(run) {
    const int line = run / runs, first = (run - line * runs) * RUN;
    const int image = line / out_height, down = (line - image * out_height) * 2;
    const int upper = (image * in_height + row_taps[down]) * in_width;
    const int lower = (image * in_height + row_taps[down + 1]) * in_width;
    const vec upper_weight = row_weights[down], lower_weight = row_weights[down + 1];
    EACH_COLUMN(column, run) {
      const int channel = column * LANES;
      int left_index = -1, right_index = -1;
      vec left = 0.0f, right = 0.0f;
      for (int out_x = first; out_x < min(first + RUN, out_width); out_x++) {
        const int2 taps = vload2(out_x, column_taps);
        if (taps.x != left_index) left = taps.x == right_index ? right : INPUT_COLUMN(taps.x);
        if (taps.y != right_index) right = INPUT_COLUMN(taps.y);
        left_index = taps.x, right_index = taps.y;
        const vec total = MAD((vec)column_weights[2 * out_x + 1], right, column_weights[2 * out_x] * left);
        FINISH(total, line * out_width + out_x, channel);
      }
    }
  }
}
