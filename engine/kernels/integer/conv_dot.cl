// Convolution of 8-bit tensors for any GPU, by dot products of four bytes. LANES is 4.
// A team of TEAM work-items makes TILE_PIXELS pixels of VECTORS vectors of filters, in registers.
// `weights` is [group][segment][word][filter][code]. OFFSETS: `offsets` are still to be added.

#include "dots.cl"
#include "requantise.cl"
#include "gather_bytes.cl"

#define EACH_PIXEL(p) UNROLLED (int p = 0; p < TILE_PIXELS; p++)
#define EACH_VECTOR(n) UNROLLED (int n = 0; n < VECTORS; n++)

INLINE int4 dot_filters(uint x, uint4 w, int4 sums) {
  return (int4)(dot_bytes(x, w.x, sums.x), dot_bytes(x, w.y, sums.y),
                dot_bytes(x, w.z, sums.z), dot_bytes(x, w.w, sums.w));
}

KERNEL(conv_dot) {
  // A team's members lie a row of TEAMS apart, so that neighbours read neighbouring weights.
  const uint member = TEAM > 1 ? LOCAL_ID / TEAMS : 0;
  const uint id = TEAM > 1 ? GROUP_ID * TEAMS + LOCAL_ID % TEAMS : GLOBAL_ID;
  const int filter = id % filter_tiles * 4 * VECTORS, group = id / filter_tiles % groups;
  const int first = id / (filter_tiles * groups) * TILE_PIXELS;
  Corner corners[TILE_PIXELS];
  int4 sums[TILE_PIXELS][VECTORS];
  int codes[TILE_PIXELS];
  EACH_PIXEL(p) {
    corners[p] = corner_of(min(first + p, pixels - 1), group);
    codes[p] = 0;
    EACH_VECTOR(n) sums[p][n] = 0;
  }
  ROLLED (int index = member; index < segments; index += TEAM) {
    const Segment segment = segment_at(index);
    uint4 w[4][VECTORS];
    UNROLLED (int k = 0; k < 4; k++) EACH_VECTOR(n)
      w[k][n] = ((global const uint4*)weights)[
          ((group * segments + index) * 4 + k) * filter_tiles * VECTORS + filter / 4 + n];
    EACH_PIXEL(p) {
      const uint4 v = fetch_bytes(x, corners[p], segment, true);
      const uint word[4] = {v.x, v.y, v.z, v.w};
      UNROLLED (int k = 0; k < 4; k++) {
        EACH_VECTOR(n) sums[p][n] = dot_filters(word[k], w[k][n], sums[p][n]);
        if (OFFSETS) codes[p] = dot_bytes(word[k], 0x01010101u, codes[p]) + 4 * X_CENTRE;
      }
    }
  }
#if OFFSETS
  EACH_PIXEL(p) EACH_VECTOR(n)
    sums[p][n] += codes[p] * INTEGERS_AT(offsets, group * filters + filter + n * 4);
#endif
#if TEAM > 1
  LOCAL(int4, shares, TILE_PIXELS, [VECTORS][TEAM * TEAMS]);
  EACH_PIXEL(p) EACH_VECTOR(n) shares[p][n][LOCAL_ID] = sums[p][n];
  barrier(CLK_LOCAL_MEM_FENCE);
  if (member) return;
  for (int other = 1; other < TEAM; other++)
    EACH_PIXEL(p) EACH_VECTOR(n) sums[p][n] += shares[p][n][other * TEAMS + LOCAL_ID];
#endif
  EACH_VECTOR(n) if (filter + n * 4 < filters) {
    const int channel = group * filters + filter + n * 4;
    EACH_PIXEL(p) if (first + p < pixels)
      FINISH(DEQUANTISE(sums[p][n] + INTEGERS_AT(starts, channel), first + p, channel), first + p, channel);
  }
}
