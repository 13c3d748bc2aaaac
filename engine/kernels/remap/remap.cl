// Pad and gather: every element of y is an element of x that tables name, or the float whose bits are `fill`.
// Its place in x is sources[row] + sources[rows + index]; NOWHERE in either means the latter.
// STRAIGHT: the axis of the vectors is copied as it is.

#define NOWHERE INT_MIN

KERNEL(remap) {
  EACH_ROW(row) EACH_COLUMN(column, row) {
    const int start = column * LANES, base = sources[row];
    Lanes value = {(vec)as_float(fill)};
    if (base != NOWHERE && STRAIGHT) {
      value.whole = READ(x, base + start * x_stride, length - start);
    } else if (base != NOWHERE) {
      UNROLLED (int i = 0; i < LANES; i++) {
        const int place = start + i < length ? sources[rows + start + i] : NOWHERE;
        if (place != NOWHERE) value.lane[i] = GET(x, base + place);
      }
    }
    WRITE(y, y_row(row) + start * y_stride, length - start, value.whole);
  }
}
