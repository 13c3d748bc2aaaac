// A Winograd convolution for CPUs with 32 vector registers, for layers of few patches.
// There, storing the transformed weights takes longer than using them. So a row of 6 points by
// 4 patches stays in registers, and each weight is transformed on its way to the sums.
// `weights` is [vector][channel][row][column][lane], as trained.
// `points` is [tile][block][point][vector of the block][patch][lane], from winograd_input.
// A work-item takes all tiles, at most TILES, through a span of vectors of filters.
// DEPTH is the number of channels in a block, whose weights stay in the first-level cache.

#include "spin_wait.cl"
#include "prefetch.cl"
#include "winograd_transforms.cl"

#define POINT (TILE_PATCHES * DEPTH)
#define EACH_SUM(j, p) UNROLLED (int j = 0; j < 6; j++) UNROLLED (int p = 0; p < TILE_PATCHES; p++)
#define WEIGHT(tap) CONCAT(load_, weights_type)(w + (tap) * LANES)
#define PRODUCT(point) products[patch / TILE_PATCHES][point][patch % TILE_PATCHES]

KERNEL(winograd_few) {
  SPIN_WAIT_BEGIN;
  vec products[TILES][36][TILE_PATCHES];
  const int span = GLOBAL_ID;
  // The next block's weights come from memory meanwhile: two prefetches a channel and row.
  const size_t next_step = (sizeof(weights_type) * LANES * 9 / 12 + tiles - 1) / tiles;

  for (int panel = span * panels / spans; panel < (span + 1) * panels / spans; panel++) {
    for (int tile = 0; tile < tiles; tile++)
      ROLLED (int point = 0; point < 36; point++)
        UNROLLED (int p = 0; p < TILE_PATCHES; p++) products[tile][point][p] = 0.0f;

    for (int block = 0; block * DEPTH < depth; block++) {
      global const weights_type* raw = weights + (panel * depth + block * DEPTH) * 9 * LANES;
      const int length = min(DEPTH, depth - block * DEPTH);
      size_t next = (size_t)(raw + length * 9 * LANES);
      ROLLED (int tile = 0; tile < tiles; tile++) UNROLLED (int i = 0; i < 6; i++) {
        vec sums[6][TILE_PATCHES];
        EACH_SUM(j, p) sums[j][p] = products[tile][i * 6 + j][p];
        global const float* input = points + tile * tile_size + (block * 36 + i * 6) * POINT;
        global const weights_type* w = raw;
        ROLLED (int c = 0; c < length; c += LANES, input += (TILE_PATCHES - 1) * LANES)
          ROLLED (int k = 0; k < LANES; k++, input++, w += 9 * LANES) {
            vec g[3], u[6];
            PREFETCH(next += next_step);
            UNROLLED (int j = 0; j < 3; j++) {
              transform_weights(WEIGHT(j), WEIGHT(3 + j), WEIGHT(6 + j), u);
              g[j] = u[i];
            }
            transform_weights(g[0], g[1], g[2], u);
            EACH_SUM(j, p) sums[j][p] = MAD((vec)input[j * POINT + p * LANES], u[j], sums[j][p]);
            PREFETCH(next += next_step);
          }
        EACH_SUM(j, p) products[tile][i * 6 + j][p] = sums[j][p];
      }
    }

    for (int patch = 0; patch < patches; patch++) {
      LOCATE_PATCH(patch)
      FINISH_PATCH(PRODUCT, panel * LANES)
    }
  }
  SPIN_WAIT_END;
}
