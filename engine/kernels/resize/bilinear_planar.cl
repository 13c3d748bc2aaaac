// Resizing with two taps along each axis for CPUs, with the layouts and tables of resize_planar.cl.
// A cell is one vector of neighbours in each of RUN rows of a plane. It keeps the two input rows that
// it last interpolated horizontally, because their elements must be gathered one by one.

#define GATHER_LANE(at, i, name) GET(x, source + column_taps[(at) + i] * x_pitch)
#define GATHER(at) ((vec)(CONCAT(LIST_, LANES)(GATHER_LANE, at)) * LOAD(column_weights, at))
#define READ_ROW(row, index)                                               \
  {                                                                        \
    const int source = (image * in_height + (index)) * in_width * x_pitch + channel; \
    row = GATHER(start) + GATHER(columns * LANES + start);                 \
  }

KERNEL(bilinear_planar) {
  EACH_ROW(run) {
    const int plane = run / runs, first = (run - plane * runs) * RUN;
    const int image = plane / channels, channel = plane - image * channels;
    EACH_COLUMN(column, run) {
      const int start = column * LANES;
      int upper_index = -1, lower_index = -1;
      vec upper = 0.0f, lower = 0.0f;
      for (int out_y = first; out_y < min(first + RUN, out_height); out_y++) {
        const int2 taps = vload2(out_y, row_taps);
        if (taps.x != upper_index && taps.x == lower_index) upper = lower;
        else if (taps.x != upper_index) READ_ROW(upper, taps.x)
        if (taps.y != lower_index) READ_ROW(lower, taps.y)
        upper_index = taps.x, lower_index = taps.y;
        const vec total = MAD((vec)row_weights[2 * out_y + 1], lower, row_weights[2 * out_y] * upper);
        const int offset = image * y_image + channel * y_plane + out_y * y_down + start * y_stride;
        WRITE(y, offset, out_width - start, total);
      }
    }
  }
}
