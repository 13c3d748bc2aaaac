// Copies `count` values of a picture's row, from column `left` on, with zeros outside `width`.
// A first layer's register tiles then find their input at fixed offsets.
INLINE void stage_row(vec* to, global const x_type* row, int across,
                      int left, int count, int width) {
  for (int i = 0; i < count; i += LANES) {
    Lanes v;
    if (across == 1 && left + i >= 0 && left + i + LANES <= width) {
      v.whole = JOIN(read_, x_type)(row + left + i, 1, LANES, 0);
    } else {
      UNROLLED (int j = 0; j < LANES; j++)
        v.lane[j] =
            INSIDE(left + i + j, width) ? JOIN(get_, x_type)(row + (left + i + j) * across) : 0.0f;
    }
    to[i / LANES] = v.whole;
  }
}
