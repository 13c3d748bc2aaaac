// Computes y = epilogue(x, operands) for tensors of any strides. With no epilogue it is a copy.
// Vectors lie along the axis of `length` elements, and the rows cover the other axes.
// On a GPU, a cell is one vector. On a CPU, it is `run_length` elements of one row, and a work-item
// takes the same run of neighbouring rows, so that a transposing copy uses all of each cache line.

#if CONSTANT_SIZES
#define EACH_VECTOR(row, start) \
  EACH_ROW(row) EACH_COLUMN(column, row) for (int start = column * LANES, one = 1; one; one = 0)
#define READABLE(t, start) (length - (start))
#else
#define EACH_VECTOR(row, start)       \
  EACH_ROW(run) EACH_COLUMN(row, run) \
    for (int start = run * run_length; start < min((run + 1) * run_length, length); start += LANES)
// An aligned row ends in padding lanes, which cost less to load than to leave out.
#define READABLE(t, start) (t##_aligned ? LANES : length - (start))
#endif
#define FETCH(t, row, start) READ(t, t##_row(row) + (start) * t##_stride, READABLE(t, start))

KERNEL(elementwise) {
  EACH_VECTOR(row, start) {
    const vec value = EPILOGUE(FETCH(x, row, start), FETCH, row, start);
    WRITE_PADDED(y, y_row(row) + start * y_stride, length - start, real_length - start, value);
  }
}
