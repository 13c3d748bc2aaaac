// Convolution of 8-bit tensors for CPUs, in register tiles of PIXELS x VECTORS sums.
// A work-item takes a chunk of pixel tiles through a span of panels. It first lays each pixel's
// window out as one row, in the order [plane][row][column][cell], so the products test nothing.
// A channels-last input is one plane whose cells are its channels; x may have any strides.
// A word is 4 bytes of a row. QUADS: four codes as they are. Otherwise: two shorts, less `zero`.
// `weights` is [group][panel][word][filter][code]. OFFSETS: `offsets` are still to be added.
// IN_PLACE: the input's pixels are such rows already. `flip` makes signed codes unsigned.

#include "linger.cl"
#include "prefetch.cl"
#include "register_tile.cl"
#include "dots.cl"
#include "requantise.cl"

// Runs of cells move in whole registers. What goes past a run's end is overwritten by the next.
typedef uchar16 LooseBytes __attribute__((aligned(1)));
typedef short16 LooseShorts __attribute__((aligned(1)));
typedef int LooseWord __attribute__((aligned(1), may_alias));
#define SOURCE(from) (*(global const LooseBytes*)(from) ^ (uchar)flip)
#if QUADS
#define CELL uchar
#define PLACE(to) *(LooseBytes*)(to)
#define CELLS_OF(from) SOURCE(from)
#define PADDING (uchar16)zero
#else
#define CELL short
#define PLACE(to) *(LooseShorts*)(to)
#define CELLS_OF(from) convert_short16(SOURCE(from)) - (short)zero
#define PADDING (short16)0
#endif
#define MOVE(value, count)                            \
  {                                                   \
    size_t i = 0;                                     \
    _Pragma("unroll 1") do PLACE(to + i) = value; while ((i += 16) < count); \
    to += count;                                      \
  }

#define WORD_BYTES (QUADS ? 4 : 2)
#if QUADS
#define FACTORS(n) *(global const ivec*)(w + (n) * LANES * 4)
#define ADD_PRODUCTS ADD_QUADS
#elif ON_X86
typedef char PairBytes __attribute__((ext_vector_type(2 * LANES)));
typedef short Pairs __attribute__((ext_vector_type(2 * LANES)));
#define WIDENED(n) __builtin_convertvector(*(global const PairBytes*)(w + (n) * LANES * 2), Pairs)
#define FACTORS(n) __builtin_astype(WIDENED(n) + __builtin_astype(added[n], Pairs), ivec)
#define ADD_PRODUCTS ADD_PAIRS
#else
#define FACTORS(n) JOIN(convert_int, LANES)(*(global const JOIN(short, LANES)*)(w + (n) * LANES * 2))
#define ADD_PRODUCTS(sum, x, w) \
  sum += (x << 16 >> 16) * ((w << 24 >> 24) + added[n]) + (x >> 16) * ((w >> 8) + added[n])
#endif

