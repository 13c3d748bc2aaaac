// Pad and gather. Each element of y is either an element of x or the float whose bits are `fill`.
// Its offset in x is sources[row] + sources[rows + index], and NOWHERE in either stands for `fill`.
// With ROWS_UNCHANGED, the axis along which the vectors lie is copied as it is.

#define NOWHERE INT_MIN

KERNEL(remap) {
  EACH_ROW(row) EACH_COLUMN(column, row) {
    const int start = column * LANES, base = sources[row];
    vec value = as_float(fill);
    if (base != NOWHERE && ROWS_UNCHANGED) {
      value = READ(x, base + start * x_stride, length - start);
    } else if (base != NOWHERE) {
      float lanes[LANES];
      UNROLLED (int i = 0; i < LANES; i++) {
        const int offset = start + i < length ? sources[rows + start + i] : NOWHERE;
        lanes[i] = offset == NOWHERE ? as_float(fill) : GET(x, base + offset);
      }
      value = VECTOR_OF(lanes);
    }
    WRITE(y, y_row(row) + start * y_stride, length - start, value);
  }
}
