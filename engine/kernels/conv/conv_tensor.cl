// Convolution on NVIDIA's tensor cores: halves in, float sums. PIECE is 8.
// Operands go from memory straight into registers. That works because a sum may take its terms
// in any order: a work-item loads one whole piece, and the packed weights follow that order.
// Filters are the rows of the instruction's tile, ordered so that a work-item ends with LANES
// neighbouring ones. `weights` is [group][block of filters][step][half][tile][work-item][8].
// A warp makes 8 x LANES filters of 8 x PIXELS pixels, 4 pieces a step.
// A work-group is WARPS_DOWN x WARPS_ACROSS such tiles, each shared out over SPLIT warps.
// STAGES (1..4): the steps that are in flight from memory at once.

#include "ptx.cl"
#include "gather_window.cl"

#define TILES (LANES / 2)
#define WARPS (WARPS_DOWN * WARPS_ACROSS)
#define ROUNDS ((steps + SPLIT - 1) / SPLIT)

INLINE uint4 fetch_input(global const x_type* x, Corner corner, Piece piece, bool real) {
#if PLANAR
  float v[8];
  UNROLLED (int tap = 0; tap < 8; tap++) v[tap] = real ? planar_value(x, corner, piece, tap) : 0.0f;
  return (uint4)(two_halves(v[0], v[1]), two_halves(v[2], v[3]),
                 two_halves(v[4], v[5]), two_halves(v[6], v[7]));
#else
  uint4 bits = 0;
  if (real && within(corner, piece, 0))
    bits = *(global const uint4*)(x + corner.start + piece.shift);
  if (channels % 8) bits &= as_uint4((short8)(0, 1, 2, 3, 4, 5, 6, 7) < (short)min(piece.count, 8));
  return bits;
#endif
}

#define FETCH_ROUND(stage, round)                                                      \
  {                                                                                    \
    const uint step = (round) * SPLIT + team, index = step * 4 + quarter;              \
    const Piece piece = piece_at(index);                                               \
    const bool real = pieces % (4 * SPLIT) == 0 || index < pieces;                     \
    const uint safe = steps % SPLIT ? min(step, (uint)steps - 1) : step;               \
    UNROLLED (int t = 0; t < 2 * TILES; t++) \
      factors[stage][t] = own_weights[(safe * 2 * TILES + t) * 32]; \
    UNROLLED (int p = 0; p < PIXELS; p++) \
      inputs[stage][p] = fetch_input(x, corners[p], piece, real); \
  }

kernel __attribute__((reqd_work_group_size(32 * WARPS * SPLIT, 1, 1))) void conv_tensor(ARGUMENTS) {
  BEGIN_MMA
  const uint id = get_local_id(0), eighth = id % 32 / 4, quarter = id % 4;
  const uint warp = id / 32 % WARPS, team = SPLIT > 1 ? id / (32 * WARPS) : 0;
  const int block = GROUP_ID % filter_tiles * WARPS_ACROSS + warp % WARPS_ACROSS;
  const int first_pixel =
      GROUP_ID / filter_tiles % pixel_tiles * TILE_PIXELS + warp / WARPS_ACROSS * 8 * PIXELS;
  const int group = groups > 1 ? GROUP_ID / (filter_tiles * pixel_tiles) : 0;
  global const uint4* own_weights =
      (global const uint4*)weights + id % 32 +
      (group * blocks + min(block, blocks - 1)) * steps * 2 * TILES * 32;

  Corner corners[PIXELS];
  float sums[PIXELS][TILES][4];
  UNROLLED (int p = 0; p < PIXELS; p++) {
    corners[p] = corner_of(first_pixel + p * 8 + eighth, group);
    UNROLLED (int i = 0; i < TILES * 4; i++) sums[p][i / 4][i % 4] = 0.0f;
  }

  uint4 inputs[STAGES][PIXELS], factors[STAGES][2 * TILES];
  UNROLLED (int s = 0; s < STAGES - 1; s++) if (s < ROUNDS) FETCH_ROUND(s, s)
  ROLLED (int first = 0; first < ROUNDS; first += STAGES) {
    UNROLLED (int s = 0; s < STAGES; s++) {
      if (first + s + STAGES - 1 < ROUNDS)
        FETCH_ROUND((s + STAGES - 1) % STAGES, first + s + STAGES - 1)
      if (ROUNDS % STAGES && first + s >= ROUNDS) continue;
      UNROLLED (int p = 0; p < PIXELS; p++) UNROLLED (int t = 0; t < TILES; t++)
        MMA(sums[p][t], factors[s][t], inputs[s][p].x, inputs[s][p].y);
      UNROLLED (int p = 0; p < PIXELS; p++) UNROLLED (int t = 0; t < TILES; t++)
        MMA(sums[p][t], factors[s][TILES + t], inputs[s][p].z, inputs[s][p].w);
    }
  }

  // A work-item holds two neighbouring pixels of every eight: slot 2p and slot 2p + 1.
#define SUM(slot, i) sums[(slot) / 2][(i) / 2][(i) % 2 * 2 + (slot) % 2]
  const int filter = (block * 8 + eighth) * LANES, channel = group * filters + filter;
#if SPLIT > 1
  local float shares[SPLIT][2 * PIXELS][LANES][32 * WARPS];
  UNROLLED (int slot = 0; slot < 2 * PIXELS; slot++) UNROLLED (int i = 0; i < LANES; i++)
    shares[team][slot][i][id % (32 * WARPS)] = SUM(slot, i);
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
  if (filters % (8 * LANES * WARPS_ACROSS) && filter >= filters) return;
  const vec shift = LOAD(bias, channel);
  UNROLLED (int turn = 0; turn < 2 * PIXELS; turn += SPLIT) {
    const int slot = turn + team, pixel = first_pixel + slot / 2 * 8 + quarter * 2 + slot % 2;
    if (slot >= 2 * PIXELS || (pixels % TILE_PIXELS && pixel >= pixels)) continue;
    Lanes total = {shift};
    UNROLLED (int i = 0; i < LANES; i++) {
#if SPLIT > 1
      UNROLLED (int other = 0; other < SPLIT; other++)
        total.lane[i] += shares[other][slot][i][id % (32 * WARPS)];
#else
      total.lane[i] += SUM(turn, i);
#endif
    }
    FINISH(total.whole, pixel, channel);
  }
}
