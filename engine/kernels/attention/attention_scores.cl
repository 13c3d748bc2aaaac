// The first of attention's three launches on a GPU with few registers: the scaled scores.
// y is [matrix][query][key], with `score_pitch` floats in a row. LANES is 4.
// A cell is one vector of keys for each of 4 queries.

#define EACH(i) UNROLLED (int i = 0; i < 4; i++)
#define WITHOUT_PADDING(v) (depth % 4 ? (LANE < depth - d ? (v) : 0.0f) : (v))
#define QUERY(i) min(first_query + (i), query_count - 1)
#define KEY(j) min(first_key + (j), key_count - 1)

#ifdef bias_type
#define BIAS(i) LOAD(bias, (matrix % period * query_count + QUERY(i)) * bias_pitch + first_key)
#else
#define BIAS(i) 0.0f
#endif
#ifdef addend_type
#define ADDEND_AT(i, j) GET(addend, addend_matrix(matrix) + QUERY(i) * addend_down + KEY(j) * addend_stride)
#define ADDEND(i) 1.44269504f * (vec)(ADDEND_AT(i, 0), ADDEND_AT(i, 1), ADDEND_AT(i, 2), ADDEND_AT(i, 3))
#else
#define ADDEND(i) 0.0f
#endif

INLINE float add_dot(float sum, vec a, vec b) {
  return MAD(a.w, b.w, MAD(a.z, b.z, MAD(a.y, b.y, MAD(a.x, b.x, sum))));
}

KERNEL(attention_scores) {
  EACH_ROW(row) EACH_COLUMN(column, row) {
    const int matrix = row / blocks, first_query = row % blocks * 4, first_key = column * 4;
    vec sums[4];
    EACH(i) sums[i] = 0.0f;
    ROLLED (int d = 0; d < OPAQUE(depth); d += 4) {
      vec key[4];
      EACH(j) key[j] = WITHOUT_PADDING(LOAD(keys, keys_matrix(matrix) + KEY(j) * keys_stride + d));
      EACH(i) {
        const vec query = WITHOUT_PADDING(LOAD(x, x_matrix(matrix) + QUERY(i) * x_down + d));
        sums[i] = (vec)(add_dot(sums[i].x, query, key[0]), add_dot(sums[i].y, query, key[1]),
                        add_dot(sums[i].z, query, key[2]), add_dot(sums[i].w, query, key[3]));
      }
    }
#define STORE_ROW(i, unused)                                                     \
  if (first_query + i < query_count)                                             \
    STORE(y, (matrix * query_count + first_query + i) * score_pitch + first_key, \
          SCALE * sums[i] + BIAS(i) + ADDEND(i));
    EACH_OF(4, 1, STORE_ROW)
  }
}
