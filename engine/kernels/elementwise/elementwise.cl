// Computes y = epilogue(x, operands) for tensors of any strides. With no epilogue it is a copy.
// A cell is one vector along the axis of `length` elements, and the rows cover the other axes.

#define FETCH(t, row, start) READ(t, t##_row(row) + (start) * t##_stride, length - (start))

KERNEL(elementwise) {
  EACH_ROW(row) EACH_COLUMN(column, row) {
    const int start = column * LANES;
    const vec value = EPILOGUE(FETCH(x, row, start), FETCH, row, start);
    WRITE_PADDED(y, y_row(row) + start * y_stride, length - start, real_length - start, value);
  }
}
