// The first launch of a group norm. Each image's `area` pixels are cut into `runs` of `run_pixels`.
// y is [image][run][2][width]: each channel's mean in the run, and its sum of squared deviations.
// A cell is one vector of channels in one run.
// The sums are of distances from the run's first pixel, since plain sums of squares would cancel.

KERNEL(group_moments) {
  EACH_ROW(row) {
    const int image = row / runs, start = (row - image * runs) * run_pixels;
    const int first = image * area + start, count = min(run_pixels, area - start);
    EACH_COLUMN(column, row) {
      const int channel = column * LANES;
      const vec pivot = AT_PIXEL(x, first, channel);
      vec sum = 0.0f, squares = 0.0f;
      _Pragma("unroll 4") for (int pixel = 1; pixel < count; pixel++) {
        const vec distance = AT_PIXEL(x, first + pixel, channel) - pivot;
        sum += distance;
        squares += distance * distance;
      }
      const vec shift = sum / (float)count;
      STORE(y, 2 * row * width + channel, pivot + shift);
      STORE(y, (2 * row + 1) * width + channel, at_least(squares - sum * shift, 0.0f));
    }
  }
}
