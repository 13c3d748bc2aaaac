// Samples x at the coordinates in `grid`, channels last. A cell is one vector of one output pixel.
// `grid` has any strides: a pixel's x lies at grid_pixel(pixel), and its y grid_stride further on.
// TAPS x TAPS pixels are interpolated. Those outside are ZEROS, a REFLECTION, or else the border.
// Indices are bounded as integers, so no coordinate reads outside x, even with fast math.

// Converts a coordinate to pixels. One that lies far outside the image is first moved closer,
// without changing what is sampled. NaN stays NaN.
INLINE float pixel_coordinate(float at, int length) {
  // A fused multiply-add would round differently, and at a tie pick another nearest pixel.
#pragma OPENCL FP_CONTRACT OFF
  if (REFLECTION) at -= 4.0f * rint(at * 0.25f);
  else at = at < -8.0f ? -8.0f : at > 8.0f ? 8.0f : at;
  return ALIGN_CORNERS ? (at + 1.0f) * (length - 1) * 0.5f : ((at + 1.0f) * length - 1.0f) * 0.5f;
}

// Returns the pixel that a tap reads, or -1 if it reads a zero.
INLINE int padded(int index, int length) {
  if (INSIDE(index, length)) return index;
  if (ZEROS) return -1;
  if (!REFLECTION) return index < 0 ? 0 : length - 1;
  const uint repeats_edge = !ALIGN_CORNERS, period = max(2 * (length - 1 + repeats_edge), 1u);
  const uint phase = (index < 0 ? abs(index) - repeats_edge : (uint)index) % period;
  return min(phase, period - repeats_edge - phase);
}

// The cubic is Keys' with a = -0.75.
INLINE float weight_of(int tap, float fraction) {
  const float d = fabs(tap - (TAPS - 1) / 2 - fraction);
  if (TAPS < 4) return TAPS == 1 ? 1.0f : 1.0f - d;
  if (tap == 1 || tap == 2) return (1.25f * d - 2.25f) * d * d + 1.0f;
  return ((3.75f - 0.75f * d) * d - 6.0f) * d + 3.0f;
}

INLINE void find_taps(float coordinate, int length, int* taps, float* weights) {
  const float whole = TAPS == 1 ? rint(coordinate) : floor(coordinate);
  const int first = clamp(convert_int_sat(whole), INT_MIN + TAPS, INT_MAX - TAPS) - (TAPS - 1) / 2;
  UNROLLED (int i = 0; i < TAPS; i++) {
    taps[i] = padded(first + i, length);
    weights[i] = weight_of(i, coordinate - whole);
  }
}

KERNEL(grid_sample) {
  EACH_ROW(pixel) {
    const int image = pixel / (out_height * out_width), at = grid_pixel(pixel);
    const float across = pixel_coordinate(GET(grid, at), in_width);
    const float down = pixel_coordinate(GET(grid, at + grid_stride), in_height);
    int row_taps[TAPS], column_taps[TAPS];
    float row_weights[TAPS], column_weights[TAPS];
    find_taps(down, in_height, row_taps, row_weights);
    find_taps(across, in_width, column_taps, column_weights);
    EACH_COLUMN(column, pixel) {
      vec total = isnan(across + down) ? NAN : 0.0f;
      UNROLLED (int i = 0; i < TAPS; i++) {
        const int first = (image * in_height + row_taps[i]) * in_width;
        UNROLLED (int j = 0; j < TAPS; j++) {
          if (ZEROS && (row_taps[i] < 0 || column_taps[j] < 0)) continue;
          const vec v = AT_PIXEL(x, first + column_taps[j], column * LANES);
          total = MAD(row_weights[i] * column_weights[j], v, total);
        }
      }
      FINISH(total, pixel, column * LANES);
    }
  }
}
