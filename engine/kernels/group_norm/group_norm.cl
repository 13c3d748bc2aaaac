// The last launch of a group norm, channels last. `factors` comes from group_factors.cl.
// A cell is one vector of one pixel, and an image has `area` pixels.

KERNEL(group_norm) {
  EACH_ROW(pixel) {
    const int means = (uint)pixel / area * 2 * width;
    EACH_COLUMN(column, pixel) {
      const int channel = column * LANES;
      const vec centred = AT_PIXEL(x, pixel, channel) - LOAD(factors, means + channel);
      FINISH(MAD(centred, LOAD(factors, means + width + channel), LOAD(beta, channel)), pixel, channel);
    }
  }
}
