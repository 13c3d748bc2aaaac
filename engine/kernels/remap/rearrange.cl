// Row r of y is row sources[r] of x, or zeros if that is negative. A cell is one vector of a row.

KERNEL(rearrange) {
  EACH_ROW(row) {
    const int source = sources[row];
    EACH_COLUMN(column, row)
      FINISH(source < 0 ? (vec)0.0f : AT_PIXEL(x, source, column * LANES), row, column * LANES);
  }
}
