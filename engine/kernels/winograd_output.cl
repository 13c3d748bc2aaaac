// The end of a Winograd convolution on a GPU: `products`, as [patch][point][filter], become pixels.
// A cell is one vector of filters of one patch.

#define PRODUCT(point) LOAD(products, ((patch * 36 + (point)) * columns + column) * LANES)

kernel void winograd_output(ARGUMENTS) {
  EACH_ROW(patch) EACH_COLUMN(column, patch) {
    LOCATE_PATCH(patch)
    FINISH_PATCH(PRODUCT, column * LANES)
  }
}
