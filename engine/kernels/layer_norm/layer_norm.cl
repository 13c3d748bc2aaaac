// Layer norm of `rows` rows, each of `channels` values in whole vectors.
// A team of TEAM work-items takes `span` rows. A work-group has GROUP / TEAM teams.
// A row is read three times, since a sum of squares would cancel; it stays in the cache.
// With `sources`, row r of y is made from that row of x, or is zeros if that is negative.

#define EACH_VECTOR(c) for (int c = member * LANES; c < channels; c += TEAM * LANES)
#define REAL(v, c) (RAGGED ? (LANE < channels - (c) ? (v) : 0.0f) : (v))

#if TEAM > 1
#define TOTAL(total, part, pass)                                               \
  partial_sums[pass][id] = lane_sum(part);                                           \
  barrier(CLK_LOCAL_MEM_FENCE);                                                \
  float total = 0.0f;                                                          \
  UNROLLED (int i = 0; i < TEAM; i++) total += partial_sums[pass][id - member + i];
#else
#define TOTAL(total, part, pass) const float total = lane_sum(part);
#endif

KERNEL(layer_norm) {
#if TEAM > 1
  LOCAL(float, partial_sums, 2, [GROUP]);
#endif
  const int id = LOCAL_ID, member = id % TEAM, first = GLOBAL_ID / TEAM * span;
  for (int pass = 0; pass < span; pass++) {
    const int row = min(first + pass, rows - 1);  // A team past the end still meets the barriers.
#ifdef sources_type
    const int named = sources[row], source = max(named, 0);
#else
    const int named = 0, source = row;
#endif
    vec sums = 0.0f, squares = 0.0f;
    EACH_VECTOR(c) sums += REAL(AT_PIXEL(x, source, c), c);
    TOTAL(sum, sums, 0)
    const float mean = sum / channels;
    EACH_VECTOR(c) {
      const vec v = REAL(AT_PIXEL(x, source, c) - mean, c);
      squares = MAD(v, v, squares);
    }
    TOTAL(square_sum, squares, 1)
    const float factor = rsqrt(square_sum / channels + EPS);
    if (first + pass < rows) EACH_VECTOR(c) {
      const vec v = MAD((AT_PIXEL(x, source, c) - mean) * factor, LOAD(gamma, c), LOAD(beta, c));
      FINISH(named < 0 ? (vec)0.0f : v, row, c);
    }
  }
}
