// Copies `count` values of an image's row, from column `left` on, with zeros outside `width`.
// A first layer's register tiles then find their input at fixed offsets.
INLINE void stage_row(vec* to, global const x_type* row, int across,
                      int left, int count, int width) {
  float* cells = (float*)to;
  const int end = min(width - left, count);
  int i = max(-left, 0);
  ROLLED (int v = 0; v * LANES < count; v++) to[v] = 0.0f;
  if (across == 1)
    ROLLED (; i + LANES <= end; i += LANES)
      CONCAT(vstore, LANES)(CONCAT(read_, x_type)(row + left + i, 1, LANES, 0), 0, cells + i);
  for (; i < end; i++) cells[i] = CONCAT(get_, x_type)(row + (left + i) * across);
}
