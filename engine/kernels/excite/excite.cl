// A squeeze-and-excite gate for GPUs: the mean of x over its `area` pixels, then two dense layers.
// A work-group takes one image, and keeps the intermediate vectors in local memory.
// Weights are [input][output], in whole vectors of outputs.

#define VECTORS(count) (((count) + LANES - 1) / LANES)
#define COLUMNS(count) (VECTORS(count) < GROUP ? VECTORS(count) : GROUP)

// For each vector `v` of `count` outputs, this adds `term` up over k from 0 to `depth`, and then
// executes `finish` with the result in `sum`.
#define COLUMN_SUMS(count, depth, term, finish)                                   \
  ROLLED (int first = 0; first < VECTORS(count); first += COLUMNS(count)) {       \
    const int v = first + id % COLUMNS(count), slice = id / COLUMNS(count);       \
    const int slices = GROUP / COLUMNS(count);                                    \
    vec sum = 0.0f;                                                               \
    if (slice < slices && v < VECTORS(count))                                     \
      _Pragma("unroll 16") for (int k = slice; k < (depth); k += slices) sum += term; \
    partial_sums[id] = sum;                                                             \
    barrier(CLK_LOCAL_MEM_FENCE);                                                 \
    if (slice == 0 && v < VECTORS(count)) {                                       \
      for (int other = 1; other < slices; other++) sum += partial_sums[other * COLUMNS(count) + id]; \
      finish;                                                                     \
    }                                                                             \
    barrier(CLK_LOCAL_MEM_FENCE);                                                 \
  }
#define TERM(inputs, matrix, count) \
  ((local const float*)inputs)[k] * LOAD(matrix, (k * VECTORS(count) + v) * LANES)

KERNEL_IN_GROUPS(excite, GROUP) {
  LOCAL(vec, partial_sums, GROUP, );
  LOCAL(vec, means, VECTORS(channels), );
  LOCAL(vec, middle, VECTORS(hidden), );
  const int id = LOCAL_ID, image = GROUP_ID;
  COLUMN_SUMS(channels, area, AT_PIXEL(x, image * area + k, v * LANES), means[v] = sum * (1.0f / area))
  COLUMN_SUMS(hidden, channels, TERM(means, squeeze_weights, hidden),
              middle[v] = squeeze_epilogue(sum + LOAD(squeeze_bias, v * LANES)))
  COLUMN_SUMS(filters, hidden, TERM(middle, weights, filters),
              FINISH(sum + LOAD(bias, v * LANES), image, v * LANES))
}
