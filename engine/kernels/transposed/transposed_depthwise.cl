// A depthwise transposed convolution without dilation, channels last. `weights` is [tap][channel].
// A cell is one vector of one output pixel, which only every STRIDE-th tap reaches.

KERNEL(transposed_depthwise) {
  EACH_ROW(pixel) {
    const int line = pixel / out_width, image = line / out_height;
    const uint down = line - image * out_height + pad_top, across = pixel - line * out_width + pad_left;
    EACH_COLUMN(column, pixel) {
      const int channel = column * LANES;
      vec sum = LOAD(bias, channel);
      for (int i = 0; i < (WINDOW_Y + STRIDE_Y - 1) / STRIDE_Y; i++) {
        const int in_y = down / STRIDE_Y - i, tap_y = down % STRIDE_Y + i * STRIDE_Y;
        if (tap_y >= WINDOW_Y || !INSIDE(in_y, in_height)) continue;
        for (int j = 0; j < (WINDOW_X + STRIDE_X - 1) / STRIDE_X; j++) {
          const int in_x = across / STRIDE_X - j, tap_x = across % STRIDE_X + j * STRIDE_X;
          if (tap_x >= WINDOW_X || !INSIDE(in_x, in_width)) continue;
          const vec v = AT_PIXEL(x, (image * in_height + in_y) * in_width + in_x, channel);
          sum = MAD(v, LOAD(weights, (tap_y * WINDOW_X + tap_x) * columns * LANES + channel), sum);
        }
      }
      FINISH(sum, pixel, channel);
    }
  }
}
