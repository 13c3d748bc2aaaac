// A Winograd convolution for CPUs: the 36 matrix products, and the transform of those into pixels.
// `weights` is [panel][channel][row][column][filter], as trained. They are transformed here, up to
// DEPTH channels at a time, because reading four times as many from memory would take longer.
// A work-item takes chunks of up to CHUNK tiles, of PIXELS patches each, through a span of panels.
// With ALONE, each work-item transforms its own input into `points`, one chunk at a time, which then
// stays in its cache. Otherwise winograd_input.cl has filled `points` for all work-items.

#include "spin_wait.cl"
#include "prefetch.cl"
#include "register_tile.cl"
#include "winograd_transforms.cl"

constant float WEIGHT_ROWS[6][3] = {
    {1, 0, 0}, {1, 1, 1}, {1, -1, 1}, {1, 2, 4}, {1, -2, 4}, {0, 0, 1}};

#define WEIGHT(tap) CONCAT(load_, weights_type)(raw + (c * 9 + (tap)) * PANEL + n * LANES)
#define PRODUCT(point) products[point][patch * VECTORS + n]

KERNEL(winograd_vector) {
  SPIN_WAIT_BEGIN;
  // The odd lengths keep neighbouring points out of each other's cache sets.
  vec products[36][CHUNK * PIXELS * VECTORS + 2], factors[6][DEPTH * VECTORS + 2];
  const int worker = GLOBAL_ID % workers, span = GLOBAL_ID / workers;

  for (int chunk = worker * chunks / workers; chunk < (worker + 1) * chunks / workers; chunk++) {
    const int first_tile = (long)chunk * tiles / chunks;
    const int count = (long)(chunk + 1) * tiles / chunks - first_tile;
    const int own = ALONE ? worker * worker_size : first_tile * block_depth * PIXELS;
#if ALONE
    for (int patch = 0; patch < count * PIXELS; patch++) {
      LOCATE_PATCH(first_tile * PIXELS + patch)
      const int first = own + patch / PIXELS * block_depth * PIXELS + patch % PIXELS * LANES;
      for (int block = 0; block * block_depth < depth; block++)
        ROLLED (int c = 0; c < min(block_depth, depth - block * block_depth); c += LANES)
          TRANSFORM_PATCH(points, first + block * 36 * point_size + c * PIXELS,
                          block * block_depth + c)
    }
#endif
    const size_t next_step = (sizeof(weights_type) * PANEL * AHEAD / 4 + count - 1) / count;

    for (int panel = span * panels / spans; panel < (span + 1) * panels / spans; panel++) {
      for (int block = 0; block * block_depth < depth; block++) {
        global const weights_type* raw =
            weights + (panel * depth + block * block_depth) * 9 * PANEL;
        const int length = min(block_depth, depth - block * block_depth);
        size_t next = (size_t)(raw + length * 9 * PANEL);

        ROLLED (int i = 0; i < 6; i++) {
          const vec r0 = WEIGHT_ROWS[i][0], r1 = WEIGHT_ROWS[i][1], r2 = WEIGHT_ROWS[i][2];
          for (size_t c = 0; c < length; c++) EACH_VECTOR(n) {
            vec g[3], u[6];
            UNROLLED (int j = 0; j < 3; j++)
              g[j] = MAD(r2, WEIGHT(6 + j), MAD(r1, WEIGHT(3 + j), r0 * WEIGHT(j)));
            transform_weights(g[0], g[1], g[2], u);
            UNROLLED (int j = 0; j < 6; j++) factors[j][c * VECTORS + n] = u[j];
          }

          ROLLED (int j = 0; j < 6; j++) {
            global const float* first = points + own + (block * 36 + i * 6 + j) * point_size;
            ROLLED (int tile = 0; tile < count; tile++) {
              vec sums[PIXELS][VECTORS], *kept = products[i * 6 + j] + tile * PIXELS * VECTORS;
              if (block) {
                EACH_PIXEL(p) EACH_VECTOR(n) sums[p][n] = kept[p * VECTORS + n];
              } else {
                EACH_PIXEL(p) EACH_VECTOR(n) sums[p][n] = 0.0f;
              }
              global const float* input = first + tile * block_depth * PIXELS;
              const vec* factor = factors[j];
              ROLLED (int c = 0; c < length; c += LANES) {
                UNROLLED (int k = 0; k < LANES; k++) {
                  if (k % AHEAD == 0) PREFETCH(next += next_step);
                  MULTIPLY(input[p * LANES + k], factor[k * VECTORS + n])
                }
                input += PIXELS * LANES, factor += LANES * VECTORS;
              }
              EACH_PIXEL(p) EACH_VECTOR(n) kept[p * VECTORS + n] = sums[p][n];
            }
          }
        }
      }

      for (int patch = 0; patch < min(count * PIXELS, patches - first_tile * PIXELS); patch++) {
        LOCATE_PATCH(first_tile * PIXELS + patch)
        ROLLED (int n = 0; n < VECTORS && panel * PANEL + n * LANES < filters; n++)
          FINISH_PATCH(PRODUCT, panel * PANEL + n * LANES)
      }
    }
  }
  SPIN_WAIT_END;
}
