// Combines the `parts` that find_ranges.cl wrote for a range into a scale and a zero point, as ONNX's
// DynamicQuantizeLinear defines them. A cell is one range.

KERNEL(join_ranges) {
  EACH_ROW(range) EACH_COLUMN(column, range) {
    float2 extremes = 0.0f;
    for (int part = 0; part < parts; part++) extremes = fmax(extremes, vload2(range * parts + part, x));
    const float scale = extremes.x + extremes.y > 0.0f ? (extremes.x + extremes.y) / 255.0f : 1.0f;
    vstore2((float2)(scale, rint(extremes.x / scale)), range, y);
  }
}