VECTORISED kernel void conv_bytes(ARGUMENTS) {
  if (!has_instructions()) return;
  ARRIVE;
  const int chunk = get_global_id(0) % chunks, span = get_global_id(0) / chunks;
  const int first = (long)chunk * tiles / chunks * PIXELS;
  const int end = min((int)((long)(chunk + 1) * tiles / chunks * PIXELS), pixels);
  const size_t panel_bytes = (size_t)words * PANEL * WORD_BYTES;
  // The next panel comes from memory while the chunk's tiles work through this one.
  const size_t next_step = min(64, 2 * PANEL * WORD_BYTES * PIXELS / (end - first) + 1);
#if !IN_PLACE
  int16 staged[STAGED_BYTES / 64 + 1];
  int staged_group = -1;
#endif

  for (int panel = span * panels / spans; panel < (span + 1) * panels / spans; panel++) {
    const int group = panel / group_panels, filter = (panel - group * group_panels) * PANEL;
    const int channel = group * filters + filter;
    global const uchar* input = (global const uchar*)x + x_offset + group * channels;
#if !IN_PLACE
    if (group != staged_group) {
      staged_group = group;
      const int down_room = max(in_height - (window_y - 1) * dilation_y, 0);
      const int across_room = max(in_width - (window_x - 1) * dilation_x, 0);
      const long next_row = dilation_y * x_down, next_column = dilation_x * x_across;
      int out_x = first % out_width, out_y = first / out_width % out_height;
      int image = first / (out_width * out_height);
      for (int pixel = first; pixel < end; pixel++) {
        const int top = out_y * stride_y - pad_top, left = out_x * stride_x - pad_left;
        global const uchar* corner = input + image * x_image + top * x_down + left * x_across;
        CELL* to = (CELL*)((int*)staged + (pixel - first) * row_words);
        if (INSIDE(top, down_room) & INSIDE(left, across_room)) {
          ROLLED (int r = 0; r < runs; r++) {
            global const uchar* from = corner + run_starts[r];
            MOVE(CELLS_OF(from + i), run_cells)
          }
        } else {
          ROLLED (int plane = 0; plane < planes; plane++)
            ROLLED (int down = 0; down < window_y; down++)
              ROLLED (int across = 0; across < window_x; across++) {
                global const uchar* from =
                    corner + plane * x_plane + down * next_row + across * next_column;
                if (INSIDE(top + down * dilation_y, in_height) &
                    INSIDE(left + across * dilation_x, in_width)) MOVE(CELLS_OF(from + i), cells)
                else MOVE(PADDING, cells)
              }
        }
        if (++out_x == out_width) out_x = 0, out_y++;
        if (out_y == out_height) out_y = 0, image++;
      }
    }
#endif
    size_t next = (size_t)(weights + (panel + 1) * panel_bytes);
    ivec added[VECTORS];
#if OFFSETS
    EACH_VECTOR(n) added[n] = INTEGERS_AT(offsets, channel + n * LANES);
    if (ON_X86) EACH_VECTOR(n) added[n] = added[n] << 16 | (added[n] & 0xFFFF);
#else
    EACH_VECTOR(n) added[n] = 0;
#endif

    for (int pixel = first; pixel < end; pixel += PIXELS) {
      ivec sums[PIXELS][VECTORS], done[PIXELS][VECTORS];
#if IN_PLACE
      global const LooseWord* rows[PIXELS];
      EACH_PIXEL(p) rows[p] = (global const LooseWord*)(input + min(pixel + p, end - 1) * x_pitch);
#else
      const LooseWord* rows[PIXELS];
      EACH_PIXEL(p) rows[p] = (const LooseWord*)staged + (min(pixel + p, end - 1) - first) * row_words;
#endif
      EACH_PIXEL(p) EACH_VECTOR(n) sums[p][n] = INTEGERS_AT(starts, channel + n * LANES);
      global const char* w = weights + panel * panel_bytes;
#define MULTIPLY_WORD(k)                                            \
  {                                                                 \
    ivec held[VECTORS];                                             \
    EACH_VECTOR(n) held[n] = FACTORS(n);                            \
    EACH_PIXEL(p) {                                                 \
      const ivec spread = rows[p][k];                               \
      EACH_VECTOR(n) ADD_PRODUCTS(sums[p][n], spread, held[n]);     \
    }                                                               \
    w += PANEL * WORD_BYTES;                                        \
  }
      size_t k = 0;
      ROLLED (; k + 2 <= words; k += 2) {
        PREFETCH(next += next_step);
        MULTIPLY_WORD(k) MULTIPLY_WORD(k + 1)
      }
      if (k < words) MULTIPLY_WORD(k)

      EACH_PIXEL(p) EACH_VECTOR(n) done[p][n] = sums[p][n];
      if (filter + PANEL - LANES < filters) {
        ROLLED (int p = 0; p < min(PIXELS, end - pixel); p++) EACH_VECTOR(n)
          FINISH(REAL(done[p][n], pixel + p, channel + n * LANES), pixel + p, channel + n * LANES);
      } else {
        ROLLED (int p = 0; p < min(PIXELS, end - pixel); p++)
          ROLLED (int n = 0; filter + n * LANES < filters; n++)
            FINISH(REAL(done[p][n], pixel + p, channel + n * LANES), pixel + p, channel + n * LANES);
      }
    }
  }
  LINGER;
}
