// Local response normalisation, for any strides. A row is a pixel, a cell one vector of channels.

KERNEL(lrn) {
  EACH_ROW(row) EACH_COLUMN(column, row) {
    const int start = column * LANES, pixel = x_row(row);
    Lanes energy = {(vec)0.0f};
    UNROLLED (int i = 0; i < LANES; i++) {
      const int last = min(start + i + SIZE / 2, channels - 1);
      for (int near = max(start + i - (SIZE - 1) / 2, 0); near <= last; near++) {
        const float v = GET(x, pixel + near * x_stride);
        energy.lane[i] += v * v;
      }
    }
    const vec v = READ(x, pixel + start * x_stride, channels - start);
    const vec norm = pow(BIAS + ALPHA / SIZE * energy.whole, (vec)BETA);
    WRITE(y, y_row(row) + start * y_stride, channels - start, v / norm);
  }
}
