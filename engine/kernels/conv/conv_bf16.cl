// Convolution in bfloat16 for x86 CPUs, in tiles of PIXELS x VECTORS registers of float sums.
// The input and the output are floats, channels last.
// A work-item takes a chunk of pixel tiles through a span of panels. It first rounds each pixel's
// window into one row of bfloat16 numbers, with `tap_values` for each tap, which is even.
// A word is two of those, and `weights` is [group][panel][word][filter][2].
// With HAS_PROLOGUE, the layers before the convolution are applied before the rounding.
// ROUNDS_RUNS says that there are none, and that the channels fill whole registers of AVX-512.

#include "spin_wait.cl"
#include "tile_x86.cl"

typedef ushort LooseNumbers __attribute__((ext_vector_type(LANES), aligned(2), may_alias));

// Rounds to the nearest bfloat16, and a tie to the even one. A NaN stays one.
INLINE LooseNumbers as_bfloat16(vec v) {
  const CONCAT(uint, LANES) bits = CONCAT(as_uint, LANES)(v);
  const CONCAT(uint, LANES) rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  return __builtin_convertvector(v == v ? rounded : (CONCAT(uint, LANES))0x7FC0, LooseNumbers);
}

#if ROUNDS_RUNS
// Rounds `runs` runs of `count` floats, a multiple of 16, with the processor's own instructions.
NOINLINE void round_runs(ushort* to, size_t to_step, global const float* from, size_t from_step,
                         size_t runs, size_t count) {
  for (; runs; runs--, to += to_step, from += from_step) {
    size_t i = 0;
    ROLLED (; i + 32 <= count; i += 32)
      __asm__ volatile("vmovups 64(%1),%%zmm0; vcvtne2ps2bf16 (%1),%%zmm0,%%zmm0; vmovups %%zmm0,(%0)"
                       : : "r"(to + i), "r"(from + i) : "memory", "xmm0");
    if (i < count)
      __asm__ volatile("vcvtneps2bf16 (%1),%%ymm0; vmovups %%ymm0,(%0)"
                       : : "r"(to + i), "r"(from + i) : "memory", "xmm0");
  }
}
#endif

#if HAS_PROLOGUE
#define INPUT(c) PROLOGUE(AT_PIXEL(x, source, c), AT_IMAGE, source, c)
#else
#define INPUT(c) AT_PIXEL(x, source, group * channels + (c))
#endif
#define TILE                                                                  \
  sums, start, (size_t)(row + 2 * skipped), row_values * 2, depth,             \
      w + (size_t)skipped * PANEL * WORD_BYTES, sums, next, next_step

KERNEL(conv_bf16) {
  if (!has_instructions()) return;
  SPIN_WAIT_BEGIN;
  const int chunk = GLOBAL_ID % chunks, span = GLOBAL_ID / chunks;
  const int first = (long)chunk * tiles / chunks * PIXELS;
  const int end = min((int)((long)(chunk + 1) * tiles / chunks * PIXELS), pixels);
  const size_t panel_bytes = (size_t)words * PANEL * WORD_BYTES;
  // The next panel comes from memory while the chunk's tiles work through this one.
  const size_t next_step = min(64, PANEL * WORD_BYTES * PIXELS / (end - first) + 1);
  ushort staged[STAGED_VALUES] __attribute__((aligned(64)));
  int staged_group = -1;

  for (int panel = span * panels / spans; panel < (span + 1) * panels / spans; panel++) {
    const int group = panel / group_panels, filter = (panel - group * group_panels) * PANEL;
    const int channel = group * filters + filter;
    for (int pixel = first; group != staged_group && pixel < end; pixel++) {
      const int line = pixel / out_width, image = line / out_height;
      const int top = (line - image * out_height) * stride_y - pad_top;
      const int left = (pixel - line * out_width) * stride_x - pad_left;
      ushort* tap = staged + (pixel - first) * row_values;
#if ROUNDS_RUNS
      // The windows that touch no padding are rounded together, up to the end of their line.
      const int room = in_width - left - (window_x - 1) * dilation_x;
      if (left >= 0 && room > 0 && top >= 0 && top + (window_y - 1) * dilation_y < in_height) {
        const int line_end = min(end, (line + 1) * out_width);
        const int count = min(line_end - pixel, (room - 1) / stride_x + 1);
        const int joined = x_pitch * dilation_x == channels ? window_x : 1;
        for (int i = 0; i < window_y; i++)
          for (int j = 0; j < window_x; j += joined, tap += joined * channels) {
            const int source = (image * in_height + top + i * dilation_y) * in_width + left + j * dilation_x;
            round_runs(tap, row_values, x + x_offset + source * x_pitch + group * channels,
                       stride_x * x_pitch, count, joined * channels);
          }
        pixel += count - 1;
        continue;
      }
#endif
      // A tap's last vector may reach into the next tap, which is written after it.
      for (int in_y = top; in_y < top + window_y * dilation_y; in_y += dilation_y)
        for (int in_x = left; in_x < left + window_x * dilation_x; in_x += dilation_x) {
          const int source = (image * in_height + in_y) * in_width + in_x;
          int c = 0;
          if (INSIDE(in_y, in_height) & INSIDE(in_x, in_width)) {
            for (; c + LANES <= channels; c += LANES)
              *(LooseNumbers*)(tap + c) = as_bfloat16(INPUT(c));
            if (c < channels)
              *(LooseNumbers*)(tap + c) = as_bfloat16(LANE < channels - c ? INPUT(c) : (vec)0.0f);
          } else {
            for (; c < channels; c += LANES) *(LooseNumbers*)(tap + c) = 0;
          }
          tap += tap_values;
        }
    }
    staged_group = group;

    global const char* w = (global const char*)weights + panel * panel_bytes;
    global const int* start = (global const int*)bias + channel;
    const bool half_empty = VECTORS > 1 && filter + VECTORS / 2 * LANES >= filters;
    size_t next = (size_t)(w + panel_bytes);
    // The last tile may have rows whose contents are ignored.
    for (int pixel = first; pixel < end; pixel += PIXELS, next += words * next_step) {
      const ushort* row = staged + (pixel - first) * row_values;
      Register sums[PIXELS * VECTORS] __attribute__((aligned(64)));
      int skipped = 0, depth = words;
      if (dilation_y > 1) {  // Leave out the window's rows that are padding for the whole tile.
        const int upper = pixel / out_width, lower = (min(pixel + PIXELS, end) - 1) / out_width;
        const int above = pad_top - lower % out_height * stride_y;
        const int below = in_height + pad_top - upper % out_height * stride_y;
        const int first_row = max(above + dilation_y - 1, 0) / dilation_y;
        const int end_row = min((below + dilation_y - 1) / dilation_y, window_y);
        if (upper / out_height == lower / out_height && first_row < end_row) {
          skipped = words / window_y * first_row;
          depth = words / window_y * (end_row - first_row);
        }
      }
      if (half_empty) half_tile(TILE); else full_tile(TILE);
      ROLLED (int p = 0; p < min(PIXELS, end - pixel); p++)
        UNROLLED (int n = 0; n < VECTORS; n++) if (filter + n * LANES < filters)
          FINISH(CONCAT(as_float, LANES)(sums[p * VECTORS + n]), pixel + p, channel + n * LANES);
    }
  }
  SPIN_WAIT_END;
}
