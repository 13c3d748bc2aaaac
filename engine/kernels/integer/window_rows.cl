// Copies each pixel's window of an 8-bit input into one row (im2col), for conv_bytes.cl.
// A row is [plane][row][column][value]. A channels-last input is one plane, and a tap's values are
// its channels. Any other input has one value for each tap. `sign_flip` turns int8 into uint8.
// With WORDS_OF_BYTES, a value is the byte itself. Otherwise it is a short, less the zero point.
// Values are copied in whole registers, so a copy may run up to 32 values too far. Rows have room
// for that, and the next copy overwrites the excess.

typedef uchar16 LooseBytes __attribute__((aligned(1)));
typedef short16 LooseShorts __attribute__((aligned(1)));
#define SOURCE(from) (*(global const LooseBytes*)(from) ^ (uchar)sign_flip)
#if WORDS_OF_BYTES
#define VALUE uchar
#define COPY(to, from) *(LooseBytes*)(to) = SOURCE(from)
#define PAD(to) *(LooseBytes*)(to) = (uchar)zero
typedef uchar LooseRegister __attribute__((ext_vector_type(32), aligned(1)));
#define COPY_32(to, from) *(LooseRegister*)(to) = *(global const LooseRegister*)(from) ^ (uchar)sign_flip
#else
#define VALUE short
#define COPY(to, from) *(LooseShorts*)(to) = __builtin_convertvector(SOURCE(from), short16) - (short)zero
#define PAD(to) *(LooseShorts*)(to) = 0
#define COPY_32(to, from) COPY(to, from), COPY((to) + 16, (from) + 16)
#endif

// A window that reaches into the padding is copied tap by tap.
#define EDGE_WINDOW(to, corner, top, left)                                                  \
  ROLLED (int plane = 0; plane < planes; plane++)                                           \
    ROLLED (int down = 0; down < window_y * dilation_y; down += dilation_y)                 \
      ROLLED (int across = 0; across < window_x * dilation_x; across += dilation_x) {       \
        global const uchar* from = corner + plane * x_plane + down * x_down + across * x_across; \
        if (INSIDE(top + down, in_height) & INSIDE(left + across, in_width))                \
          ROLLED (long i = 0; i < tap_values; i += 16) COPY(to + i, from + i);                   \
        else                                                                                \
          ROLLED (long i = 0; i < tap_values; i += 16) PAD(to + i);                              \
        to += tap_values;                                                                        \
      }

// This copies `count` neighbouring windows inside the image. Each is `runs` contiguous runs of
// `run_values`, which begin at the offsets in `run_starts`.
#define INNER_WINDOWS(to, corner, count)                                                    \
  ROLLED (int r = 0; r < runs; r++) {                                                       \
    global const uchar* from = corner + run_starts[r];                                      \
    VALUE* place = to + r * run_values;                                                       \
    const long next = stride_x * x_across, length = run_values;                              \
    if (length <= 16)                                                                       \
      _Pragma("unroll 2") for (int n = count; n; n--, from += next, place += row_values) COPY(place, from); \
    else                                                                                    \
      ROLLED (int n = count; n; n--, from += next, place += row_values)                      \
        ROLLED (long i = 0; i < length; i += 32) COPY_32(place + i, from + i);              \
  }

// This copies the windows of the output pixels from `first` to `end`. Those in the columns from
// `inner_start` to `inner_end` do not reach into the padding at the left or the right.
#define LAY_OUT(rows, input, first, end)                                                    \
  for (int pixel = first; pixel < end;) {                                                   \
    const int line = pixel / out_width, image = line / out_height;                          \
    const int top = (line - image * out_height) * stride_y - pad_top;                       \
    const bool inside = top >= 0 && top + (window_y - 1) * dilation_y < in_height;          \
    const int last = min(out_width, end - line * out_width);                                \
    for (int column = pixel - line * out_width, count; column < last; column += count, pixel += count) { \
      const int left = column * stride_x - pad_left;                                        \
      global const uchar* corner = input + image * x_image + top * x_down + left * x_across; \
      VALUE* to = (VALUE*)rows + (pixel - first) * row_values;                                 \
      count = inside && column >= inner_start ? min(last, inner_end) - column : 0;          \
      if (count > 0) {                                                                      \
        INNER_WINDOWS(to, corner, count)                                                    \
      } else {                                                                              \
        count = 1;                                                                          \
        EDGE_WINDOW(to, corner, top, left)                                                  \
      }                                                                                     \
    }                                                                                       \
  }
