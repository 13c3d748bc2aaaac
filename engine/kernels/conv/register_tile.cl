// The inner loop body of the CPU kernels, whose PIXELS x VECTORS sums stay in registers.
// A panel is the VECTORS vectors of filters that one tile computes.

#define PANEL (VECTORS * LANES)
// A prefetch is issued after this many MULTIPLYs, so that a few tiles request the next panel.
#define AHEAD (PANEL > 32 ? 1 : PANEL > 16 ? 2 : 4)
#define EACH_PIXEL(p) UNROLLED (int p = 0; p < PIXELS; p++)
#define EACH_VECTOR(n) UNROLLED (int n = 0; n < VECTORS; n++)

// Where a channel lies within a pixel of the input. After a channel shuffle, a table says so.
#ifdef channel_offsets_type
#define CHANNEL_AT(c) (size_t)(uint)channel_offsets[c]
#else
#define CHANNEL_AT(c) (c)
#endif

// sums[p][n] += input * weight, where `input` depends on p and `weight` on n.
#define MULTIPLY(input, weight)                                \
  {                                                            \
    vec loaded[VECTORS];                                         \
    EACH_VECTOR(n) loaded[n] = weight;                           \
    EACH_PIXEL(p) {                                            \
      const vec broadcast = input;                                \
      EACH_VECTOR(n) sums[p][n] = MAD(broadcast, loaded[n], sums[p][n]); \
    }                                                          \
  }
