// The input transform of winograd_input.cl for GPUs with few registers. LANES is 4.
// A cell is one of the 6 rows of points of one patch, for one vector of channels.
// y is [patch][point][channel]. `mixes` has the weights of the patch's rows in each row of points.

#include "winograd_transforms.cl"

KERNEL(winograd_input_rows) {
  EACH_ROW(row) EACH_COLUMN(column, row) {
    const int patch = (uint)row / 6, point_row = (uint)row % 6, channel = column * LANES;
    LOCATE_PATCH(patch)
    const int top = out_y - pad_top, left = out_x - pad_left;
    vec mixed[6], points[6];
    UNROLLED (int j = 0; j < 6; j++) mixed[j] = 0.0f;
    ROLLED (int i = 0; i < OPAQUE(6); i++) {
      const float weight = mixes[point_row * 6 + i];
      if (weight == 0.0f || !INSIDE(top + i, in_height)) continue;
      const int first = (image * in_height + top + i) * in_width + left;
      UNROLLED (int j = 0; j < 6; j++)
        if (INSIDE(left + j, in_width)) mixed[j] = MAD(weight, AT_PIXEL(x, first + j, channel), mixed[j]);
    }
    transform_input(mixed, points);
    UNROLLED (int j = 0; j < 6; j++)
      STORE(y, ((row * 6 + j) * columns + column) * LANES,
            RAGGED ? (LANE < channels - channel ? points[j] : 0.0f) : points[j]);
  }
}
