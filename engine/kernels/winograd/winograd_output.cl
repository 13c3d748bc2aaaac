// The end of a Winograd convolution on a GPU: products, x[patch][point][filter], become pixels.
// A cell is one vector of filters of one patch.

#include "winograd_transforms.cl"

#define PRODUCT(point) LOAD(x, ((patch * 36 + (point)) * columns + column) * LANES)

KERNEL(winograd_output) {
  EACH_ROW(patch) EACH_COLUMN(column, patch) {
    LOCATE_PATCH(patch)
    FINISH_PATCH(PRODUCT, column * LANES)
  }
}
