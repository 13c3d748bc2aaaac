// Convolution of 8-bit tensors for CPUs, in tiles of PIXELS x VECTORS registers of REGISTER sums.
// A work-item takes a chunk of pixel tiles through a span of panels. It first copies each pixel's
// window into one row (im2col), so that the products need no bounds checks. A word is 4 bytes of
// such a row, and `weights` is [group][panel][word][filter][value].
// With OFFSETS, `offsets` must still be added to the weights.
// With IN_PLACE, the input's pixels are such rows already.
// LANES may be two registers wide, so that the epilogues of both overlap.

#include "spin_wait.cl"
#include "prefetch.cl"
#include "dots.cl"
#include "requantise.cl"
#include "window_rows.cl"
#include "tile_x86.cl"

#define EACH_PIXEL(p) UNROLLED (int p = 0; p < PIXELS; p++)
#define EACH_VECTOR(n) UNROLLED (int n = 0; n < VECTORS; n++)
#define TILE sums[0], starts + channel, (size_t)row, row_bytes, words, w, added, next, next_step
#define REGISTER_AT(table, n) ((global const Register*)(table + channel))[n]

typedef int LooseWord __attribute__((aligned(1), may_alias));

KERNEL(conv_bytes) {
  if (!has_instructions()) return;
  SPIN_WAIT_BEGIN;
  const int chunk = GLOBAL_ID % chunks, span = GLOBAL_ID / chunks;
  const int first = (long)chunk * tiles / chunks * PIXELS;
  const int end = min((int)((long)(chunk + 1) * tiles / chunks * PIXELS), pixels);
  const size_t panel_bytes = (size_t)words * PANEL * WORD_BYTES;
  // The next panel comes from memory while the chunk's tiles work through this one.
  const size_t next_step = min(64, PANEL * WORD_BYTES * PIXELS / (end - first) + 1);
#if !IN_PLACE
  int16 staged[STAGED_BYTES / 64];
  int staged_group = -1;
#endif

  for (int panel = span * panels / spans; panel < (span + 1) * panels / spans; panel++) {
    const int group = panel / group_panels, filter = (panel - group * group_panels) * PANEL;
    const int channel = group * filters + filter;
    global const uchar* input = (global const uchar*)x + x_offset + group * channels;
#if !IN_PLACE
    if (group != staged_group) LAY_OUT(staged, input, first, end)
    staged_group = group;
#endif
    size_t next = (size_t)(weights + (panel + 1) * panel_bytes);
    Register added[VECTORS];
#if OFFSETS
    EACH_VECTOR(n) added[n] = REGISTER_AT(offsets, n) << 16 | (REGISTER_AT(offsets, n) & 0xFFFF);
#else
    EACH_VECTOR(n) added[n] = 0;
#endif

    for (int pixel = first; pixel < end; pixel += PIXELS) {
      // The last tile repeats earlier pixels, or has rows whose contents are ignored.
      const int repeated = IN_PLACE ? max(pixel + PIXELS - pixels, 0) : 0;
#if IN_PLACE
      const size_t row_bytes = x_pitch;
      global const uchar* row = input + (pixel - repeated) * row_bytes;
#else
      const size_t row_bytes = row_values * sizeof(VALUE);
      const uchar* row = (const uchar*)staged + (pixel - first) * row_bytes;
#endif
      global const char* w = weights + panel * panel_bytes;
      Register sums[PIXELS][VECTORS] __attribute__((aligned(64)));
#if ON_X86
      const bool half_empty = VECTORS > 1 && filter + VECTORS / 2 * REGISTER >= filters;
      if (half_empty) half_tile(TILE); else full_tile(TILE);
      next += words * next_step;
#else
      Register running[PIXELS][VECTORS], held[VECTORS];
      EACH_PIXEL(p) EACH_VECTOR(n) running[p][n] = REGISTER_AT(starts, n);
      ROLLED (int k = 0; k < words; k++, row += 4, w += PANEL * WORD_BYTES) {
        PREFETCH(next += next_step);
        EACH_VECTOR(n) held[n] = WIDEN(w + n * REGISTER * 2, added[n]);
        EACH_PIXEL(p) {
          const Register spread = *(const LooseWord*)(row + p * row_bytes);
          EACH_VECTOR(n) ADD_PAIRS(running[p][n], spread, held[n]);
        }
      }
      EACH_PIXEL(p) EACH_VECTOR(n) sums[p][n] = running[p][n];
#endif
      const long count = min(PIXELS, end - pixel);
      ROLLED (int n = 0; n < PANEL / LANES && filter + n * LANES < filters; n++)
        ROLLED (long p = 0; p < count; p++) {
          const long at = channel + n * LANES;
          FINISH(DEQUANTISE(((const ivec*)sums[repeated + p])[n], pixel + p, at), pixel + p, at);
        }
    }
  }
  SPIN_WAIT_END;
}
