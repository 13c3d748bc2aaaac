// The matrix product of two computed tensors: y[b] = x[b] * other[b].
// A cell is ROWS rows of one vector of columns. x has any strides, and `other` has aligned rows.
// With INTEGERS, both are bytes with the zero points x_zero and other_zero, and the sums are int32.
// They are then multiplied by the float whose bits are `scale_bits`.

#if INTEGERS
#define NUMBERS ivec
#define LEFT(at) (x[x_offset + (at)] - x_zero)
#define RIGHT(at) \
  CONCAT(convert_int, LANES)(*(global const CONCAT(uchar, LANES)*)(other + other_offset + (at))) - other_zero
#define ADD_PRODUCT(sum, a, b) sum = mad24((ivec)(a), b, sum)
#define RESULT(sum) CONCAT(convert_float, LANES)(sum) * as_float(scale_bits)
#else
#define NUMBERS vec
#define LEFT(at) GET(x, at)
#define RIGHT(at) LOAD(other, at)
#define ADD_PRODUCT(sum, a, b) sum = MAD(a, b, sum)
#define RESULT(sum) sum
#endif

KERNEL(matmul) {
  EACH_ROW(row) EACH_COLUMN(column, row) {
    const int matrix = row / bands, top = row % bands * ROWS, start = column * LANES;
    const int x_start = x_matrix(matrix), other_start = other_matrix(matrix) + start;
    NUMBERS sums[ROWS];
    UNROLLED (int i = 0; i < ROWS; i++) sums[i] = 0;
    for (int k = 0; k < depth; k++) {
      const NUMBERS b = RIGHT(other_start + k * other_down);
      UNROLLED (int i = 0; i < ROWS; i++)
        ADD_PRODUCT(sums[i], LEFT(x_start + min(top + i, height - 1) * x_down + k * x_across), b);
    }
#define STORE_ROW(i, unused) \
  if (top + i < height)      \
    WRITE(y, y_matrix(matrix) + (top + i) * y_down + start * y_stride, width - start, RESULT(sums[i]));
    EACH_OF(ROWS, 1, STORE_ROW)
  }
}
