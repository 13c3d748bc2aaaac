// Convolution of 8-bit tensors on NVIDIA's tensor cores. Its tiles, knobs and order of weights are
// those of conv_tensor.cl, with a segment of 16 bytes in place of a piece.
// With OFFSETS, one more product sums each pixel's inputs, and `offsets` times that sum is added.

#include "ptx.cl"
#include "requantise.cl"
#include "gather_bytes.cl"

#define TILES (LANES * VECTORS / 2)
#define WARPS (WARPS_DOWN * WARPS_ACROSS)
#define ROUNDS ((slices + SPLIT - 1) / SPLIT)
#define EACH_BAND(p) UNROLLED (int p = 0; p < PIXELS; p++)

typedef union { ivec whole; int lane[LANES]; } Totals;

#define FETCH_ROUND(stage, round)                                                        \
  {                                                                                      \
    const uint slice = (round) * SPLIT + team, index = slice * 4 + lane_in_row;                \
    const Segment segment = segment_at(index);                                           \
    const bool real = segments % (4 * SPLIT) == 0 || index < segments;                   \
    const uint safe = slices % SPLIT ? min(slice, (uint)slices - 1) : slice;                 \
    UNROLLED (int t = 0; t < 2 * TILES; t++)                                             \
      weight_parts[stage][t] = own_weights[(safe * 2 * TILES + t) * 32];                         \
    EACH_BAND(p) inputs[stage][p] = fetch_bytes(x, corners[p], segment, real);           \
  }

KERNEL_IN_GROUPS(conv_mma, 32 * WARPS * SPLIT) {
  BEGIN_MMA(WARPS * SPLIT)
  const uint id = LOCAL_ID, row_in_warp = id % 32 / 4, lane_in_row = id % 4;
  const uint warp = id / 32 % WARPS, team = SPLIT > 1 ? id / (32 * WARPS) : 0;
  const int block = GROUP_ID % filter_tiles * WARPS_ACROSS + warp % WARPS_ACROSS;
  const int first =
      GROUP_ID / (filter_tiles * groups) * TILE_PIXELS + warp / WARPS_ACROSS * 8 * PIXELS;
  const int group = GROUP_ID / filter_tiles % groups, safe_block = min(block, blocks - 1);
  global const uint4* own_weights =
      (global const uint4*)weights + id % 32 + (group * blocks + safe_block) * slices * 2 * TILES * 32;

  // A work-item holds two neighbouring pixels of every eight: slot 2p and slot 2p + 1.
#define SUM(slot, i) sums[(slot) / 2][(i) / 2][(i) % 2 * 2 + (slot) % 2]
#define OF_FILTERS(table, n) \
  {INTEGERS_AT(table, group * filters + ((safe_block * VECTORS + n) * 8 + row_in_warp) * LANES)}
#define EACH_SUM(slot, i) \
  UNROLLED (int slot = 0; slot < 2 * PIXELS; slot++) UNROLLED (int i = 0; i < LANES; i++)
  Corner corners[PIXELS];
  int sums[PIXELS][TILES + OFFSETS][4] = {0};
  EACH_BAND(p) corners[p] = corner_of(first + p * 8 + row_in_warp, group);
  uint4 inputs[STAGES][PIXELS], weight_parts[STAGES][2 * TILES];
  UNROLLED (int s = 0; s < STAGES - 1; s++) if (s < ROUNDS) FETCH_ROUND(s, s)
  if (team == 0) UNROLLED (int n = 0; n < VECTORS; n++) {
    const Totals start = OF_FILTERS(starts, n);
    EACH_SUM(slot, i) SUM(slot, n * LANES + i) = start.lane[i];
  }

  ROLLED (int round = 0; round < ROUNDS; round += STAGES) {
    UNROLLED (int s = 0; s < STAGES; s++) {
      if (round + s + STAGES - 1 < ROUNDS)
        FETCH_ROUND((s + STAGES - 1) % STAGES, round + s + STAGES - 1)
      if (ROUNDS % STAGES && round + s >= ROUNDS) continue;
      EACH_BAND(p) UNROLLED (int t = 0; t < TILES + OFFSETS; t++)
        MMA(sums[p][t], t < TILES ? weight_parts[s][t] : (uint4)0x01010101, inputs[s][p].x, inputs[s][p].y);
      EACH_BAND(p) UNROLLED (int t = 0; t < TILES + OFFSETS; t++)
        MMA(sums[p][t], t < TILES ? weight_parts[s][TILES + t] : (uint4)0x01010101, inputs[s][p].z,
            inputs[s][p].w);
    }
  }
#if OFFSETS
  UNROLLED (int n = 0; n < VECTORS; n++) {
    const Totals added = OF_FILTERS(offsets, n);
    EACH_SUM(slot, i) SUM(slot, n * LANES + i) += added.lane[i] * SUM(slot, 2 * TILES);
  }
#endif

#if SPLIT > 1
  LOCAL(int, partial_sums, SPLIT, [2 * PIXELS][2 * TILES][32 * WARPS]);
  UNROLLED (int n = 0; n < VECTORS; n++) EACH_SUM(slot, i)
    partial_sums[team][slot][n * LANES + i][id % (32 * WARPS)] = SUM(slot, n * LANES + i);
  barrier(CLK_LOCAL_MEM_FENCE);
#define ADD_UP(total, i) \
  total = 0;             \
  UNROLLED (int other = 0; other < SPLIT; other++) total += partial_sums[other][slot][i][id % (32 * WARPS)];
#else
#define ADD_UP(total, i) total = SUM(turn, i);
#endif
#define STORE_RESULTS(wanted)                                                              \
  UNROLLED (int turn = 0; turn < 2 * PIXELS; turn += SPLIT) {                     \
    const int slot = turn + team, pixel = first + slot / 2 * 8 + lane_in_row * 2 + slot % 2; \
    if ((2 * PIXELS % SPLIT && slot >= 2 * PIXELS) || !(wanted)) continue;        \
    Totals total;                                                                 \
    UNROLLED (int i = 0; i < LANES; i++) { ADD_UP(total.lane[i], n * LANES + i) } \
    FINISH(DEQUANTISE(total.whole, pixel, channel), pixel, channel);                    \
  }
  UNROLLED (int n = 0; n < VECTORS; n++) {
    const int filter = ((block * VECTORS + n) * 8 + row_in_warp) * LANES, channel = group * filters + filter;
    if (filters % (16 * TILES * WARPS_ACROSS) && filter >= filters) return;
    if (pixels % TILE_PIXELS == 0 || first + 8 * PIXELS <= pixels) { STORE_RESULTS(true) }
    else { STORE_RESULTS(pixel < pixels) }
  }
}
