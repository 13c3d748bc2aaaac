// Convolution for GPUs as an implicit matrix product, with tiles in local memory. LANES is 4.
// `weights` is [group][4 x pieces][filter], and gather_window.cl says what a piece is.
// A work-group computes TILE_PIXELS x TILE_FILTERS outputs, and a work-item PIXELS x VECTORS vectors.
// SPLIT (1..16) teams divide the sum among them, which gives a small layer enough work-items.
// Each team multiplies DEPTH (1..4) pieces between two barriers, which is one stage.
// With HALF_PRODUCTS, the tiles hold halves, and each stage's products are added up in halves.

#include "gather_window.cl"

#define ACROSS (TILE_FILTERS / (4 * VECTORS))
#define DOWN (TILE_PIXELS / PIXELS)
#define GROUP (ACROSS * DOWN * SPLIT)
#define STAGE (DEPTH * SPLIT)
#define TILE_VECTORS (TILE_FILTERS / 4)
// The odd length spreads a stage's pieces over the banks.
#define INPUT_ROW (TILE_PIXELS + 1)
#define INPUTS (STAGE * TILE_PIXELS)
#define WEIGHTS (STAGE * 4 * TILE_VECTORS)
#define OWN_INPUTS ((INPUTS + GROUP - 1) / GROUP)
#define OWN_WEIGHTS ((WEIGHTS + GROUP - 1) / GROUP)
// Neighbouring work-items read neighbouring memory: pixels of a plane, or channels of a pixel.
#define INPUT_PIXEL(i) (PLANAR ? (i) % TILE_PIXELS : (i) / STAGE)
#define INPUT_PIECE(i) (PLANAR ? (i) / TILE_PIXELS : (i) % STAGE)
#define EACH_OWN(k, i, total, own) \
  UNROLLED (uint k = 0, i = id; k < own; k++, i += GROUP) if (total % GROUP == 0 || i < total)
#define EACH_SUM(p, n) UNROLLED (int p = 0; p < PIXELS; p++) UNROLLED (int n = 0; n < VECTORS; n++)

// Unrolled, the loads of all of a stage's pieces are issued early, and each needs its registers.
#if FEW_REGISTERS
#define STAGE_LOOP ROLLED
#else
#define STAGE_LOOP UNROLLED
#endif

#if HALF_PRODUCTS
typedef half4 Operand;
#define AS_OPERAND convert_half4
#else
typedef vec Operand;
#define AS_OPERAND
#endif

INLINE vec fetch_input(global const x_type* x, Corner corner, Piece piece) {
#if PLANAR
  return (vec)(planar_value(x, corner, piece, 0), planar_value(x, corner, piece, 1),
               planar_value(x, corner, piece, 2), planar_value(x, corner, piece, 3));
#else
  const vec v =
      within(corner, piece, 0) ? CONCAT(load_, x_type)(x + START(corner) + SHIFT(piece)) : 0.0f;
  return channels % 4 ? (LANE < COUNT(piece) ? v : 0.0f) : v;
#endif
}

// Loads this work-item's part of the stage that begins with the piece `first` into registers.
#define FETCH_STAGE(first)                                                             \
  EACH_OWN(k, i, INPUTS, OWN_INPUTS)                                                   \
    next_inputs[k] = AS_OPERAND(pieces % STAGE && first + INPUT_PIECE(i) >= pieces     \
        ? (vec)0.0f : fetch_input(x, corners[k], piece_at(first + INPUT_PIECE(i))));   \
  EACH_OWN(k, i, WEIGHTS, OWN_WEIGHTS) {                                               \
    const int row = (first) * 4 + i / TILE_VECTORS;                                    \
    const int column = first_filter + i % TILE_VECTORS * 4;                            \
    const bool real = (pieces % STAGE == 0 || row < pieces * 4) &&                     \
                      (filter_pitch % TILE_FILTERS == 0 || column < filter_pitch);     \
    next_weights[k] = AS_OPERAND(                                                      \
        real ? LOAD(weights, (group * pieces * 4 + row) * filter_pitch + column) : (vec)0.0f); \
  }

