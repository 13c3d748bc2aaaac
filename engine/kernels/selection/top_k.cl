// The `wanted` best of each row of x, in order, and their indices, for any strides.
// A cell is one element. It counts those that beat it, which is its place, and stops counting once
// it is out of the running: most do so early. SIGN is -1 for the smallest. NaN comes last.

INLINE vec key_of(vec v) { return isnan(v) ? -INFINITY : SIGN * v; }

KERNEL(top_k) {
  EACH_ROW(row) EACH_COLUMN(own, row) {
    const float value = GET(x, x_row(row) + own * x_stride);
    const vec key = key_of(value);
    int place = 0;
    for (int first = 0; first < columns && place < wanted; first += 8 * LANES) {
      vec better = 0.0f;
      for (int start = first; start < min(first + 8 * LANES, columns); start += LANES) {
        const vec other = key_of(READ(x, x_row(row) + start * x_stride, columns - start));
        const ivec beats = (other > key) | ((other == key) & (LANE < own - start));
        better += beats & (LANE < columns - start) ? (vec)1.0f : (vec)0.0f;
      }
      place += (int)lane_sum(better);
    }
    if (place < wanted) {
      WRITE(y, y_row(row) + place * y_stride, 1, (vec)value);
      PUT(indices, indices_row(row) + place * indices_stride, own);
    }
  }
}
