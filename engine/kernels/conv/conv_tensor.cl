// Convolution on NVIDIA's tensor cores, with float sums. A piece is 8 halves, or with TF32 4 floats,
// and a slice is 4 pieces. Operands go from memory straight into registers. That works because a sum
// may take its terms in any order: a work-item loads one whole piece, and the packed weights follow.
// Filters are the rows of the instruction's tile, ordered so that a work-item ends with VECTORS runs
// of LANES neighbours. `weights` is [group][block of filters][slice][half][tile][work-item][piece].
// A warp computes 8 x LANES x VECTORS filters of 8 x PIXELS pixels, one slice at a time.
// A work-group has WARPS_DOWN x WARPS_ACROSS such tiles, and each is divided among SPLIT warps.
// STAGES (1..4) is the number of slices that are being loaded at once.
// With PATCHES, the input is PLANAR floats, and each row of a window is whole, aligned float4s.
// With NORMALISES, a layer norm is applied to x. Its moments come from one more product, and it is
// applied to the sums, for which `weight_sums` has the sum of each filter's weights.

#include "ptx.cl"
#include "gather_window.cl"

#define TILES (LANES * VECTORS / 2)
#define WARPS (WARPS_DOWN * WARPS_ACROSS)
#define ROUNDS ((slices + SPLIT - 1) / SPLIT)

typedef union { float lane[PIECE]; vec part[PIECE / LANES]; } Values;

INLINE uint4 packed(const float* v) {
#if TF32
  return as_uint4((float4)(v[0], v[1], v[2], v[3]));
#else
  return (uint4)(two_halves(v[0], v[1]), two_halves(v[2], v[3]),
                 two_halves(v[4], v[5]), two_halves(v[6], v[7]));
#endif
}

INLINE uint4 only_first(uint4 bits, int count) {
#if TF32
  return bits & as_uint4((int4)(0, 1, 2, 3) < count);
#else
  return bits & as_uint4((short8)(0, 1, 2, 3, 4, 5, 6, 7) < (short)min(count, 8));
#endif
}

INLINE uint4 fetch_input(global const x_type* x, Corner corner, Piece piece, bool real) {
#if PATCHES
  const int count = real ? COUNT(piece) : 0;
  global const float4* row = (global const float4*)(x + START(corner) + SHIFT(piece));
  const float4 a = count > 0 ? row[0] : 0.0f, b = PIECE > 4 && count > 4 ? row[1] : 0.0f;
  const float v[8] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w};
  return packed(v);
#elif PLANAR
  float v[PIECE];
  UNROLLED (int tap = 0; tap < PIECE; tap++) v[tap] = real ? planar_value(x, corner, piece, tap) : 0.0f;
  return packed(v);
#else
  uint4 bits = 0;
  if (real && within(corner, piece, 0))
    bits = *(global const uint4*)(x + START(corner) + SHIFT(piece));
  return channels % PIECE && !HAS_PROLOGUE ? only_first(bits, COUNT(piece)) : bits;
#endif
}

// APPLY_PROLOGUE applies the elementwise layers before the convolution to one piece.
#if TF32
#define UNPACKED(bits) as_float4(bits)
#else
#define UNPACKED(bits) vload_half8(0, (const half*)&(bits))
#endif
#define APPLY_PROLOGUE(bits, pixel, index)                                                        \
  {                                                                                      \
    const int channel = min(index, (uint)pieces - 1) * PIECE;                            \
    const uint4 raw = bits;                                                              \
    Values v;                                                                            \
    CONCAT(vstore, PIECE)(UNPACKED(raw), 0, v.lane);                                       \
    UNROLLED (int i = 0; i < PIECE / LANES; i++)                                         \
      v.part[i] = CHECKED(PROLOGUE(v.part[i], AT_IMAGE, pixel, channel + i * LANES),        \
                          channels % PIECE ? channels - channel - i * LANES : LANES);    \
    bits = packed(v.lane);                                                               \
    if (channels % (4 * SPLIT * PIECE)) bits = only_first(bits, max(channels - (int)(index) * PIECE, 0)); \
  }

#define FETCH_ROUND(stage, round)                                                      \
  {                                                                                    \
    const uint slice = (round) * SPLIT + team, index = slice * 4 + lane_in_row;              \
    const Piece piece = piece_at(index);                                               \
    const bool real = pieces % (4 * SPLIT) == 0 || index < pieces;                     \
    const uint safe = slices % SPLIT ? min(slice, (uint)slices - 1) : slice;               \
    UNROLLED (int t = 0; t < 2 * TILES; t++) \
      factors[stage][t] = own_weights[(safe * 2 * TILES + t) * 32]; \
    UNROLLED (int p = 0; p < PIXELS; p++) \
      inputs[stage][p] = fetch_input(x, corners[p], piece, real); \
  }

