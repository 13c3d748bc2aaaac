// The inner step of the CPU families: PIXELS x VECTORS sums that stay in registers.
// A panel is the VECTORS vectors of filters that one tile makes.

#define PANEL (VECTORS * LANES)
// The MULTIPLYs between two prefetches. A few tiles must suffice to ask for the next weights.
#define AHEAD (PANEL > 32 ? 1 : PANEL > 16 ? 2 : 4)
#define EACH_PIXEL(p) UNROLLED (int p = 0; p < PIXELS; p++)
#define EACH_VECTOR(n) UNROLLED (int n = 0; n < VECTORS; n++)

// sums[p][n] += input * weight, where `input` depends on p and `weight` on n.
#define MULTIPLY(input, weight)                                \
  {                                                            \
    vec held[VECTORS];                                         \
    EACH_VECTOR(n) held[n] = weight;                           \
    EACH_PIXEL(p) {                                            \
      const vec spread = input;                                \
      EACH_VECTOR(n) sums[p][n] = MAD(spread, held[n], sums[p][n]); \
    }                                                          \
  }
