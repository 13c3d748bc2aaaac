// Lays out each pixel's window of an 8-bit input as one row, for conv_bytes.cl.
// A row is [plane][row][column][cell]. A channels-last input is one plane whose cells are its
// channels; any other has one cell a plane. `flip` makes signed codes unsigned.
// QUADS: a cell is a code as it is. Otherwise it is a short, less the code `zero`.
// Cells move in whole registers, so rows have 32 to spare, and a later move mends an earlier one.

typedef uchar16 LooseBytes __attribute__((aligned(1)));
typedef short16 LooseShorts __attribute__((aligned(1)));
#define SOURCE(from) (*(global const LooseBytes*)(from) ^ (uchar)flip)
#if QUADS
#define CELL uchar
#define COPY(to, from) *(LooseBytes*)(to) = SOURCE(from)
#define PAD(to) *(LooseBytes*)(to) = (uchar)zero
#else
#define CELL short
#define COPY(to, from) *(LooseShorts*)(to) = __builtin_convertvector(SOURCE(from), short16) - (short)zero
#define PAD(to) *(LooseShorts*)(to) = 0
#endif

// A window that meets the padding goes tap by tap.
#define EDGE_WINDOW(to, corner, top, left)                                                  \
  ROLLED (int plane = 0; plane < planes; plane++)                                           \
    ROLLED (int down = 0; down < window_y * dilation_y; down += dilation_y)                 \
      ROLLED (int across = 0; across < window_x * dilation_x; across += dilation_x) {       \
        global const uchar* from = corner + plane * x_plane + down * x_down + across * x_across; \
        if (INSIDE(top + down, in_height) & INSIDE(left + across, in_width))                \
          ROLLED (long i = 0; i < cells; i += 16) COPY(to + i, from + i);                   \
        else                                                                                \
          ROLLED (long i = 0; i < cells; i += 16) PAD(to + i);                              \
        to += cells;                                                                        \
      }

// `count` neighbouring windows that do not. Each has `runs` of `run_cells`, from `run_starts` on.
#define INNER_WINDOWS(to, corner, count)                                                    \
  ROLLED (int r = 0; r < runs; r++) {                                                       \
    global const uchar* from = corner + run_starts[r];                                      \
    CELL* place = to + r * run_cells;                                                       \
    const long next = stride_x * x_across, length = run_cells;                              \
    if (length <= 16)                                                                       \
      _Pragma("unroll 2") for (int n = count; n; n--, from += next, place += row_cells) COPY(place, from); \
    else                                                                                    \
      ROLLED (int n = count; n; n--, from += next, place += row_cells)                      \
        ROLLED (long i = 0; i < length; i += 32) {                                          \
          COPY(place + i, from + i);                                                        \
          COPY(place + i + 16, from + i + 16);                                              \
        }                                                                                   \
  }

// The output's pixels from `first` to `end`. Columns `inner_start` to `inner_end` meet no padding.
#define LAY_OUT(rows, input, first, end)                                                    \
  for (int pixel = first; pixel < end;) {                                                   \
    const int line = pixel / out_width, image = line / out_height;                          \
    const int top = (line - image * out_height) * stride_y - pad_top;                       \
    const bool inside = top >= 0 && top + (window_y - 1) * dilation_y < in_height;          \
    const int last = min(out_width, end - line * out_width);                                \
    for (int column = pixel - line * out_width, count; column < last; column += count, pixel += count) { \
      const int left = column * stride_x - pad_left;                                        \
      global const uchar* corner = input + image * x_image + top * x_down + left * x_across; \
      CELL* to = (CELL*)rows + (pixel - first) * row_cells;                                 \
      count = inside && column >= inner_start ? min(last, inner_end) - column : 0;          \
      if (count > 0) {                                                                      \
        INNER_WINDOWS(to, corner, count)                                                    \
      } else {                                                                              \
        count = 1;                                                                          \
        EDGE_WINDOW(to, corner, top, left)                                                  \
      }                                                                                     \
    }                                                                                       \
  }
