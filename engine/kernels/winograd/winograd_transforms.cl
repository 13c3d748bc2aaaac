// Winograd's F(4x4, 3x3) at the points 0, 1, -1, 2, -2 and infinity (Lavin and Gray, 2016).
// Each function is one dimension. The fractions of the weights' transform are moved into the
// input's, which leaves the weights' with small integers only.

#include "prefetch.cl"

INLINE void transform_input(const vec d[6], vec v[6]) {
  const vec even_one = MAD(d[2], -4.0f, d[4]) * (-1.0f / 6),
            odd_one = MAD(d[1], -4.0f, d[3]) * (-1.0f / 6);
  const vec even_two = (d[4] - d[2]) * (1.0f / 24), odd_two = (d[3] - d[1]) * (1.0f / 12);
  v[0] = MAD(d[2], -1.25f, MAD(d[4], 0.25f, d[0]));
  v[1] = even_one + odd_one;
  v[2] = even_one - odd_one;
  v[3] = even_two + odd_two;
  v[4] = even_two - odd_two;
  v[5] = MAD(d[3], -5.0f, MAD(d[1], 4.0f, d[5]));
}

INLINE void transform_weights(vec g0, vec g1, vec g2, vec u[6]) {
  const vec even_one = g0 + g2, even_two = MAD(g2, 4.0f, g0);
  u[0] = g0;
  u[1] = even_one + g1;
  u[2] = even_one - g1;
  u[3] = MAD(g1, 2.0f, even_two);
  u[4] = MAD(g1, -2.0f, even_two);
  u[5] = g2;
}

INLINE void transform_output(const vec m[6], vec out[4]) {
  const vec even_one = m[1] + m[2], odd_one = m[1] - m[2];
  const vec even_two = m[3] + m[4], odd_two = m[3] - m[4];
  out[0] = m[0] + even_one + even_two;
  out[1] = MAD(odd_two, 2.0f, odd_one);
  out[2] = MAD(even_two, 4.0f, even_one);
  out[3] = MAD(odd_two, 8.0f, odd_one) + m[5];
}

// Patches are numbered through the batch; each gives 4x4 outputs from (out_y, out_x) on.
#define LOCATE_PATCH(patch)                                               \
  const int band = (uint)(patch) / patches_across, image = (uint)band / patches_down; \
  const int out_y = (band - image * patches_down) * 4, \
            out_x = ((patch) - band * patches_across) * 4;

// Writes the 36 points of one vector of a patch to `to`, `point_size` apart.
// RAGGED means that the channels end inside a vector.
#define TRANSFORM_PATCH(to, offset, channel)                               \
  {                                                                       \
    const int top = image < batch ? out_y - pad_top : in_height, left = out_x - pad_left; \
    const int corner = (image * in_height + top) * in_width + left;       \
    vec wide[6][6];                                                       \
    UNROLLED (int i = 0; i < 6; i++) {                                    \
      const int width = INSIDE(top + i, in_height) ? in_width : 0;        \
      vec d[6];                                                           \
      UNROLLED (int j = 0; j < 6; j++) {                                  \
        const int cell = corner + i * in_width + j;                       \
        d[j] = INSIDE(left + j, width) ? AT_PIXEL(x, cell, channel) : 0.0f; \
        if (RAGGED) d[j] = LANE < channels - (channel) ? d[j] : 0.0f;     \
        if (j >= 2) PREFETCH(x + x_offset + (cell + 4) * x_pitch + (channel)); \
      }                                                                   \
      transform_input(d, wide[i]);                                        \
    }                                                                     \
    UNROLLED (int j = 0; j < 6; j++) {                                    \
      vec d[6], v[6];                                                     \
      UNROLLED (int i = 0; i < 6; i++) d[i] = wide[i][j];                 \
      transform_input(d, v);                                              \
      UNROLLED (int i = 0; i < 6; i++) STORE(to, (offset) + (i * 6 + j) * point_size, v[i]); \
    }                                                                     \
  }

// A GPU must index its registers by constants; a CPU prefers less code.
#if CONSTANT_SIZES
#define OUTPUT_ROWS UNROLLED
#else
#define OUTPUT_ROWS ROLLED
#endif

// Turns a patch's 36 products, PRODUCT(point), into outputs.
// With POOLED, y gets the maximum of every 2x2 outputs after the epilogue, which has no operands.
#define FINISH_PATCH(PRODUCT, channel) \
  { \
    vec tall[6][4], above[2]; \
    UNROLLED (int j = 0; j < 6; j++) { \
      vec m[6]; \
      UNROLLED (int i = 0; i < 6; i++) m[i] = PRODUCT(i * 6 + j); \
      transform_output(m, tall[j]); \
    } \
    const vec shift = LOAD(bias, channel); \
    OUTPUT_ROWS (int i = 0; i < 4; i++) if (out_y + i < out_height) { \
      vec m[6], out[4]; \
      UNROLLED (int j = 0; j < 6; j++) m[j] = tall[j][i]; \
      transform_output(m, out); \
      FINISH_ROW(channel) \
    } \
  }

#if POOLED
#define FINISH_ROW(channel) \
  const int pixel = (image * (out_height / 2) + (out_y + i) / 2) * (out_width / 2) + out_x / 2; \
  UNROLLED (int j = 0; j < 2; j++) { \
    const vec pair = at_least(epilogue(out[2 * j] + shift), epilogue(out[2 * j + 1] + shift)); \
    if (i % 2 == 0) above[j] = pair; \
    else if (out_x + 2 * j + 1 < out_width) \
      STORE_PIXEL(at_least(pair, above[j]), pixel + j, channel); \
  }
#else
#define FINISH_ROW(channel) \
  const int pixel = (image * out_height + out_y + i) * out_width + out_x; \
  UNROLLED (int j = 0; j < 4; j++) \
    if (out_x + j < out_width) FINISH(out[j] + shift, pixel + j, channel);
#endif
