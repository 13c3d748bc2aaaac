// Pad and gather. Each element of y is either an element of x or the float whose bits are `fill`.
// Its offset in x is sources[row] + sources[rows + index], and NOWHERE in either stands for `fill`.
// With ROWS_UNCHANGED, the axis along which the vectors lie is copied as it is.

#define NOWHERE INT_MIN
#define OFFSET(i) (start + i < length ? sources[rows + start + i] : NOWHERE)
#define GATHER_LANE(unused, i, name) (OFFSET(i) == NOWHERE ? as_float(fill) : GET(x, base + OFFSET(i)))

KERNEL(remap) {
  EACH_ROW(row) EACH_COLUMN(column, row) {
    const int start = column * LANES, base = sources[row];
    vec value = as_float(fill);
    if (base != NOWHERE && ROWS_UNCHANGED) {
      value = READ(x, base + start * x_stride, length - start);
    } else if (base != NOWHERE) {
      value = (vec)(CONCAT(LIST_, LANES)(GATHER_LANE, ));
    }
    WRITE(y, y_row(row) + start * y_stride, length - start, value);
  }
}
