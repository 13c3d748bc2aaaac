// Convolution of 8-bit tensors for any GPU, by dot products of four bytes. LANES is 4.
// A team of TEAM work-items computes TILE_PIXELS pixels of VECTORS vectors of filters in registers,
// and a work-group with teams has TEAMS of them.
// `weights` is [group][word of the sum][filter][byte], in a buffer or an image.
// With OFFSETS, `offsets` must still be added to the weights.

#include "dots.cl"
#include "requantise.cl"
#include "gather_bytes.cl"

#define EACH_PIXEL(p) UNROLLED (int p = 0; p < TILE_PIXELS; p++)
#define EACH_VECTOR(n) UNROLLED (int n = 0; n < VECTORS; n++)

#if FEW_REGISTERS && PORTABLE_DOTS
#define EACH_WORD(k) ROLLED (int k = 0; k < OPAQUE(4); k++)
#else
#define EACH_WORD(k) UNROLLED (int k = 0; k < 4; k++)
#endif

#ifdef weights_image_type
#define FOUR_FILTERS(at) read_imageui(weights, (int)(at))
#else
#define FOUR_FILTERS(at) ((global const uint4*)weights)[at]
#endif

INLINE int4 dot_filters(uint x, uint4 w, int4 sums) {
  return (int4)(dot_bytes(x, w.x, sums.x), dot_bytes(x, w.y, sums.y),
                dot_bytes(x, w.z, sums.z), dot_bytes(x, w.w, sums.w));
}

KERNEL(conv_dot) {
  // A team's members are TEAMS work-items apart, so that neighbours read neighbouring weights.
  const uint member = TEAM > 1 ? LOCAL_ID / TEAMS : 0;
  const uint id = TEAM > 1 ? GROUP_ID * TEAMS + LOCAL_ID % TEAMS : GLOBAL_ID;
  const int filter = id % filter_tiles * 4 * VECTORS, group = id / filter_tiles % groups;
  const int first = id / (filter_tiles * groups) * TILE_PIXELS;
  Corner corners[TILE_PIXELS];
  int4 sums[TILE_PIXELS][VECTORS];
  int input_sums[TILE_PIXELS];
  EACH_PIXEL(p) {
    corners[p] = corner_of(min(first + p, pixels - 1), group);
    input_sums[p] = 0;
    EACH_VECTOR(n) sums[p][n] = 0;
  }
  ROLLED (int index = member; index < OPAQUE(segments); index += TEAM) {
    const Segment segment = segment_at(index);
    uint4 inputs[TILE_PIXELS];
    EACH_PIXEL(p) inputs[p] = fetch_bytes(x, corners[p], segment, true);
    // Each iteration multiplies the first word, and rotates the next one into its place. So the
    // loop may stay rolled, which keeps a compiler from unpacking all the weights at once.
    EACH_WORD(k) {
      const int row = ((group * segments + index) * 4 + k) * filter_tiles * VECTORS;
      EACH_VECTOR(n) {
        const uint4 factors = FOUR_FILTERS(row + filter / 4 + n);
        EACH_PIXEL(p) sums[p][n] = dot_filters(inputs[p].x, factors, sums[p][n]);
      }
      EACH_PIXEL(p) {
        if (OFFSETS) input_sums[p] = dot_bytes(inputs[p].x, 0x01010101u, input_sums[p]) + 4 * X_CENTRE;
        inputs[p] = inputs[p].yzwx;
      }
    }
  }
#if OFFSETS
  EACH_PIXEL(p) EACH_VECTOR(n)
    sums[p][n] += input_sums[p] * INTEGERS_AT(offsets, group * filters + filter + n * 4);
#endif
#if TEAM > 1
  LOCAL(int4, partial_sums, TILE_PIXELS, [VECTORS][TEAM * TEAMS]);
  EACH_PIXEL(p) EACH_VECTOR(n) partial_sums[p][n][LOCAL_ID] = sums[p][n];
  barrier(CLK_LOCAL_MEM_FENCE);
  if (member) return;
  for (int other = 1; other < OPAQUE(TEAM); other++)
    EACH_PIXEL(p) EACH_VECTOR(n) sums[p][n] += partial_sums[p][n][other * TEAMS + LOCAL_ID];
#endif
#define STORE_VECTOR(p, n)                                                                 \
  if (first + p < pixels && filter + n * 4 < filters) {                                    \
    const int channel = group * filters + filter + n * 4;                                  \
    const int4 sum = sums[p][n] + INTEGERS_AT(starts, channel);                            \
    FINISH(DEQUANTISE(sum, first + p, channel), first + p, channel);                       \
  }
  EACH_OF(TILE_PIXELS, VECTORS, STORE_VECTOR)
}
