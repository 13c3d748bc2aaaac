// The last launch of a transposed convolution. Each pixel of x holds STRIDE_Y x STRIDE_X output
// pixels one after another, which this spreads out. A cell is one vector of one output pixel.

KERNEL(spread_phases) {
  EACH_ROW(pixel) {
    const int line = pixel / out_width, image = line / out_height;
    const int down = line - image * out_height + phase_top,
              across = pixel - line * out_width + phase_left;
    const int source = (image * in_height + down / STRIDE_Y) * in_width + across / STRIDE_X;
    const int phase = down % STRIDE_Y * STRIDE_X + across % STRIDE_X;
    EACH_COLUMN(column, pixel) {
      const int channel = column * LANES, group = channel / filters;
      const int offset = (group * STRIDE_Y * STRIDE_X + phase) * filters + channel - group * filters;
      FINISH(AT_PIXEL(x, source, offset) + LOAD(bias, channel), pixel, channel);
    }
  }
}
