// Convolution for Intel's GPUs, in which a sub-group of 16 work-items shares its weights.
// Input and output are channels last, and LANES is 4.
// A work-item computes 16 filters of PIXELS pixels. For each piece of the sum it loads the weights
// of just one filter, and reads the others' from its neighbours' registers, which costs nothing.
// All GROUP work-items of a work-group take the same filters, however they form sub-groups.
// `weights` is [group][piece][filter][term].
// Without Intel's extension each work-item loads all the weights, so the kernel runs anywhere.

#include "gather_window.cl"
#include "pieces.cl"

#define EACH_PIXEL(p) UNROLLED (int p = 0; p < PIXELS; p++)
#define WEIGHTS_OF(filter) LOAD_WEIGHTS((first_row + (filter)) * PIECE, 0)

#if HALF_PRODUCTS
#define AS_TERMS as_half8
INLINE float add_filter(float sum, Terms x, Terms w) {
  const half first = MAD(x.s3, w.s3, MAD(x.s2, w.s2, MAD(x.s1, w.s1, x.s0 * w.s0)));
  return sum + MAD(x.s7, w.s7, MAD(x.s6, w.s6, MAD(x.s5, w.s5, MAD(x.s4, w.s4, first))));
}
#else
#define AS_TERMS as_float4
INLINE float add_filter(float sum, Terms x, Terms w) {
  return MAD(x.w, w.w, MAD(x.z, w.z, MAD(x.y, w.y, MAD(x.x, w.x, sum))));
}
#endif

#ifdef cl_intel_subgroups
#pragma OPENCL EXTENSION cl_intel_subgroups : enable
#define SUB_GROUPS_OF_16 __attribute__((intel_reqd_sub_group_size(16)))
#define LOAD_OWN_WEIGHTS const uint4 own = as_uint4(WEIGHTS_OF((int)get_sub_group_local_id()))
#define SHARED_WEIGHTS(filter)                                                        \
  AS_TERMS((uint4)(sub_group_broadcast(own.x, filter), sub_group_broadcast(own.y, filter), \
                   sub_group_broadcast(own.z, filter), sub_group_broadcast(own.w, filter)))
#else
#define SUB_GROUPS_OF_16
#define LOAD_OWN_WEIGHTS
#define SHARED_WEIGHTS(filter) WEIGHTS_OF(filter)
#endif

SUB_GROUPS_OF_16
KERNEL_IN_GROUPS(conv_sub_group, GROUP) {
  const int filter = GROUP_ID % filter_tiles * 16, group = GROUP_ID / filter_tiles % groups;
  const int first_pixel = GROUP_ID / (filter_tiles * groups) * TILE_PIXELS + (int)LOCAL_ID;
  Corner corners[PIXELS];
  float sums[PIXELS][16];
  EACH_PIXEL(p) {
    corners[p] = corner_of(first_pixel + p * GROUP, group);
    UNROLLED (int f = 0; f < 16; f++) sums[p][f] = 0.0f;
  }
  ROLLED (int index = 0; index < pieces; index++) {
    const Piece piece = piece_at(index);
    const int first_row = (group * pieces + index) * filter_tiles * 16 + filter;
    LOAD_OWN_WEIGHTS;
    Terms terms[PIXELS];
    EACH_PIXEL(p) {
      terms[p] = (Terms)0;
      if (within(corners[p], piece, 0))
        terms[p] = LOAD_TERMS(START(corners[p]) - x_offset + SHIFT(piece), 0);
      terms[p] = WITHOUT_PADDING(terms[p], channels - COUNT(piece));
    }
    UNROLLED (int f = 0; f < 16; f++) {
      const Terms factors = SHARED_WEIGHTS(f);
      EACH_PIXEL(p) sums[p][f] = add_filter(sums[p][f], terms[p], factors);
    }
  }

#define STORE_VECTOR(p, n)                                                       \
  if (first_pixel + p * GROUP < pixels && (filters % 16 == 0 || filter + n * 4 < filters)) { \
    const int channel = group * filters + filter + n * 4;                        \
    const vec sum = (vec)(sums[p][n * 4], sums[p][n * 4 + 1], sums[p][n * 4 + 2], sums[p][n * 4 + 3]); \
    FINISH(CHECKED_SUM(sum) + LOAD(bias, channel), first_pixel + p * GROUP, channel); \
  }
  EACH_OF(PIXELS, 4, STORE_VECTOR)
}
