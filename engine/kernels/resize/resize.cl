// Resizing, channels last. A cell is one vector of one output pixel.
// Tables give each output row TAPS_Y input rows with their weights, and each column TAPS_X.

KERNEL(resize) {
  EACH_ROW(pixel) {
    const int line = pixel / out_width, image = line / out_height;
    const int down = (line - image * out_height) * TAPS_Y;
    const int across = (pixel - line * out_width) * TAPS_X;
    EACH_COLUMN(column, pixel) {
      vec total = 0.0f;
      for (int i = 0; i < TAPS_Y; i++) {
        const int first = (image * in_height + row_taps[down + i]) * in_width;
        for (int j = 0; j < TAPS_X; j++) {
          const vec v = AT_PIXEL(x, first + column_taps[across + j], column * LANES);
          const float weight = row_weights[down + i] * column_weights[across + j];
          total = TAPS_Y * TAPS_X == 1 ? v : MAD(weight, v, total);
        }
      }
      FINISH(total, pixel, column * LANES);
    }
  }
}
