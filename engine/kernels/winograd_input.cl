// The first half of a Winograd convolution: 6x6 patches of x, channels last, become 36 points each.
// A cell is one vector of channels of `tile_patches` patches.
// In y, a block of channels holds points `point_size` and tiles `tile_size` apart. A point of a
// tile is [vector of the block][patch][lane].

kernel void winograd_input(ARGUMENTS) {
  EACH_ROW(tile) EACH_COLUMN(column, tile) {
    const int channel = column * LANES, block = column / block_vectors;
    const int first = block * 36 * point_size + tile * tile_size +
                      (column - block * block_vectors) * tile_patches * LANES;
    for (int p = 0; p < tile_patches; p++) {
      LOCATE_PATCH(tile * tile_patches + p)
      const int top = image < batch ? out_y - pad_top : in_height, left = out_x - pad_left;
      const int corner = (image * in_height + top) * in_width + left;
      vec wide[6][6];
      UNROLLED (int i = 0; i < 6; i++) {
        const int width = INSIDE(top + i, in_height) ? in_width : 0;
        vec d[6];
        UNROLLED (int j = 0; j < 6; j++) {
          d[j] = INSIDE(left + j, width) ? AT_PIXEL(x, corner + i * in_width + j, channel) : 0.0f;
          if (RAGGED) d[j] = LANE < channels - channel ? d[j] : 0.0f;
        }
        transform_input(d, wide[i]);
      }
      UNROLLED (int j = 0; j < 6; j++) {
        vec d[6], v[6];
        UNROLLED (int i = 0; i < 6; i++) d[i] = wide[i][j];
        transform_input(d, v);
        UNROLLED (int i = 0; i < 6; i++) STORE(y, first + (i * 6 + j) * point_size + p * LANES, v[i]);
      }
    }
  }
}
