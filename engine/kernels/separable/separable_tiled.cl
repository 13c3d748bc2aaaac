// A separable block for GPUs: a pointwise convolution if EXPANDS, a depthwise one and a pointwise one
// in one launch, with the tensors between them in local memory. It is channels last, and LANES is 4.
// A work-group computes all filters of TILE_Y x TILE_X output pixels from the patch of input around
// them, CHUNK vectors of hidden channels at a time. All weights are [input][output].
// EXPAND_PIXELS and PROJECT_PIXELS are the pixels for which a work-item reuses each weight.
// The projection's sum is divided among TEAMS work-items.

#define PATCH_X ((TILE_X - 1) * STRIDE_X + WINDOW_X)
#define PATCH (((TILE_Y - 1) * STRIDE_Y + WINDOW_Y) * PATCH_X)
#define TILE (TILE_Y * TILE_X)
#define EXPAND_RUNS ((PATCH + EXPAND_PIXELS - 1) / EXPAND_PIXELS)
#define PROJECT_RUNS ((TILE + PROJECT_PIXELS - 1) / PROJECT_PIXELS)
#define VECTORS(count) (((count) + 3) / 4)
#define REAL(v, vector, count) \
  ((count) % 4 ? (LANE < (count) - (int)(vector) * 4 ? (v) : 0.0f) : (v))
#define EACH_ITEM(i, count) for (uint i = id; i < (count); i += GROUP)
#define IN_IMAGE(cell) \
  (INSIDE(top + (int)((cell) / PATCH_X), in_height) && \
   INSIDE(left + (int)((cell) % PATCH_X), in_width))
#define INPUT(cell, vector) \
  AT_PIXEL(x, corner + (int)((cell) / PATCH_X * in_width + (cell) % PATCH_X), (int)(vector) * 4)

// A part of the projection is one team's terms of the sum for one run of pixels and one vector.
// A work-item has one part, unless the work-group is very small.
#define PARTS (TEAMS * PROJECT_RUNS * VECTORS(filters))
#define OWN_PARTS ((PARTS + GROUP - 1) / GROUP)
#define EACH_PART(own) \
  for (uint own = 0, part = id; own < OWN_PARTS; own++, part += GROUP) if (part < PARTS)
#define LOCATE_PART \
  const uint filter = part % VECTORS(filters), run = part / VECTORS(filters) % PROJECT_RUNS; \
  const uint team = part / (VECTORS(filters) * PROJECT_RUNS);

// sums[p] += the four channels `input` of pixel p, times four rows of `matrix` from `row` on.
#define MULTIPLY(sums, pixels, input, matrix, row, pitch, column) \
  { \
    vec w[4]; \
    UNROLLED (int k = 0; k < 4; k++) \
      w[k] = LOAD(matrix, (((row) * 4 + k) * (pitch) + (column)) * 4); \
    UNROLLED (int p = 0; p < pixels; p++) { \
      const vec v = input; \
      sums[p] = MAD(v.w, w[3], MAD(v.z, w[2], MAD(v.y, w[1], MAD(v.x, w[0], sums[p])))); \
    } \
  }

