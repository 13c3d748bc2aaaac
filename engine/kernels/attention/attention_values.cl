// The last of attention's three launches: the product of the softmax's `weights` and the values.
// A cell is one vector of outputs for each of QUERIES queries. LANES is 4.

#define EACH_QUERY(i) UNROLLED (int i = 0; i < QUERIES; i++)

KERNEL(attention_values) {
  EACH_ROW(row) EACH_COLUMN(column, row) {
    const int matrix = row / blocks, first_query = row % blocks * QUERIES, start = column * 4;
    const int first_value = values_matrix(matrix) + start;
    vec sums[QUERIES];
    EACH_QUERY(i) sums[i] = 0.0f;
    ROLLED (int key = 0; key < OPAQUE(key_count); key += 4) {
      vec v[4];
      // The weights after the last key are zeros, so that key's value can stand in for the rest.
      UNROLLED (int j = 0; j < 4; j++)
        v[j] = LOAD(values, first_value + min(key + j, key_count - 1) * values_down);
      EACH_QUERY(i) {
        const int query = min(first_query + i, query_count - 1);
        const vec w = LOAD(weights, (matrix * query_count + query) * score_pitch + key);
        sums[i] = MAD(w.w, v[3], MAD(w.z, v[2], MAD(w.y, v[1], MAD(w.x, v[0], sums[i]))));
      }
    }
#define STORE_ROW(i, unused)                                                                  \
  if (first_query + i < query_count)                                                          \
    WRITE(y, y_matrix(matrix) + (first_query + i) * y_down + start * y_stride, width - start, sums[i]);
    EACH_OF(QUERIES, 1, STORE_ROW)
  }
}
