// Attention in one pass, for any GPU. LANES is 4. A work-item holds one query and its sums.
// A work-group takes QUERIES queries of one matrix, whose work-items read the same key at once.
// The keys are divided among SPLIT teams, which gives a small layer enough work-items.

#define DEPTH ((depth + 3) / 4)
#define WIDTH ((width + 3) / 4)
#define REAL(v, i) (depth % 4 ? (LANE < depth - (i) * 4 ? (v) : 0.0f) : (v))
#define RAISED(v) power_of_two((vec)fmax(v, -100.0f)).x

KERNEL_IN_GROUPS(attention_split, QUERIES * SPLIT) {
  const int id = LOCAL_ID, team = id / QUERIES, matrix = GROUP_ID / blocks;
  const int wanted = GROUP_ID % blocks * QUERIES + id % QUERIES, query = min(wanted, query_count - 1);
  vec query_vectors[DEPTH], sums[WIDTH];
  UNROLLED (int i = 0; i < DEPTH; i++)
    query_vectors[i] = SCALE * REAL(LOAD(x, x_matrix(matrix) + query * x_down + i * 4), i);
  UNROLLED (int i = 0; i < WIDTH; i++) sums[i] = 0.0f;
  float peak = -FLT_MAX, total = 0.0f;

  ROLLED (int key = team; key < key_count; key += SPLIT) {
    vec products = 0.0f;
    UNROLLED (int i = 0; i < DEPTH; i++)
      products = MAD(query_vectors[i], REAL(LOAD(keys, keys_matrix(matrix) + key * keys_stride + i * 4), i), products);
    float score = lane_sum(products);
#ifdef bias_type
    score += bias[(matrix % period * key_count + key) * bias_pitch + query];
#endif
#ifdef addend_type
    score += 1.44269504f * GET(addend, addend_matrix(matrix) + query * addend_down + key * addend_stride);
#endif
    if (score > peak) {
      const float rescale = RAISED(peak - score);
      UNROLLED (int i = 0; i < WIDTH; i++) sums[i] *= rescale;
      total *= rescale, peak = score;
    }
    const float weight = power_of_two(at_least(score - peak, -100.0f)).x;
    total += weight;
    UNROLLED (int i = 0; i < WIDTH; i++)
      sums[i] = MAD(weight, LOAD(values, values_matrix(matrix) + key * values_down + i * 4), sums[i]);
  }

#if SPLIT > 1
  LOCAL(vec, partial_results, SPLIT, [QUERIES]);
  const int own = id % QUERIES;
  partial_results[team][own] = (vec)(peak, total, 0.0f, 0.0f);
  barrier(CLK_LOCAL_MEM_FENCE);
  float highest = peak;
  for (int t = 0; t < SPLIT; t++) highest = fmax(highest, partial_results[t][own].x);
  total = 0.0f;
  for (int t = 0; t < SPLIT; t++) total += partial_results[t][own].y * RAISED(partial_results[t][own].x - highest);
  const float factor = RAISED(peak - highest) / total;
#else
  const float factor = 1.0f / total;
#endif
  UNROLLED (int i = 0; i < WIDTH; i++) {
    vec sum = sums[i] * factor;
#if SPLIT > 1
    barrier(CLK_LOCAL_MEM_FENCE);
    partial_results[team][own] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (team == 0) for (int t = 1; t < SPLIT; t++) sum += partial_results[t][own];
#endif
    if (team == 0 && wanted < query_count)
      WRITE(y, y_matrix(matrix) + query * y_down + i * 4 * y_stride, width - i * 4, sum);
  }
}
