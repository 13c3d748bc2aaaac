// The product of two tensors, as in attention: y[b] = x[b] * other[b].
// A cell is ROWS rows of one vector of columns. x has any strides; rows of `other` are aligned.

VECTORISED kernel void matmul(ARGUMENTS) {
  EACH_ROW(row) EACH_COLUMN(column, row) {
    const int matrix = row / bands, top = row % bands * ROWS, start = column * LANES;
    const int x_start = x_matrix(matrix), other_start = other_matrix(matrix) + start;
    vec sums[ROWS];
    UNROLLED (int i = 0; i < ROWS; i++) sums[i] = 0.0f;
    for (int k = 0; k < depth; k++) {
      const vec b = LOAD(other, other_start + k * other_down);
      UNROLLED (int i = 0; i < ROWS; i++) {
        const float a = GET(x, x_start + min(top + i, height - 1) * x_down + k * x_across);
        sums[i] = MAD(a, b, sums[i]);
      }
    }
    UNROLLED (int i = 0; i < ROWS; i++) if (top + i < height)
      WRITE(y, y_matrix(matrix) + (top + i) * y_down + start * y_step, width - start, sums[i]);
  }
}
