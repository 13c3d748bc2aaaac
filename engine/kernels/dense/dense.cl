// A dense layer for few rows of input, where reading the weights is all the work.
// `weights` is padded with zeros to whole vectors of units and inputs. Those of one vector of units
// are [unit][input] for a team, and [vector of inputs][unit][lane], one stream, for a team of 1.
// A team of TEAM work-items computes one vector of units for one row, from `first_unit` on.

#define OFFSET(u, k) (TEAM > 1 ? u * depth + k : (k + u) * LANES)

KERNEL(dense) {
  const int member = LOCAL_ID, row = GROUP_ID % rows, unit = GROUP_ID / rows * LANES;
  vec sums[LANES];
  UNROLLED (int u = 0; u < LANES; u++) sums[u] = 0.0f;
  _Pragma("unroll 2") for (int k = member * LANES; k < depth; k += TEAM * LANES) {
    vec v = AT_PIXEL(x, row, k);
    if (k + LANES > inputs) v = LANE < inputs - k ? v : 0.0f;
    UNROLLED (int u = 0; u < LANES; u++)
      sums[u] = MAD(v, LOAD(weights, unit * depth + OFFSET(u, k)), sums[u]);
  }
  float lanes[LANES];
  UNROLLED (int u = 0; u < LANES; u++) lanes[u] = lane_sum(sums[u]);
  vec total = VECTOR_OF(lanes);
#if TEAM > 1
  LOCAL(vec, partial_sums, TEAM, );
  partial_sums[member] = total;
  for (int rest = TEAM / 2; rest > 0; rest /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (member < rest) partial_sums[member] = total += partial_sums[member + rest];
  }
#endif
  if (member == 0) FINISH(total + LOAD(bias, first_unit + unit), row, first_unit + unit);
}
