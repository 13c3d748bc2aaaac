// Finds the `wanted` largest elements of each row of x, in order, and their indices, for any strides.
// A cell is one element. Its rank is the number of elements that beat it, and it stops counting as
// soon as that reaches `wanted`. SIGN is -1 to find the smallest. NaN ranks last.

INLINE vec key_of(vec v) { return isnan(v) ? -INFINITY : SIGN * v; }

KERNEL(top_k) {
  EACH_ROW(row) EACH_COLUMN(own, row) {
    const float value = GET(x, x_row(row) + own * x_stride);
    const vec key = key_of(value);
    int rank = 0;
    for (int first = 0; first < columns && rank < wanted; first += 8 * LANES) {
      vec better = 0.0f;
      for (int start = first; start < min(first + 8 * LANES, columns); start += LANES) {
        const vec other = key_of(READ(x, x_row(row) + start * x_stride, columns - start));
        const ivec beats = (other > key) | ((other == key) & (LANE < own - start));
        better += beats & (LANE < columns - start) ? (vec)1.0f : (vec)0.0f;
      }
      rank += (int)lane_sum(better);
    }
    if (rank < wanted) {
      WRITE(y, y_row(row) + rank * y_stride, 1, (vec)value);
      PUT(indices, indices_row(row) + rank * indices_stride, own);
    }
  }
}
