// The output transform of winograd_output.cl for GPUs with few registers. LANES is 4.
// A cell is one of the 4 rows of pixels of one patch, for one vector of filters.
// x is [patch][point][filter]. `mixes` has the weights of the rows of points in each row of pixels.

#include "winograd_transforms.cl"

KERNEL(winograd_output_rows) {
  EACH_ROW(row) EACH_COLUMN(column, row) {
    const int patch = (uint)row / 4, pixel_row = (uint)row % 4, channel = column * LANES;
    LOCATE_PATCH(patch)
    if (out_y + pixel_row >= out_height) return;
    vec mixed[6], pixels_of_row[4];
    UNROLLED (int j = 0; j < 6; j++) mixed[j] = 0.0f;
    ROLLED (int i = 0; i < OPAQUE(6); i++) {
      const float weight = mixes[pixel_row * 6 + i];
      if (weight == 0.0f) continue;
      UNROLLED (int j = 0; j < 6; j++)
        mixed[j] = MAD(weight, LOAD(x, ((patch * 36 + i * 6 + j) * columns + column) * LANES), mixed[j]);
    }
    transform_output(mixed, pixels_of_row);
    const int pixel = (image * out_height + out_y + pixel_row) * out_width + out_x;
#define STORE_VECTOR(j, unused) \
  if (out_x + j < out_width) FINISH(pixels_of_row[j] + LOAD(bias, channel), pixel + j, channel);
    EACH_OF(4, 1, STORE_VECTOR)
  }
}
