// The last launch of a transposed convolution with few filters, into an output of any strides.
// Each pixel of x holds STRIDE_Y x STRIDE_X output pixels of `channels` values, without padding.
// A cell is one vector of neighbours in a row of one plane. Operands have a value for each channel.

#define ACROSS(i) (uint)(min(start + i, out_width - 1) + phase_left)
#define GATHER_LANE(unused, i, name) \
  GET(x, source + ACROSS(i) / STRIDE_X * x_pitch + ACROSS(i) % STRIDE_X * channels)
#define AT_CHANNEL(t, unused, channel) (vec)GET(t, channel)

KERNEL(spread_planes) {
  EACH_ROW(line) {
    const int row = line / channels, channel = line - row * channels;
    const int image = row / out_height, out_y = row - image * out_height;
    const int down = out_y + phase_top;
    const int source = (image * in_height + down / STRIDE_Y) * in_width * x_pitch +
                       down % STRIDE_Y * STRIDE_X * channels + channel;
    EACH_COLUMN(column, line) {
      const int start = column * LANES, count = out_width - start;
      const vec value = (vec)(CONCAT(LIST_, LANES)(GATHER_LANE, )) + bias[channel];
      const int offset = image * y_image + channel * y_plane + out_y * y_down + start * y_stride;
      WRITE_PADDED(y, offset, count, count, EPILOGUE(value, AT_CHANNEL, , channel));
    }
  }
}
