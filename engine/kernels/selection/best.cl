// Finds the largest element of each row of x and its index, for any strides. A cell is one row.
// SIGN is -1 to find the smallest. NaN ranks last, and the first of equal elements wins.

#define HIGHER(a, b) ((a) > (b) ? (a) : (b))
#define MAX_2(v) HIGHER((v).x, (v).y)
#define MAX_4(v) MAX_2(HIGHER((v).lo, (v).hi))
#define MAX_8(v) MAX_4(HIGHER((v).lo, (v).hi))
#define MAX_16(v) MAX_8(HIGHER((v).lo, (v).hi))

KERNEL(best) {
  EACH_ROW(row) EACH_COLUMN(column, row) {
    const int start = x_row(row) + column * x_across;
    float key = -INFINITY;
    int index = 0;
#if QUANTISED_INPUT
    // A byte and its index are packed into one integer, so the maximum needs no branch.
    ivec packed = 0;
    for (int first = 0; first < length; first += LANES) {
      const vec v = SIGN * READ(x, start + first * x_stride, x_aligned ? LANES : length - first);
      const ivec own = (CONCAT(convert_int, LANES)(v) + 256) << 20 | (0xFFFFF - first - LANE);
      packed = LANE < length - first && own > packed ? own : packed;
    }
    index = 0xFFFFF - (CONCAT(MAX_, LANES)(packed) & 0xFFFFF);
#else
    for (int i = 0; i < length; i++) {
      const float other = SIGN * GET(x, start + i * x_stride);
      index = other > key ? i : index;
      key = other > key ? other : key;
    }
#endif
    WRITE(y, y_row(row) + column * y_across, 1, (vec)GET(x, start + index * x_stride));
    PUT(indices, indices_row(row) + column * indices_across, index);
  }
}