KERNEL_IN_GROUPS(conv_tiled, GROUP) {
  LOCAL(vec, tiles, LOCAL_VECTORS, );
  local Operand *inputs = (local Operand*)tiles, *factors = inputs + STAGE * INPUT_ROW;
  const uint id = LOCAL_ID, team = id / (ACROSS * DOWN);
  const uint across = id % ACROSS, down = id / ACROSS % DOWN;
  const int first_filter = GROUP_ID % filter_tiles * TILE_FILTERS;
  const int first_pixel = GROUP_ID / (filter_tiles * groups) * TILE_PIXELS;
  const int group = GROUP_ID / filter_tiles % groups;

  Corner corners[OWN_INPUTS];
  EACH_OWN(k, i, INPUTS, OWN_INPUTS) corners[k] = corner_of(first_pixel + INPUT_PIXEL(i), group);
  vec sums[PIXELS][VECTORS];
  Operand next_inputs[OWN_INPUTS], next_weights[OWN_WEIGHTS];
  EACH_SUM(p, n) sums[p][n] = 0.0f;

  FETCH_STAGE(0)
  ROLLED (int first = 0; first < pieces; first += STAGE) {
    EACH_OWN(k, i, INPUTS, OWN_INPUTS) {
      Operand v = next_inputs[k];
#if HAS_PROLOGUE
      const int channel = min(first + INPUT_PIECE(i), (uint)pieces - 1) * 4;
      v = PROLOGUE(v, AT_IMAGE, first_pixel + INPUT_PIXEL(i), channel);
      v = channels % 4 ? (LANE < channels - channel ? v : 0.0f) : v;
#endif
      inputs[INPUT_PIECE(i) * INPUT_ROW + INPUT_PIXEL(i)] = v;
    }
    EACH_OWN(k, i, WEIGHTS, OWN_WEIGHTS) factors[i] = next_weights[k];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (first + STAGE < pieces) { FETCH_STAGE(first + STAGE) }
#if HALF_PRODUCTS
    half4 stage_sums[PIXELS][VECTORS];
    EACH_SUM(p, n) stage_sums[p][n] = (half)0.0f;
#else
#define stage_sums sums
#endif
    STAGE_LOOP (int d = 0; d < OPAQUE(DEPTH); d++) {
      const int piece = team * DEPTH + d;
      Operand w[4][VECTORS];
      UNROLLED (int k = 0; k < 4; k++) UNROLLED (int n = 0; n < VECTORS; n++)
        w[k][n] = factors[(piece * 4 + k) * TILE_VECTORS + n * ACROSS + across];
      UNROLLED (int p = 0; p < PIXELS; p++) {
        const Operand v = inputs[piece * INPUT_ROW + p * DOWN + down];
        UNROLLED (int n = 0; n < VECTORS; n++)
          stage_sums[p][n] = MAD((Operand)v.w, w[3][n], MAD((Operand)v.z, w[2][n],
              MAD((Operand)v.y, w[1][n], MAD((Operand)v.x, w[0][n], stage_sums[p][n]))));
      }
    }
#if HALF_PRODUCTS
    EACH_SUM(p, n) sums[p][n] += convert_float4(stage_sums[p][n]);
#endif
    barrier(CLK_LOCAL_MEM_FENCE);
  }

#define STORE_SUM(sum, tile_pixel, tile_vector)                                              \
  {                                                                                          \
    const int pixel = first_pixel + (tile_pixel), filter = first_filter + (tile_vector) * 4; \
    const int channel = group * filters + filter;                                            \
    if ((pixels % TILE_PIXELS == 0 || pixel < pixels) &&                                     \
        (filters % TILE_FILTERS == 0 || filter < filters))                                   \
      FINISH(CHECKED_SUM(sum) + LOAD(bias, channel), pixel, channel);                        \
  }
#if SPLIT == 1
#define STORE_VECTOR(p, n) STORE_SUM(sums[p][n], p * DOWN + down, n * ACROSS + across)
  EACH_OF(PIXELS, VECTORS, STORE_VECTOR)
#else
  EACH_SUM(p, n)
    tiles[(team * TILE_PIXELS + p * DOWN + down) * TILE_VECTORS + n * ACROSS + across] = sums[p][n];
  barrier(CLK_LOCAL_MEM_FENCE);
  for (uint i = id; i < TILE_PIXELS * TILE_VECTORS; i += GROUP) {
    vec total = tiles[i];
    UNROLLED (int other = 1; other < SPLIT; other++)
      total += tiles[other * TILE_PIXELS * TILE_VECTORS + i];
    STORE_SUM(total, i / TILE_VECTORS, i % TILE_VECTORS)
  }
#endif
}
