// Local response normalisation, for any strides. A row is a pixel, a cell one vector of channels.

KERNEL(lrn) {
  EACH_ROW(row) EACH_COLUMN(column, row) {
    const int start = column * LANES, pixel = x_row(row);
    float energy[LANES];
    UNROLLED (int i = 0; i < LANES; i++) {
      energy[i] = 0.0f;
      const int last = min(start + i + SIZE / 2, channels - 1);
      for (int near = max(start + i - (SIZE - 1) / 2, 0); near <= last; near++) {
        const float v = GET(x, pixel + near * x_stride);
        energy[i] += v * v;
      }
    }
    const vec v = READ(x, pixel + start * x_stride, channels - start);
    const vec norm = pow(BIAS + ALPHA / SIZE * VECTOR_OF(energy), (vec)BETA);
    WRITE(y, y_row(row) + start * y_stride, channels - start, v / norm);
  }
}
