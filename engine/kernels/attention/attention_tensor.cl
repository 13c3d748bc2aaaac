// Attention in one pass on NVIDIA's tensor cores: halves in, float sums. Nothing is staged.
// A warp takes 16 x TILES queries of one matrix, and 16 x STEPS keys at a time. The scores come out
// of the first product in the very places in which the second wants them.
// SPLIT (1 or WARPS): the warps that share out the keys of one such block of queries.
// A sum may take its terms in any order, so a work-item loads 8 neighbouring numbers of a query or
// a key. It loads LANES neighbours of a value, as the columns `eighth` of LANES tiles.

#include "ptx.cl"

#define DEPTHS ((depth + 31) / 32)
#define PARTS ((width + 8 * LANES - 1) / (8 * LANES))
#define BITS CONCAT(HALF_BITS_, LANES)
#define EACH(i, count) UNROLLED (int i = 0; i < (count); i++)
// Of row r of the tile: sums[2 * r] and sums[2 * r + 1].
#define QUERY(t, r) (first + (t) * 16 + (r) * 8 + eighth)
#define PIECE(tensor, row, d) \
  (depth % 32 == 0 || (d) * 32 + quarter * 8 < depth \
       ? *(global const uint4*)(tensor + tensor##_offset + (row) + (d) * 32 + quarter * 8) : (uint4)0)

typedef union { BITS whole; uint pair[LANES / 2]; } Pairs;

KERNEL_IN_GROUPS(attention_tensor, 32 * WARPS) {
  BEGIN_MMA(WARPS)
  const int id = LOCAL_ID, eighth = id % 32 / 4, quarter = id % 4;
  const int warp = (GROUP_ID * WARPS + id / 32) / SPLIT, team = id / 32 % SPLIT;
  const int matrix = min(warp / blocks, matrices - 1);
  const int first = warp % blocks * 16 * TILES;

  uint4 asked[TILES][DEPTHS][2];
  float sums[TILES][PARTS][LANES][4], peak[TILES][2], total[TILES][2];
  EACH(t, TILES) {
    EACH(d, DEPTHS) {
      const uint4 a = PIECE(x, x_matrix(matrix) + min(QUERY(t, 0), query_count - 1) * x_down, d);
      const uint4 b = PIECE(x, x_matrix(matrix) + min(QUERY(t, 1), query_count - 1) * x_down, d);
      asked[t][d][0] = (uint4)(a.x, b.x, a.y, b.y), asked[t][d][1] = (uint4)(a.z, b.z, a.w, b.w);
    }
    EACH(r, 2) peak[t][r] = -FLT_MAX, total[t][r] = 0.0f;
    EACH(p, PARTS) EACH(j, LANES) EACH(i, 4) sums[t][p][j][i] = 0.0f;
  }

  ROLLED (int round = 0; round * SPLIT * 16 * STEPS < key_count; round++) {
    const int start = (round * SPLIT + team) * 16 * STEPS;
    uint4 known[2 * STEPS][DEPTHS];
    Pairs held[2 * STEPS][2][PARTS];
    EACH(s, 2 * STEPS) EACH(d, DEPTHS)
      known[s][d] = PIECE(keys, keys_matrix(matrix) + min(start + s * 8 + eighth, key_count - 1) * keys_stride, d);
    EACH(s, 2 * STEPS) EACH(i, 2) EACH(p, PARTS) {
      const int key = min(start + s * 8 + quarter * 2 + i, key_count - 1);
      const int channel = min((p * 8 + eighth) * LANES, width - LANES);
      held[s][i][p].whole =
          *(global const BITS*)(values + values_offset + values_matrix(matrix) + key * values_down + channel);
    }

    EACH(t, TILES) {
      float scores[2 * STEPS][4];
      EACH(s, 2 * STEPS) {
        const int key = start + s * 8 + quarter * 2;
        EACH(i, 4) scores[s][i] = 0.0f;
        EACH(d, DEPTHS) {
          MMA(scores[s], asked[t][d][0], known[s][d].x, known[s][d].y);
          MMA(scores[s], asked[t][d][1], known[s][d].z, known[s][d].w);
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
            scores[s][2 * r + i] = key_count % (SPLIT * 16 * STEPS) && key + i >= key_count ? -FLT_MAX : score;
          }
        }
      }
      EACH(r, 2) {
        float higher = peak[t][r];
        EACH(s, 2 * STEPS) higher = fmax(higher, fmax(scores[s][2 * r], scores[s][2 * r + 1]));
        higher = fmax(higher, ACROSS(higher, 1));
        higher = fmax(higher, ACROSS(higher, 2));
        const float fading = native_exp2(peak[t][r] - higher);
        peak[t][r] = higher, total[t][r] *= fading;
        EACH(s, 2 * STEPS) EACH(i, 2)
          total[t][r] += scores[s][2 * r + i] = native_exp2(scores[s][2 * r + i] - higher);
        EACH(p, PARTS) EACH(j, LANES) EACH(i, 2) sums[t][p][j][2 * r + i] *= fading;
      }
      EACH(s, STEPS) {
        const float *low = scores[2 * s], *high = scores[2 * s + 1];
        const uint4 shares = (uint4)(two_halves(low[0], low[1]), two_halves(low[2], low[3]),
                                     two_halves(high[0], high[1]), two_halves(high[2], high[3]));
#define COLUMN(s) same_halves(held[s][0][p].pair[j / 2], held[s][1][p].pair[j / 2], j % 2)
        EACH(p, PARTS) EACH(j, LANES) MMA(sums[t][p][j], shares, COLUMN(2 * s), COLUMN(2 * s + 1));
      }
    }
  }

#if SPLIT > 1
  LOCAL(float, shares, SPLIT, [TILES][2][PARTS * LANES * 2 + 2][32]);
#define SHARE(other, i) shares[other][t][r][i][id % 32]
  EACH(t, TILES) EACH(r, 2) {
    SHARE(team, 0) = peak[t][r], SHARE(team, 1) = total[t][r];
    EACH(p, PARTS) EACH(j, LANES) EACH(i, 2) SHARE(team, 2 + (p * LANES + j) * 2 + i) = sums[t][p][j][2 * r + i];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH(t, TILES) EACH(r, 2) {
    float highest = peak[t][r];
    EACH(other, SPLIT) highest = fmax(highest, SHARE(other, 0));
    EACH(other, SPLIT) {
      const float fading = native_exp2(SHARE(other, 0) - highest);
      total[t][r] = MAD(fading, SHARE(other, 1), other ? total[t][r] : 0.0f);
      EACH(p, PARTS) EACH(j, LANES) EACH(i, 2)
        sums[t][p][j][2 * r + i] = MAD(fading, SHARE(other, 2 + (p * LANES + j) * 2 + i),
                                       other ? sums[t][p][j][2 * r + i] : 0.0f);
    }
  }
#endif
  EACH(t, TILES) EACH(r, 2) {
    float sum = total[t][r];
    sum += ACROSS(sum, 1);
    sum += ACROSS(sum, 2);
    const float factor = 1.0f / sum;
    EACH(p, PARTS) EACH(i, 2) {
      const int channel = (p * 8 + quarter * 2 + i) * LANES;
      Lanes v;
      EACH(j, LANES) v.lane[j] = sums[t][p][j][2 * r + i] * factor;
      const bool own = (2 * r + i) % SPLIT == team && warp < matrices * blocks;
      if (own && QUERY(t, r) < query_count && channel < width)
        WRITE(y, y_matrix(matrix) + QUERY(t, r) * y_down + channel * y_stride, LANES, v.whole);
    }
  }
}
