// Convolution for GPUs, in registers alone. It suits those whose local memory is no faster than
// their cache. The output is channels last, and LANES is 4.
// A work-item computes a strip of PIXELS neighbouring outputs of one row, each of VECTORS vectors of
// filters. More of either reuses each load more often, and costs registers.
// BAND neighbouring work-items take neighbouring filters, and STRIPS bands take neighbouring strips,
// so that a work-group shares both its inputs and its weights in the cache.
// With PLANAR, x is a first layer's input with any strides, and is read one value at a time.
// `weights` is [group][term of the sum][filter], or as pieces.cl describes for HALF_PRODUCTS.

#include "pieces.cl"

#define EACH_PIXEL(p) UNROLLED (int p = 0; p < PIXELS; p++)
#define EACH_VECTOR(n) UNROLLED (int n = 0; n < VECTORS; n++)

// Most pixels of a strip are inside the input in every strip, and so need no bounds check.
#define LAST_LEFT ((row_strips - 1) * PIXELS * STRIDE_X - pad_left + (WINDOW_X - 1) * DILATION_X)
#define MAY_BE_OUTSIDE(p) ((p) * STRIDE_X < pad_left || LAST_LEFT + (p) * STRIDE_X >= in_width)
#define IS_INSIDE(p) (!MAY_BE_OUTSIDE(p) || INSIDE(in_x + (p) * STRIDE_X, in_width))
#define COLUMN(p) (IS_INSIDE(p) ? in_x + (p) * STRIDE_X : 0)
#define FILTER(n) (filter_pitch % (4 * VECTORS) ? min(filter + (n) * 4, filter_pitch - 4) : filter + (n) * 4)

KERNEL(conv_direct) {
  const uint id = GLOBAL_ID, block = id / (BAND * STRIPS);
  const int filter = (block % bands * BAND + id % BAND) * 4 * VECTORS;
  const int group = block / bands % groups;
  const uint strip = block / (bands * groups) * STRIPS + id / BAND % STRIPS;
  if (strip >= strips) return;
  const uint line = strip / row_strips;
  const int image = line / out_height, out_x = strip % row_strips * PIXELS;
  const int top = (int)(line % out_height) * STRIDE_Y - pad_top;
  const int left = out_x * STRIDE_X - pad_left;

  vec sums[PIXELS][VECTORS];
  EACH_PIXEL(p) EACH_VECTOR(n) sums[p][n] = 0.0f;
  ROLLED (int i = 0; i < WINDOW_Y; i++) {
    const int in_y = top + i * DILATION_Y;
    if (!POINTWISE && !INSIDE(in_y, in_height)) continue;
    ROLLED (int j = 0; j < (PLANAR ? OPAQUE(WINDOW_X) : WINDOW_X); j++) {
      const int in_x = left + j * DILATION_X;
#if PLANAR
      UNROLLED (int c = 0; c < channels; c++) {
        const int term = (c * WINDOW_Y + i) * ((WINDOW_X + 3) / 4 * 4) + j;
        const int row = image * x_image + c * x_plane + in_y * x_down;
        vec factors[VECTORS];
        EACH_VECTOR(n) factors[n] = LOAD_WEIGHTS(term * filter_pitch + FILTER(n), 0);
        EACH_PIXEL(p) {
          const float loaded = GET(x, row + COLUMN(p) * x_across);
          const vec value = IS_INSIDE(p) ? loaded : 0.0f;
          EACH_VECTOR(n) sums[p][n] = MAD(value, factors[n], sums[p][n]);
        }
      }
#else
      const int row = (image * in_height + in_y) * in_width * x_pitch + group * channels;
      const int first_term = (group * pieces + (i * WINDOW_X + j) * TAP_PIECES) * PIECE;
      ROLLED (int c = 0; c < OPAQUE(channels); c += PIECE) {
        WeightRow factors[VECTORS][4];
        EACH_VECTOR(n) UNROLLED (int k = 0; k < 4; k++)
          factors[n][k] = LOAD_WEIGHT_ROW(first_term + c, k, FILTER(n));
        EACH_PIXEL(p) {
          const Terms loaded = MAY_BE_OUTSIDE(p)
                                   ? LOAD_TERMS(row + COLUMN(p) * x_pitch + c, 0)
                                   : LOAD_TERMS(row + in_x * x_pitch + c, p * STRIDE_X * x_pitch);
          const Terms terms = IS_INSIDE(p) ? WITHOUT_PADDING(loaded, c) : (Terms)0;
          EACH_VECTOR(n) sums[p][n] = add_products(
              sums[p][n], terms, factors[n][0], factors[n][1], factors[n][2], factors[n][3]);
        }
      }
#endif
    }
  }

#define STORE_VECTOR(p, n)                                                    \
  if ((out_width % PIXELS == 0 || out_x + p < out_width) &&                   \
      (filter_pitch % (4 * VECTORS) == 0 || filter + n * 4 < filters)) {      \
    const int pixel = line * out_width + out_x + p;                           \
    const int channel = group * filters + filter + n * 4;                     \
    FINISH(CHECKED_SUM(sums[p][n]) + LOAD(bias, channel), pixel, channel);    \
  }
  EACH_OF(PIXELS, VECTORS, STORE_VECTOR)
}
