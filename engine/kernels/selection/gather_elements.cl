// Each element of y is the one of `choices` elements of x, `x_choice` apart, that its index names.
// A cell is one vector along the axis of `length` elements. No index reads outside x.

KERNEL(gather_elements) {
  EACH_ROW(row) EACH_COLUMN(column, row) {
    const int start = column * LANES;
    const vec loaded = READ(indices, indices_row(row) + start * indices_stride, length - start);
    const float given[LANES] = LANES_OF(loaded);
    float lanes[LANES];
    UNROLLED (int i = 0; i < LANES; i++) {
      const int index = clamp(convert_int_sat(given[i]), -choices, choices - 1);
      const int offset = x_row(row) + min(start + i, length - 1) * x_stride;
      lanes[i] = GET(x, offset + (index < 0 ? index + choices : index) * x_choice);
    }
    WRITE(y, y_row(row) + start * y_stride, length - start, VECTOR_OF(lanes));
  }
}
