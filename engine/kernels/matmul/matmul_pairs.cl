// The int8 product of matmul.cl for CPUs, which multiplies two terms of each sum at a time.
// ROWS rows of x, each of at most 2 x PAIRS values, are first copied to a private array as shorts.

#include "dots.cl"

#define RIGHT(k) \
  CONCAT(convert_int, LANES)(*(global const CONCAT(uchar, LANES)*)(right + (long)(k) * other_down))

KERNEL(matmul_pairs) {
  int left[PAIRS][ROWS];
  EACH_ROW(row) {
    const int matrix = row / bands, top = row % bands * ROWS;
    for (int i = 0; i < ROWS; i++) {
      global const x_type* line = x + x_offset + x_matrix(matrix) + min(top + i, height - 1) * x_down;
      for (long k = 0; k < depth; k += 2) {
        const int second = k + 1 < depth ? line[(k + 1) * x_across] - x_zero : 0;
        left[k / 2][i] = ((line[k * x_across] - x_zero) & 0xFFFF) | second << 16;
      }
    }
    EACH_COLUMN(column, row) {
      const int start = column * LANES;
      global const uchar* right = other + other_offset + other_matrix(matrix) + start;
      ivec sums[ROWS];
      UNROLLED (int i = 0; i < ROWS; i++) sums[i] = 0;
      ROLLED (int k = 0; k < depth; k += 2) {
        const ivec two_rows = RIGHT(k) | RIGHT(min(k + 1, depth - 1)) << 16;
        const ivec pair = __builtin_astype(AS_PAIRS(two_rows) - (short)other_zero, ivec);
        UNROLLED (int i = 0; i < ROWS; i++) ADD_PAIRS(sums[i], (ivec)left[k / 2][i], pair);
      }
      UNROLLED (int i = 0; i < ROWS; i++) if (top + i < height)
        WRITE(y, y_matrix(matrix) + (top + i) * y_down + start * y_stride, width - start,
              CONCAT(convert_float, LANES)(sums[i]) * as_float(scale_bits));
    }
  }
}
