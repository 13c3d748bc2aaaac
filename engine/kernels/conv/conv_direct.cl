// Convolution for GPUs whose local memory is no faster than their cache. LANES is 4.
// A work-item makes TILE_PIXELS pixels of VECTORS vectors of filters by itself, in registers.
// `weights` is as for conv_tiled.cl.

#include "gather_fours.cl"

#define EACH_PIXEL(p) UNROLLED (int p = 0; p < TILE_PIXELS; p++)
#define EACH_VECTOR(n) UNROLLED (int n = 0; n < VECTORS; n++)

KERNEL(conv_direct) {
  const uint id = GLOBAL_ID;
  const int filter = id % filter_tiles * 4 * VECTORS, group = id / filter_tiles % groups;
  const int first = id / (filter_tiles * groups) * TILE_PIXELS;
  if (first >= pixels) return;

  Corner corners[TILE_PIXELS];
  vec sums[TILE_PIXELS][VECTORS];
  EACH_PIXEL(p) {
    corners[p] = corner_of(first + p, group);
    EACH_VECTOR(n) sums[p][n] = 0.0f;
  }
  ROLLED (int index = 0; index < pieces; index++) {
    const Piece piece = piece_at(index);
    vec w[4][VECTORS];
    UNROLLED (int k = 0; k < 4; k++) EACH_VECTOR(n)
      w[k][n] = LOAD(weights, ((group * pieces + index) * 4 + k) * filter_pitch +
                                  min(filter + n * 4, filter_pitch - 4));
    EACH_PIXEL(p) {
      const vec v = fetch_input(x, corners[p], piece);
      EACH_VECTOR(n)
        sums[p][n] = MAD(v.w, w[3][n], MAD(v.z, w[2][n], MAD(v.y, w[1][n], MAD(v.x, w[0][n], sums[p][n]))));
    }
  }
  EACH_VECTOR(n) if (filter + n * 4 < filters) {
    const int channel = group * filters + filter + n * 4;
    EACH_PIXEL(p) if (first + p < pixels) FINISH(sums[p][n] + LOAD(bias, channel), first + p, channel);
  }
}