KERNEL_IN_GROUPS(separable_tiled, GROUP) {
  LOCAL(vec, staging, LOCAL_VECTORS, );
  local vec *expanded = staging, *filtered = expanded + PATCH * CHUNK,
            *inputs = filtered + PROJECT_RUNS * PROJECT_PIXELS * CHUNK;
  const uint id = LOCAL_ID;
  const int image = GROUP_ID / (tiles_down * tiles_across);
  const int out_y = GROUP_ID / tiles_across % tiles_down * TILE_Y,
            out_x = GROUP_ID % tiles_across * TILE_X;
  const int top = out_y * STRIDE_Y - pad_top, left = out_x * STRIDE_X - pad_left;
  const int corner = (image * in_height + top) * in_width + left;

#if EXPANDS
  EACH_ITEM(i, EXPAND_RUNS * EXPAND_PIXELS * VECTORS(channels)) {
    const uint cell = i / VECTORS(channels), vector = i % VECTORS(channels);
    inputs[i] = cell < PATCH && IN_IMAGE(cell) ? REAL(INPUT(cell, vector), vector, channels) : 0.0f;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
  vec totals[OWN_PARTS][PROJECT_PIXELS];
  for (int own = 0; own < OWN_PARTS; own++)
    UNROLLED (int p = 0; p < PROJECT_PIXELS; p++) totals[own][p] = 0.0f;

  ROLLED (uint first = 0; first < chunks * CHUNK; first += CHUNK) {
#if EXPANDS
    _Pragma("unroll 1") EACH_ITEM(i, EXPAND_RUNS * CHUNK) {
      const uint vector = first + i % CHUNK, cell = i / CHUNK * EXPAND_PIXELS;
      vec sums[EXPAND_PIXELS];
      UNROLLED (int p = 0; p < EXPAND_PIXELS; p++) sums[p] = LOAD(expand_bias, vector * 4);
      _Pragma("unroll 4") for (int c = 0; c < VECTORS(channels); c++)
        MULTIPLY(sums, EXPAND_PIXELS, inputs[(cell + p) * VECTORS(channels) + c],
                 expand_weights, c, chunks * CHUNK, vector)
      UNROLLED (int p = 0; p < EXPAND_PIXELS; p++) if (cell + p < PATCH)
        expanded[(cell + p) * CHUNK + i % CHUNK] = IN_IMAGE(cell + p) ? expand_epilogue(sums[p]) : 0.0f;
    }
#else
    EACH_ITEM(i, PATCH * CHUNK) {
      const uint cell = i / CHUNK, vector = first + i % CHUNK;
      expanded[i] = IN_IMAGE(cell) && vector < VECTORS(hidden) ? INPUT(cell, vector) : 0.0f;
    }
#endif
    barrier(CLK_LOCAL_MEM_FENCE);

    EACH_ITEM(i, PROJECT_RUNS * PROJECT_PIXELS * CHUNK) {
      const uint pixel = min(i / CHUNK, (uint)TILE - 1), vector = first + i % CHUNK;
      local const vec* cells =
          expanded + (pixel / TILE_X * STRIDE_Y * PATCH_X + pixel % TILE_X * STRIDE_X) * CHUNK +
          i % CHUNK;
      vec sum = LOAD(depthwise_bias, vector * 4);
      UNROLLED (int tap = 0; tap < WINDOW_Y * WINDOW_X; tap++)
        sum = MAD(cells[(tap / WINDOW_X * PATCH_X + tap % WINDOW_X) * CHUNK],
                  LOAD(depthwise_weights, (tap * chunks * CHUNK + vector) * 4), sum);
      sum = depthwise_epilogue(sum);
      filtered[i] =
          hidden < chunks * CHUNK * 4 ? (LANE < hidden - (int)vector * 4 ? sum : 0.0f) : sum;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    EACH_PART(own) {
      LOCATE_PART
      _Pragma("unroll 4") for (uint base = 0; base < CHUNK; base += TEAMS) {
        // A team past the end multiplies by zero: without a branch, the loads can be issued early.
        const uint c = min(base + team, (uint)CHUNK - 1);
        const bool real = CHUNK % TEAMS == 0 || base + team < CHUNK;
        MULTIPLY(totals[own], PROJECT_PIXELS,
                 real ? filtered[(run * PROJECT_PIXELS + p) * CHUNK + c] : 0.0f,
                 weights, first + c, VECTORS(filters), filter)
      }
    }
  }

  barrier(CLK_LOCAL_MEM_FENCE);
  EACH_PART(own) {
    LOCATE_PART
    UNROLLED (int p = 0; p < PROJECT_PIXELS; p++) if (run * PROJECT_PIXELS + p < TILE)
      staging[(team * TILE + run * PROJECT_PIXELS + p) * VECTORS(filters) + filter] = totals[own][p];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH_ITEM(i, TILE * VECTORS(filters)) {
    const int pixel = i / VECTORS(filters), channel = i % VECTORS(filters) * 4;
    const int row = out_y + pixel / TILE_X, column = out_x + pixel % TILE_X;
    vec total = LOAD(bias, channel);
    for (int other = 0; other < TEAMS; other++) total += staging[other * TILE * VECTORS(filters) + i];
    if (row < out_height && column < out_width)
      FINISH(total, (image * out_height + row) * out_width + column, channel);
  }
}
