// The frame of kernels that look along whole axes, for tensors of any strides.
// A team of TEAM work-items takes one of `cells`, and walks `depth` vectors of it together.
// ALONG 1: a vector's lanes lie along the reduced axes, and are combined at the end.
// ALONG 0: they lie along a kept axis, so a cell is LANES independent results.
// Either way that axis has `length` elements in `vectors` vectors.

// Teams of one need no work-group to themselves.
#define EACH_CELL                                                             \
  SHARES;                                                                     \
  const int member = GLOBAL_ID % TEAM, first = GLOBAL_ID / TEAM * span; \
  for (int cell = first; cell < min(first + span, cells); cell++)
#define EACH_DEPTH(d) for (int d = member; d < depth; d += TEAM)

#if ALONG
#define START(d) ((int)((uint)(d) % vectors) * LANES)
#define PLACE(t, d) (t##_kept(cell) + t##_reduced((uint)(d) / vectors) + START(d) * t##_stride)
#else
#define START(d) (cell % vectors * LANES)
#define PLACE(t, d) (t##_kept(cell / vectors) + t##_reduced(d) + START(d) * t##_stride)
#endif
#define TAKE(d) READ(x, PLACE(x, d), length - START(d))
#define GIVE(d, v) WRITE(y, PLACE(y, d), length - START(d), v)

// Leaves in `total`, in every member, the combination of `term` over the cell's vectors `v`.
#define REDUCE(total, combine, neutral, term)                                    \
  vec total = neutral;                                                         \
  EACH_DEPTH(d) {                                                              \
    const vec v = TAKE(d);                                                     \
    total = combine(total, LANE < length - START(d) ? (term) : (vec)(neutral)); \
  }                                                                            \
  if (ALONG) {                                                                 \
    const Lanes parts = {total};                                               \
    total = parts.lane[0];                                                     \
    UNROLLED (int i = 1; i < LANES; i++) total = combine(total, parts.lane[i]); \
  }                                                                            \
  SHARE(total, combine)

#if TEAM > 1
#define SHARES LOCAL(vec, shares, TEAM, )
#define SHARE(total, combine)                                                  \
  shares[member] = total;                                                      \
  for (int rest = TEAM / 2; rest > 0; rest /= 2) {                             \
    barrier(CLK_LOCAL_MEM_FENCE);                                              \
    if (member < rest) shares[member] = combine(shares[member], shares[member + rest]); \
  }                                                                            \
  barrier(CLK_LOCAL_MEM_FENCE);                                                \
  total = shares[0];                                                           \
  barrier(CLK_LOCAL_MEM_FENCE);
#else
#define SHARES
#define SHARE(total, combine)
#endif

INLINE vec plus(vec a, vec b) { return a + b; }
INLINE vec times(vec a, vec b) { return a * b; }
