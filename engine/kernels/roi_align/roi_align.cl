// Averages bilinear samples of x over the bins of boxes, channels last.
// A row is one bin of one box, and a cell one vector of its channels.
// A bin has SAMPLES x SAMPLES samples, or with SAMPLES 0, about one a pixel. A sample that lies more
// than a pixel outside the image is 0. Indices are bounded as integers, so none reads outside x.

// Returns the start (x) and the size (y) of one of a box's bins along an axis, in pixels.
INLINE float2 bin_of(float low, float high, int bin, int bins) {
  // A fused multiply-add would round differently, and might take another number of samples.
#pragma OPENCL FP_CONTRACT OFF
  const float extent = high * SCALE - low * SCALE;
  const float size = (HALF_PIXEL ? extent : fmax(extent, 1.0f)) / bins;
  return (float2)(low * SCALE - (HALF_PIXEL ? 0.5f : 0.0f) + bin * size, size);
}

INLINE int sample_count(float size) {
  return SAMPLES ? SAMPLES : clamp(convert_int_sat(ceil(size)), 0, MAX_SAMPLES);
}

KERNEL(roi_align) {
  EACH_ROW(pixel) {
    const int box = pixel / (out_height * out_width), at = box * box_stride;
    const int own_image = clamp(convert_int_sat(GET(images, box * images_stride)), 0, images_per_item - 1);
    const int image = box / boxes_per_item * images_per_item + own_image;
    const float2 down = bin_of(GET(boxes, at + edge_stride), GET(boxes, at + 3 * edge_stride),
                               pixel / out_width % out_height, out_height);
    const float2 across = bin_of(GET(boxes, at), GET(boxes, at + 2 * edge_stride),
                                 pixel % out_width, out_width);
    const int samples_down = sample_count(down.y), samples_across = sample_count(across.y);
    const float step_down = down.y / samples_down, step_across = across.y / samples_across;
    const float share = 1.0f / max(samples_down * samples_across, 1);
    EACH_COLUMN(column, pixel) {
      const int channel = column * LANES;
      vec total = 0.0f;
      for (int i = 0; i < samples_down; i++) {
        const float v = down.x + (i + 0.5f) * step_down;
        if (!(v >= -1.0f && v <= in_height)) continue;
        const int top = clamp(convert_int_sat(v), 0, in_height - 1), bottom = min(top + 1, in_height - 1);
        const int upper = (image * in_height + top) * in_width, lower = upper + (bottom - top) * in_width;
        const float below = fmax(v - top, 0.0f);
        for (int j = 0; j < samples_across; j++) {
          const float u = across.x + (j + 0.5f) * step_across;
          if (!(u >= -1.0f && u <= in_width)) continue;
          const int left = clamp(convert_int_sat(u), 0, in_width - 1), right = min(left + 1, in_width - 1);
          const float beside = fmax(u - left, 0.0f);
          const vec first = mix(AT_PIXEL(x, upper + left, channel), AT_PIXEL(x, upper + right, channel), beside);
          const vec second = mix(AT_PIXEL(x, lower + left, channel), AT_PIXEL(x, lower + right, channel), beside);
          total += mix(first, second, below);
        }
      }
      FINISH(total * share, pixel, channel);
    }
  }
}
