// Resizing from channels last into an output of any strides, such as the host's own planes.
// A cell is one vector of neighbours in a row of one plane. The tables are as for resize.cl, but
// those of the columns are [tap][column], in whole vectors.

KERNEL(resize_planar) {
  EACH_ROW(line) {
    const int plane = line / out_height, out_y = line - plane * out_height;
    const int image = plane / channels, channel = plane - image * channels;
    EACH_COLUMN(column, line) {
      const int start = column * LANES;
      vec total = 0.0f;
      for (int i = 0; i < TAPS_Y; i++) {
        const int first = (image * in_height + row_taps[out_y * TAPS_Y + i]) * in_width;
        for (int j = 0; j < TAPS_X; j++) {
          const int at = j * columns * LANES + start;
          float lanes[LANES];
          UNROLLED (int lane = 0; lane < LANES; lane++)
            lanes[lane] = GET(x, (first + column_taps[at + lane]) * x_pitch + channel);
          const vec weight = row_weights[out_y * TAPS_Y + i] * LOAD(column_weights, at);
          total = TAPS_Y * TAPS_X == 1 ? VECTOR_OF(lanes) : MAD(weight, VECTOR_OF(lanes), total);
        }
      }
      const int offset = image * y_image + channel * y_plane + out_y * y_down + start * y_stride;
      WRITE(y, offset, out_width - start, total);
    }
  }
}
