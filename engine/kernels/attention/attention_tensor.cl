// Attention in one pass on NVIDIA's tensor cores, with half inputs and float sums.
// A warp takes 16 x QUERY_TILES queries of one matrix, and 16 x KEY_TILES keys at a time. The first
// product leaves the scores in the registers from which the second one reads them.
// SPLIT (1 or WARPS) is the number of warps among which the keys of one block of queries are divided.
// A sum may take its terms in any order, so a work-item loads 8 neighbouring numbers of a query or a
// key, and LANES neighbouring numbers of a value, which become one column of LANES tiles.

#include "ptx.cl"

#define DEPTHS ((depth + 31) / 32)
#define PARTS ((width + 8 * LANES - 1) / (8 * LANES))
#define BITS CONCAT(HALF_BITS_, LANES)
#define EACH(i, count) UNROLLED (int i = 0; i < (count); i++)
// Row r of a tile has its results in sums[2 * r] and sums[2 * r + 1].
#define QUERY(t, r) (first + (t) * 16 + (r) * 8 + row_in_warp)
#define PIECE(tensor, row, d) \
  (depth % 32 == 0 || (d) * 32 + lane_in_row * 8 < depth \
       ? *(global const uint4*)(tensor + tensor##_offset + (row) + (d) * 32 + lane_in_row * 8) : (uint4)0)

typedef union { BITS whole; uint pair[LANES / 2]; } Pairs;

KERNEL_IN_GROUPS(attention_tensor, 32 * WARPS) {
  BEGIN_MMA(WARPS)
  const int id = LOCAL_ID, row_in_warp = id % 32 / 4, lane_in_row = id % 4;
  const int warp = (GROUP_ID * WARPS + id / 32) / SPLIT, team = id / 32 % SPLIT;
  const int matrix = min(warp / blocks, matrices - 1);
  const int first = warp % blocks * 16 * QUERY_TILES;

  uint4 query_parts[QUERY_TILES][DEPTHS][2];
  float sums[QUERY_TILES][PARTS][LANES][4], peak[QUERY_TILES][2], total[QUERY_TILES][2];
  EACH(t, QUERY_TILES) {
    EACH(d, DEPTHS) {
      const uint4 a = PIECE(x, x_matrix(matrix) + min(QUERY(t, 0), query_count - 1) * x_down, d);
      const uint4 b = PIECE(x, x_matrix(matrix) + min(QUERY(t, 1), query_count - 1) * x_down, d);
      query_parts[t][d][0] = (uint4)(a.x, b.x, a.y, b.y), query_parts[t][d][1] = (uint4)(a.z, b.z, a.w, b.w);
    }
    EACH(r, 2) peak[t][r] = -FLT_MAX, total[t][r] = 0.0f;
    EACH(p, PARTS) EACH(j, LANES) EACH(i, 4) sums[t][p][j][i] = 0.0f;
  }

  ROLLED (int round = 0; round * SPLIT * 16 * KEY_TILES < key_count; round++) {
    const int start = (round * SPLIT + team) * 16 * KEY_TILES;
    uint4 key_parts[2 * KEY_TILES][DEPTHS];
    Pairs value_parts[2 * KEY_TILES][2][PARTS];
    EACH(s, 2 * KEY_TILES) EACH(d, DEPTHS)
      key_parts[s][d] = PIECE(keys, keys_matrix(matrix) + min(start + s * 8 + row_in_warp, key_count - 1) * keys_stride, d);
    EACH(s, 2 * KEY_TILES) EACH(i, 2) EACH(p, PARTS) {
      const int key = min(start + s * 8 + lane_in_row * 2 + i, key_count - 1);
      const int channel = min((p * 8 + row_in_warp) * LANES, width - LANES);
      value_parts[s][i][p].whole =
          *(global const BITS*)(values + values_offset + values_matrix(matrix) + key * values_down + channel);
    }

    EACH(t, QUERY_TILES) {
      float scores[2 * KEY_TILES][4];
      EACH(s, 2 * KEY_TILES) {
        const int key = start + s * 8 + lane_in_row * 2;
        EACH(i, 4) scores[s][i] = 0.0f;
        EACH(d, DEPTHS) {
          MMA(scores[s], query_parts[t][d][0], key_parts[s][d].x, key_parts[s][d].y);
          MMA(scores[s], query_parts[t][d][1], key_parts[s][d].z, key_parts[s][d].w);
        }
        EACH(r, 2) {
          const int query = min(QUERY(t, r), query_count - 1);
          float2 shift = 0.0f;
#ifdef bias_type
          shift = *(global const float2*)(bias + (matrix % period * query_count + query) * bias_pitch + min(key, bias_pitch - 2));
#endif
          EACH(i, 2) {
            float score = MAD(scores[s][2 * r + i], SCALE, i ? shift.y : shift.x);
#ifdef addend_type
            score += 1.44269504f * GET(addend, addend_matrix(matrix) + query * addend_down +
                                                   min(key + i, key_count - 1) * addend_stride);
#endif
            scores[s][2 * r + i] = key_count % (SPLIT * 16 * KEY_TILES) && key + i >= key_count ? -FLT_MAX : score;
          }
        }
      }
      EACH(r, 2) {
        float higher = peak[t][r];
        EACH(s, 2 * KEY_TILES) higher = fmax(higher, fmax(scores[s][2 * r], scores[s][2 * r + 1]));
        higher = fmax(higher, ACROSS(higher, 1));
        higher = fmax(higher, ACROSS(higher, 2));
        const float rescale = native_exp2(peak[t][r] - higher);
        peak[t][r] = higher, total[t][r] *= rescale;
        EACH(s, 2 * KEY_TILES) EACH(i, 2)
          total[t][r] += scores[s][2 * r + i] = native_exp2(scores[s][2 * r + i] - higher);
        EACH(p, PARTS) EACH(j, LANES) EACH(i, 2) sums[t][p][j][2 * r + i] *= rescale;
      }
      EACH(s, KEY_TILES) {
        const float *low = scores[2 * s], *high = scores[2 * s + 1];
        const uint4 shares = (uint4)(two_halves(low[0], low[1]), two_halves(low[2], low[3]),
                                     two_halves(high[0], high[1]), two_halves(high[2], high[3]));
#define COLUMN(s) same_halves(value_parts[s][0][p].pair[j / 2], value_parts[s][1][p].pair[j / 2], j % 2)
        EACH(p, PARTS) EACH(j, LANES) MMA(sums[t][p][j], shares, COLUMN(2 * s), COLUMN(2 * s + 1));
      }
    }
  }

#if SPLIT > 1
  LOCAL(float, shares, SPLIT, [QUERY_TILES][2][PARTS * LANES * 2 + 2][32]);
#define SHARE(other, i) shares[other][t][r][i][id % 32]
  EACH(t, QUERY_TILES) EACH(r, 2) {
    SHARE(team, 0) = peak[t][r], SHARE(team, 1) = total[t][r];
    EACH(p, PARTS) EACH(j, LANES) EACH(i, 2) SHARE(team, 2 + (p * LANES + j) * 2 + i) = sums[t][p][j][2 * r + i];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH(t, QUERY_TILES) EACH(r, 2) {
    float highest = peak[t][r];
    EACH(other, SPLIT) highest = fmax(highest, SHARE(other, 0));
    EACH(other, SPLIT) {
      const float rescale = native_exp2(SHARE(other, 0) - highest);
      total[t][r] = MAD(rescale, SHARE(other, 1), other ? total[t][r] : 0.0f);
      EACH(p, PARTS) EACH(j, LANES) EACH(i, 2)
        sums[t][p][j][2 * r + i] = MAD(rescale, SHARE(other, 2 + (p * LANES + j) * 2 + i),
                                       other ? sums[t][p][j][2 * r + i] : 0.0f);
    }
  }
#endif
  EACH(t, QUERY_TILES) EACH(r, 2) {
    float sum = total[t][r];
    sum += ACROSS(sum, 1);
    sum += ACROSS(sum, 2);
    const float factor = 1.0f / sum;
    EACH(p, PARTS) EACH(i, 2) {
      const int channel = (p * 8 + lane_in_row * 2 + i) * LANES;
      float lanes[LANES];
      EACH(j, LANES) lanes[j] = sums[t][p][j][2 * r + i] * factor;
      const bool own = (2 * r + i) % SPLIT == team && warp < matrices * blocks;
      if (own && QUERY(t, r) < query_count && channel < width)
        WRITE(y, y_matrix(matrix) + QUERY(t, r) * y_down + channel * y_stride, LANES, VECTOR_OF(lanes));
    }
  }
}
