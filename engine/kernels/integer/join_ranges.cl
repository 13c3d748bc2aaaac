// From the `parts` that find_ranges.cl left for a range, to its scale and zero point, as ONNX's
// DynamicQuantizeLinear has them. A cell is one range.

KERNEL(join_ranges) {
  EACH_ROW(range) EACH_COLUMN(column, range) {
    float2 ends = 0.0f;
    for (int part = 0; part < parts; part++) ends = fmax(ends, vload2(range * parts + part, x));
    const float scale = ends.x + ends.y > 0.0f ? (ends.x + ends.y) / 255.0f : 1.0f;
    vstore2((float2)(scale, rint(ends.x / scale)), range, y);
  }
}
