// Finds the lowest and highest values of a channels-last tensor, for quantising it at run time.
// Each of `rows` ranges covers `range_pixels` pixels, includes zero, and is searched in `columns`
// parts. On a CPU a part is a run of pixels, and on a GPU it is every `columns`-th pixel.

KERNEL(find_ranges) {
  EACH_ROW(range) EACH_COLUMN(part, range) {
    vec low = 0.0f, high = 0.0f;
    const int length = (range_pixels + columns - 1) / columns;
    const int end = CONSTANT_SIZES ? range_pixels : min((part + 1) * length, range_pixels);
    for (int pixel = CONSTANT_SIZES ? part : part * length; pixel < end; pixel += CONSTANT_SIZES ? columns : 1)
      for (int channel = 0; channel < channels; channel += LANES) {
        vec v = AT_PIXEL(x, range * range_pixels + pixel, channel);
        if (channel + LANES > channels) v = LANE < channels - channel ? v : 0.0f;
        low = v < low ? v : low;
        high = v > high ? v : high;
      }
    const float lows[LANES] = LANES_OF(low), highs[LANES] = LANES_OF(high);
    float2 extremes = 0.0f;
    UNROLLED (int i = 0; i < LANES; i++) extremes = fmax(extremes, (float2)(-lows[i], highs[i]));
    vstore2(extremes, range * columns + part, y);
  }
}
