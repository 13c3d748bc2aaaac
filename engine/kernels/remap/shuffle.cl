// Gathers scattered channels: channel c of a pixel of y is at channel_offsets[c] in that pixel of x.
// The elements are copied as they are, in the unsigned type BITS.
// A cell is one channel of PIXELS neighbouring pixels.

KERNEL(shuffle) {
  global const BITS* input = (global const BITS*)x + x_offset;
  global BITS* output = (global BITS*)y + y_offset;
  EACH_ROW(row) {
    global const BITS* sources[PIXELS];
    global BITS* results[PIXELS];
    UNROLLED (int p = 0; p < PIXELS; p++) {
      const int pixel = min(row * PIXELS + p, pixels - 1);
      sources[p] = input + pixel * x_pitch;
      results[p] = output + pixel * y_pitch;
    }
    EACH_COLUMN(channel, row) {
      const int offset = channel_offsets[channel];
      UNROLLED (int p = 0; p < PIXELS; p++) results[p][channel] = sources[p][offset];
    }
  }
}