KERNEL_IN_GROUPS(conv_tensor, 32 * WARPS * SPLIT) {
  BEGIN_MMA(WARPS * SPLIT)
  const uint id = LOCAL_ID, row_in_warp = id % 32 / 4, lane_in_row = id % 4;
  const uint warp = id / 32 % WARPS, team = SPLIT > 1 ? id / (32 * WARPS) : 0;
  const int block = GROUP_ID % filter_tiles * WARPS_ACROSS + warp % WARPS_ACROSS;
  const int first_pixel =
      GROUP_ID / (filter_tiles * groups) * TILE_PIXELS + warp / WARPS_ACROSS * 8 * PIXELS;
  const int group = GROUP_ID / filter_tiles % groups;
  global const uint4* own_weights =
      (global const uint4*)weights + id % 32 +
      (group * blocks + min(block, blocks - 1)) * slices * 2 * TILES * 32;

  Corner corners[PIXELS];
  float sums[PIXELS][TILES + NORMALISES][4];
  UNROLLED (int p = 0; p < PIXELS; p++) {
    corners[p] = corner_of(first_pixel + p * 8 + row_in_warp, group);
    UNROLLED (int i = 0; i < (TILES + NORMALISES) * 4; i++) sums[p][i / 4][i % 4] = 0.0f;
  }

  uint4 inputs[STAGES][PIXELS], factors[STAGES][2 * TILES];
  UNROLLED (int s = 0; s < STAGES - 1; s++) if (s < ROUNDS) FETCH_ROUND(s, s)
  ROLLED (int first = 0; first < ROUNDS; first += STAGES) {
    UNROLLED (int s = 0; s < STAGES; s++) {
      if (first + s + STAGES - 1 < ROUNDS)
        FETCH_ROUND((s + STAGES - 1) % STAGES, first + s + STAGES - 1)
      if (ROUNDS % STAGES && first + s >= ROUNDS) continue;
      UNROLLED (int p = 0; p < PIXELS; p++) {
#if HAS_PROLOGUE
        APPLY_PROLOGUE(inputs[s][p], first_pixel + p * 8 + row_in_warp, ((first + s) * SPLIT + team) * 4 + lane_in_row)
#endif
#if TF32
        // The instruction truncates its inputs. This factor cancels that bias on average.
        inputs[s][p] = as_uint4(as_float4(inputs[s][p]) * 1.000352f);
#endif
#if NORMALISES
        // Rows 0 to 7 are the pixels themselves, and the others are ones.
        const uint4 v = inputs[s][p];
        MMA(sums[p][TILES], (uint4)(v.x, 0x3C003C00, v.y, 0x3C003C00), v.x, v.y);
        MMA(sums[p][TILES], (uint4)(v.z, 0x3C003C00, v.w, 0x3C003C00), v.z, v.w);
#endif
      }
      UNROLLED (int p = 0; p < PIXELS; p++) UNROLLED (int t = 0; t < TILES; t++)
        MMA(sums[p][t], factors[s][t], inputs[s][p].x, inputs[s][p].y);
      UNROLLED (int p = 0; p < PIXELS; p++) UNROLLED (int t = 0; t < TILES; t++)
        MMA(sums[p][t], factors[s][TILES + t], inputs[s][p].z, inputs[s][p].w);
    }
  }

  // A work-item holds two neighbouring pixels of every eight: slot 2p and slot 2p + 1.
#define SUM(slot, i) sums[(slot) / 2][(i) / 2][(i) % 2 * 2 + (slot) % 2]
#if SPLIT > 1
#define ADD_UP(total, i) \
  total = 0.0f;          \
  UNROLLED (int other = 0; other < SPLIT; other++) total += partial_sums[other][slot][i][id % (32 * WARPS)];
#else
#define ADD_UP(total, i) total = SUM(turn, i);
#endif
#if NORMALISES
#define NORMALISE(total)                                                                   \
  float2 means = 0.0f;                                                                     \
  UNROLLED (int other = 0; other < SPLIT; other++) means += moments[other][warp][place];   \
  means *= 1.0f / channels;                                                                \
  const float factor = rsqrt(fmax(MAD(-means.x, means.x, means.y), 0.0f) + EPS);           \
  total = MAD(-means.x, LOAD(weight_sums, channel), total) * factor;
#else
#define NORMALISE(total)
#endif
#define STORE_RESULTS(wanted)                                                                       \
  {                                                                                        \
    UNROLLED (int turn = 0; turn < 2 * PIXELS; turn += SPLIT) {                            \
      const int slot = turn + team, place = slot / 2 * 8 + lane_in_row * 2 + slot % 2;         \
      const int pixel = first_pixel + place;                                               \
      if ((2 * PIXELS % SPLIT && slot >= 2 * PIXELS) || !(wanted)) continue;               \
      float lanes[LANES];                                                                  \
      UNROLLED (int i = 0; i < LANES; i++) { ADD_UP(lanes[i], n * LANES + i) }             \
      vec total = VECTOR_OF(lanes);                                                        \
      NORMALISE(total)                                                                     \
      FINISH(total + shift, pixel, channel);                                               \
    }                                                                                      \
  }

#if NORMALISES
  LOCAL(float2, moments, SPLIT, [WARPS][8 * PIXELS]);
  if (row_in_warp / 2 == lane_in_row) UNROLLED (int p = 0; p < PIXELS; p++) {
    const float* own = sums[p][TILES];
    moments[team][warp][p * 8 + row_in_warp] = row_in_warp % 2 ? (float2)(own[3], own[1]) : (float2)(own[2], own[0]);
  }
#endif
#if SPLIT > 1
  LOCAL(float, partial_sums, SPLIT, [2 * PIXELS][2 * TILES][32 * WARPS]);
  UNROLLED (int slot = 0; slot < 2 * PIXELS; slot++) UNROLLED (int i = 0; i < 2 * TILES; i++)
    partial_sums[team][slot][i][id % (32 * WARPS)] = SUM(slot, i);
#endif
  if (SPLIT > 1 || NORMALISES) barrier(CLK_LOCAL_MEM_FENCE);
  UNROLLED (int n = 0; n < VECTORS; n++) {
    const int filter = ((block * VECTORS + n) * 8 + row_in_warp) * LANES, channel = group * filters + filter;
    if (filters % (16 * TILES * WARPS_ACROSS) && filter >= filters) return;
    const vec shift = LOAD(bias, channel);
    // A bounds check for each pixel would keep its operands from being loaded together.
    if (pixels % TILE_PIXELS == 0 || (LOADS_OPERANDS && first_pixel + 8 * PIXELS <= pixels)) STORE_RESULTS(true)
    else STORE_RESULTS(pixel < pixels)
  }
}
