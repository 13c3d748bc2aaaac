// The loops of the kernels that reduce whole axes of a tensor with any strides.
// A team of TEAM work-items takes one of `cells`, and goes through its `depth` vectors together.
// With LANES_ARE_REDUCED, a vector's lanes lie along the reduced axes, and are combined at the end.
// Otherwise they lie along a kept axis, so a cell is LANES independent results.
// Either way, that axis has `length` elements in `vectors` vectors.

// Teams of one need no work-group to themselves.
#define EACH_CELL                                                             \
  DECLARE_PARTIAL_RESULTS;                                                                     \
  const int member = GLOBAL_ID % TEAM, first = GLOBAL_ID / TEAM * span; \
  for (int cell = first; cell < min(first + span, cells); cell++)
#define EACH_DEPTH(d) for (int d = member; d < depth; d += TEAM)

#if LANES_ARE_REDUCED
#define START(d) ((int)((uint)(d) % vectors) * LANES)
#define OFFSET(t, d) (t##_kept(cell) + t##_reduced((uint)(d) / vectors) + START(d) * t##_stride)
#else
#define START(d) (cell % vectors * LANES)
#define OFFSET(t, d) (t##_kept(cell / vectors) + t##_reduced(d) + START(d) * t##_stride)
#endif
#define READ_AT(d) READ(x, OFFSET(x, d), length - START(d))
#define WRITE_AT(d, v) WRITE(y, OFFSET(y, d), length - START(d), v)

#define COMBINE_LANE(combine, i, name) combined = combine(combined, parts.name)

// This combines `term` over the cell's vectors `v`, and gives every member the result in `total`.
#define REDUCE(total, combine, neutral, term)                                    \
  vec total = neutral;                                                         \
  EACH_DEPTH(d) {                                                              \
    const vec v = READ_AT(d);                                                     \
    total = combine(total, LANE < length - START(d) ? (term) : (vec)(neutral)); \
  }                                                                            \
  if (LANES_ARE_REDUCED) {                                                     \
    const vec parts = total;                                                   \
    vec combined = neutral;                                                    \
    CONCAT(LIST_, LANES)(COMBINE_LANE, combine);                               \
    total = combined;                                                          \
  }                                                                            \
  COMBINE_TEAM(total, combine)

#if TEAM > 1
#define DECLARE_PARTIAL_RESULTS LOCAL(vec, partial_results, TEAM, )
#define COMBINE_TEAM(total, combine)                                                  \
  partial_results[member] = total;                                                      \
  for (int rest = TEAM / 2; rest > 0; rest /= 2) {                             \
    barrier(CLK_LOCAL_MEM_FENCE);                                              \
    if (member < rest) partial_results[member] = combine(partial_results[member], partial_results[member + rest]); \
  }                                                                            \
  barrier(CLK_LOCAL_MEM_FENCE);                                                \
  total = partial_results[0];                                                           \
  barrier(CLK_LOCAL_MEM_FENCE);
#else
#define DECLARE_PARTIAL_RESULTS
#define COMBINE_TEAM(total, combine)
#endif

INLINE vec plus(vec a, vec b) { return a + b; }
INLINE vec times(vec a, vec b) { return a * b; }
