// The best element of each row of x and its index, for any strides. A cell is one row.
// SIGN is -1 for the smallest. NaN comes last, and a tie goes to the first. CODES: x has 8 bits.

#define HIGHER(a, b) ((a) > (b) ? (a) : (b))
#define MOST_2(v) HIGHER((v).x, (v).y)
#define MOST_4(v) MOST_2(HIGHER((v).lo, (v).hi))
#define MOST_8(v) MOST_4(HIGHER((v).lo, (v).hi))
#define MOST_16(v) MOST_8(HIGHER((v).lo, (v).hi))

KERNEL(best) {
  EACH_ROW(row) EACH_COLUMN(column, row) {
    const int start = x_row(row) + column * x_across;
    float key = -INFINITY;
    int place = 0;
#if CODES
    // A code and its place make one number, whose maximum is found without a branch.
    ivec packed = 0;
    for (int first = 0; first < length; first += LANES) {
      const vec v = SIGN * READ(x, start + first * x_stride, x_aligned ? LANES : length - first);
      const ivec own = (CONCAT(convert_int, LANES)(v) + 256) << 20 | (0xFFFFF - first - LANE);
      packed = LANE < length - first && own > packed ? own : packed;
    }
    place = 0xFFFFF - (CONCAT(MOST_, LANES)(packed) & 0xFFFFF);
#else
    for (int i = 0; i < length; i++) {
      const float other = SIGN * GET(x, start + i * x_stride);
      place = other > key ? i : place;
      key = other > key ? other : key;
    }
#endif
    WRITE(y, y_row(row) + column * y_across, 1, (vec)GET(x, start + place * x_stride));
    PUT(indices, indices_row(row) + column * indices_across, place);
  }
}
