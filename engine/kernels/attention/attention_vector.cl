// Attention in one pass, for CPUs. The lanes of a vector are queries, so the softmax needs no sums
// across lanes, and keys and values are read one number at a time in whatever layout they have.
// A cell is one PANEL of queries of one matrix. It takes KEYS keys at a time, and rescales its
// results whenever the greatest score rises (an online softmax).

#include "spin_wait.cl"
#include "register_tile.cl"

#define KEYS (40 * PIXELS)
#define LOG2_E 1.44269504f

// Transposes a square of LANES vectors. Each round separates the even lanes from the odd ones.
INLINE void transpose_square(vec* square) {
  UNROLLED (int size = 1; size < LANES; size *= 2) {
    vec before[LANES];
    UNROLLED (int i = 0; i < LANES; i++) before[i] = square[i];
    UNROLLED (int i = 0; i < LANES / 2; i++) {
      square[i] = (vec)(before[2 * i].even, before[2 * i + 1].even);
      square[i + LANES / 2] = (vec)(before[2 * i].odd, before[2 * i + 1].odd);
    }
  }
}

KERNEL(attention_vector) {
  SPIN_WAIT_BEGIN;
  vec queries[WIDEST][VECTORS], results[WIDEST + PIXELS][VECTORS];
  vec scores[KEYS][VECTORS];
  EACH_ROW(matrix) EACH_COLUMN(column, matrix) {
    const int first = column * PANEL, count = min(PANEL, query_count - first);
    global const keys_type* own_keys = keys + keys_offset + keys_matrix(matrix);
    global const values_type* own_values = values + values_offset + values_matrix(matrix);
    const int first_query = x_matrix(matrix) + first * x_down;
    ROLLED (int n = 0; n < VECTORS; n++)
      ROLLED (int d = 0; d < depth; d += LANES) {
        vec square[LANES];
        UNROLLED (int i = 0; i < LANES; i++)
          square[i] = LOAD(x, first_query + min(n * LANES + i, count - 1) * x_down + d);
        transpose_square(square);
        UNROLLED (int i = 0; i < LANES; i++) queries[d + i][n] = SCALE * square[i];
      }
    vec peak[VECTORS], total[VECTORS];
    EACH_VECTOR(n) peak[n] = -FLT_MAX, total[n] = 0.0f;

    for (int start = 0; start < key_count; start += KEYS) {
      const int length = min(KEYS, key_count - start);
      vec new_peak[VECTORS], rescale[VECTORS];
      EACH_VECTOR(n) new_peak[n] = peak[n];
      for (int key = 0; key < length; key += PIXELS) {
        vec sums[PIXELS][VECTORS];
        global const keys_type* sources[PIXELS];
        EACH_PIXEL(p) {
          const int own = start + min(key + p, length - 1);
          sources[p] = own_keys + own * keys_stride;
          EACH_VECTOR(n) {
            sums[p][n] = 0.0f;
#ifdef bias_type
            sums[p][n] = LOAD(bias, (matrix % period * key_count + own) * bias_pitch + first + n * LANES);
#endif
#ifdef addend_type
            const int query = min(first + n * LANES, query_count - 1);
            sums[p][n] += LOG2_E * CONCAT(read_, addend_type)(
                addend + addend_offset + addend_matrix(matrix) + query * addend_down + own * addend_stride,
                addend_down, query_count - query, 0);
#endif
          }
        }
        _Pragma("unroll 2") for (size_t d = 0; d < depth; d++)
          MULTIPLY(CONCAT(get_, keys_type)(sources[p] + d), queries[d][n])
        EACH_PIXEL(p) EACH_VECTOR(n) {
          scores[key + p][n] = sums[p][n];
          new_peak[n] = at_least(new_peak[n], sums[p][n]);
        }
      }
      EACH_VECTOR(n) {
        rescale[n] = power_of_two(at_least(peak[n] - new_peak[n], -100.0f));
        peak[n] = new_peak[n], total[n] *= rescale[n];
      }
      for (int key = 0; key < length; key++) EACH_VECTOR(n)
        total[n] += scores[key][n] = power_of_two(at_least(scores[key][n] - peak[n], -100.0f));

      for (int channel = 0; channel < width; channel += PIXELS) {
        // The last tile moves back, so that it reads no further than a value's padding.
        const int from = max(min(channel, width - PIXELS), 0);
        vec sums[PIXELS][VECTORS];
        EACH_PIXEL(p) EACH_VECTOR(n) sums[p][n] = start ? results[from + p][n] * rescale[n] : 0.0f;
        global const values_type* source = own_values + start * values_down + from;
        _Pragma("unroll 2") for (size_t key = 0; key < length; key++, source += values_down)
          MULTIPLY(CONCAT(get_, values_type)(source + (NARROW ? min(p, width - 1) : p)), scores[key][n])
        EACH_PIXEL(p) if (from + p >= channel) EACH_VECTOR(n) results[from + p][n] = sums[p][n];
      }
    }

    EACH_VECTOR(n) total[n] = 1.0f / total[n];
    global y_type* output = y + y_offset + y_matrix(matrix) + first * y_down;
    ROLLED (int n = 0; n * LANES < count; n++)
      ROLLED (int d = 0; d < width; d += LANES) {
        vec square[LANES];
        UNROLLED (int i = 0; i < LANES; i++) square[i] = results[min(d + i, width - 1)][n] * total[n];
        transpose_square(square);
        ROLLED (int q = n * LANES; q < min((n + 1) * LANES, count); q++)
          CONCAT(write_, y_type)(output + q * y_down + d * y_stride, y_stride, width - d, 0,
                                 square[q - n * LANES]);
      }
  }
  SPIN_WAIT_END;
}
