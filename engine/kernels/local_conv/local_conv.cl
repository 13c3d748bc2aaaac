// A convolution with weights of its own at every position, channels last.
// A cell is one vector of one output pixel. `weights` is [position][vector][tap][channel][lane].

KERNEL(local_conv) {
  EACH_ROW(pixel) EACH_COLUMN(column, pixel) {
    const int image = pixel / (out_height * out_width), position = pixel % (out_height * out_width);
    const int cell = position * columns + column;
    vec sum = LOAD(bias, cell * LANES);
    for (int tap = 0; tap < WINDOW_Y * WINDOW_X; tap++) {
      const int in_y = position / out_width * STRIDE_Y - pad_top + tap / WINDOW_X * DILATION_Y;
      const int in_x = position % out_width * STRIDE_X - pad_left + tap % WINDOW_X * DILATION_X;
      if (!INSIDE(in_y, in_height) || !INSIDE(in_x, in_width)) continue;
      const int source = ((image * in_height + in_y) * in_width + in_x) * x_pitch;
      const int first = (cell * WINDOW_Y * WINDOW_X + tap) * channels;
      for (int c = 0; c < channels; c++)
        sum = MAD(GET(x, source + c), LOAD(weights, (first + c) * LANES), sum);
    }
    FINISH(sum, pixel, column * LANES);
  }
}
