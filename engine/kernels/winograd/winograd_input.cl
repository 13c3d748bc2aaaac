// The first half of a Winograd convolution: 6x6 patches of x, channels last, become 36 points each.
// A cell is one vector of channels of `tile_patches` patches.
// In y, a block of channels holds points `point_size` and tiles `tile_size` apart. A point of a
// tile is [vector of the block][patch][lane].

#include "spin_wait.cl"
#include "winograd_transforms.cl"

KERNEL(winograd_input) {
  SPIN_WAIT_BEGIN;
  EACH_ROW(tile) EACH_COLUMN(column, tile) {
    const int channel = column * LANES, block = column / block_vectors;
    const int first = block * 36 * point_size + tile * tile_size +
                      (column - block * block_vectors) * tile_patches * LANES;
    for (int p = 0; p < tile_patches; p++) {
      LOCATE_PATCH(tile * tile_patches + p)
      TRANSFORM_PATCH(y, first + p * LANES, channel)
    }
  }
  SPIN_WAIT_END;
}
