// For CPUs: a depthwise convolution and a pointwise one, with nothing between them leaving the
// core's cache. Channels last, floats only. FRONT names what comes before them:
// 0: nothing. 1: a pointwise convolution. 2: a first layer, as in conv_planar.cl.
// A work-item takes a band of output rows, `slab` rows at a time. For each panel of hidden
// channels it adds the new input rows to a ring, and filters the ring; then it projects the slab.
// `ring` is [vector][row][column] and holds the padding as zeros; `hidden` is [vector][pixel].
// STRIP: the neighbouring outputs of the depthwise filter that are made together.

#include "spin_wait.cl"
#include "prefetch.cl"
#include "register_tile.cl"
#include "planar_rows.cl"

// The expanding steps in one turn of their loop. With AVX-512, LLVM spills registers if unrolled.
#define STEPS (LANES == 16 ? 1 : 8)

KERNEL(separable_vector) {
  SPIN_WAIT_BEGIN;
  vec ring[RING_VECTORS], hidden[HIDDEN_VECTORS], blank[MAX_ROW];
  vec staged[FRONT == 2 ? STAGED_VECTORS : 1];
  int places[MAX_PLACES];
  const int image = GLOBAL_ID / bands, band = GLOBAL_ID % bands;
  const int end_row = (band + 1) * out_height / bands;
  int row = band * out_height / bands, next_input = max(0, row * STRIDE_Y - pad_top);

  for (int i = 0; i < ring_pitch; i++) blank[i] = 0.0f;
  for (int v = 0; v < ring_planes; v++)
    for (int r = 0; r < ring_rows; r++) {
      vec* line = ring + v * ring_plane + r * ring_pitch;
      for (int i = 0; i < pad_left; i++) line[i] = 0.0f;
      for (int i = pad_left + in_width; i < ring_pitch; i++) line[i] = 0.0f;
    }

  for (; row < end_row; row += slab) {
    const int height = min(slab, end_row - row), area = height * out_width;
    const int first_input = max(next_input, row * STRIDE_Y - pad_top);
    next_input = min(in_height, (row + height - 1) * STRIDE_Y - pad_top + WINDOW_Y);
    global const float* input =
        x + x_offset + (image * in_height + first_input) * in_width * x_pitch;
#if FRONT == 2
    const int picture_top = first_input * FRONT_STRIDE_Y - front_pad_top;
    const int picture_rows = (next_input - first_input - 1) * FRONT_STRIDE_Y + FRONT_WINDOW_Y;
    for (int c = 0; c < channels; c++)
      for (int r = 0; r < picture_rows; r++)
        stage_row(staged + (c * picture_rows + r) * staged_pitch,
                  x + x_offset + image * x_image + c * x_plane + (picture_top + r) * x_down,
                  x_across, -front_pad_left, staged_pitch * LANES,
                  INSIDE(picture_top + r, picture_height) ? picture_width : 0);
#endif
    const int fresh = max(0, next_input - first_input) * in_width;
    for (int r = first_input; r < next_input; r++) {
      const int line = r % ring_rows * ring_pitch + pad_left;
      // Not a running counter: Intel's CPU compiler (2026.2) gets that loop wrong.
      for (int i = 0; i < in_width; i++) places[(r - first_input) * in_width + i] = line + i;
    }

#define PIXELS EXPAND_PIXELS
#define VECTORS EXPAND_VECTORS
    // A last tile repeats the last pixel.
    if (fresh) EACH_PIXEL(p) places[fresh + p] = places[fresh - 1];
    for (int first = 0; first < vectors; first += VECTORS) {
      // A band of one slab keeps no rows, so every panel takes the same part of the ring.
      vec* planes = ring + (ring_planes > VECTORS ? first : 0) * ring_plane;
#if FRONT == 2
      for (int r = 0; r < next_input - first_input; r++)
        for (int pixel = 0; pixel < in_width; pixel += PIXELS) {
          vec sums[PIXELS][VECTORS], *made = planes + places[r * in_width + pixel];
          EACH_PIXEL(p) EACH_VECTOR(n) sums[p][n] = LOAD(expand_bias, (first + n) * LANES);
          global const float* w =
              expand_weights + first * LANES * channels * FRONT_WINDOW_Y * FRONT_WINDOW_X;
          ROLLED (int c = 0; c < channels; c++) UNROLLED (int i = 0; i < FRONT_WINDOW_Y; i++) {
            const vec* line = staged + (c * picture_rows + r * FRONT_STRIDE_Y + i) * staged_pitch;
            volatile const float* cells = (const float*)line + pixel * FRONT_STRIDE_X;
            UNROLLED (int j = 0; j < FRONT_WINDOW_X; j++, w += PANEL)
              MULTIPLY(cells[p * FRONT_STRIDE_X + j], load_float(w + n * LANES))
          }
          EACH_PIXEL(p) if (pixel + p < in_width)
            EACH_VECTOR(n) made[n * ring_plane + p] = expanded(sums[p][n]);
        }
#elif FRONT == 1
      size_t next_weights = (size_t)(expand_weights + (first + VECTORS) * LANES * channels);
      const size_t weights_step = min(64, 4 * STEPS * PANEL * PIXELS / max(fresh, 1) + 1);
      for (int pixel = 0; pixel < fresh; pixel += PIXELS) {
        vec sums[PIXELS][VECTORS];
        global const float *sources[PIXELS], *w = expand_weights + first * LANES * channels;
        EACH_PIXEL(p) sources[p] = input + min(pixel + p, fresh - 1) * x_pitch;
        EACH_PIXEL(p) EACH_VECTOR(n) sums[p][n] = LOAD(expand_bias, (first + n) * LANES);
        size_t c = 0;
        ROLLED (; c + STEPS <= channels; c += STEPS, w += STEPS * PANEL) {
          PREFETCH(next_weights += weights_step);
          UNROLLED (int k = 0; k < STEPS; k++)
            MULTIPLY(sources[p][c + k], load_float(w + k * PANEL + n * LANES))
        }
        ROLLED (; c < channels; c++, w += PANEL)
          MULTIPLY(sources[p][c], load_float(w + n * LANES))
        EACH_PIXEL(p) EACH_VECTOR(n)
          planes[n * ring_plane + places[pixel + p]] = expanded(sums[p][n]);
      }
#else
      for (int pixel = 0; pixel < fresh; pixel++)
        EACH_VECTOR(n) if (first + n < vectors)
          planes[n * ring_plane + places[pixel]] =
              load_float(input + pixel * x_pitch + (first + n) * LANES);
#endif

      for (int r = 0; r < height; r++) {
        int lines[WINDOW_Y];
        UNROLLED (int i = 0; i < WINDOW_Y; i++) {
          const int in_y = (row + r) * STRIDE_Y - pad_top + i;
          lines[i] = INSIDE(in_y, in_height) ? in_y % ring_rows * ring_pitch : -1;
        }
        ROLLED (int v = first; v < min(first + VECTORS, vectors); v++) {
          const vec* plane = planes + (v - first) * ring_plane;
          global const float* taps = filter_weights + v * WINDOW_Y * WINDOW_X * LANES;
          vec* made = hidden + v * hidden_plane + r * out_width;
          for (size_t column = 0; column < out_width; column += STRIP) {
            vec sums[STRIP];
            UNROLLED (int p = 0; p < STRIP; p++) sums[p] = LOAD(filter_bias, v * LANES);
            UNROLLED (int i = 0; i < WINDOW_Y; i++) {
              const vec* cells = (lines[i] < 0 ? blank : plane + lines[i]) + column * STRIDE_X;
              UNROLLED (int j = 0; j < WINDOW_X; j++) {
                const vec tap = load_float(taps + (i * WINDOW_X + j) * LANES);
                UNROLLED (int p = 0; p < STRIP; p++)
                  sums[p] = MAD(cells[p * STRIDE_X + j], tap, sums[p]);
              }
            }
            UNROLLED (int p = 0; p < STRIP; p++) {
              const vec value = filtered(sums[p]);
              made[column + p] =
                  RAGGED ? (LANE < hidden_channels - v * LANES ? value : 0.0f) : value;
            }
          }
        }
      }
    }
#undef PIXELS
#undef VECTORS

#define PIXELS PROJECT_PIXELS
#define VECTORS PROJECT_VECTORS
    // The next slab's input, and the next panel's weights, come from memory meanwhile.
    size_t next = (size_t)(input + fresh * x_pitch);
    const int coming = FRONT < 2 && row + slab < end_row ? slab * STRIDE_Y * in_width * x_pitch : 0;
    const size_t next_step =
        min(64, coming * PIXELS / (area * vectors * ((filters + PANEL - 1) / PANEL)) + 1);
    const size_t weights_step = min(64, 4 * LANES * PANEL * PIXELS / area + 1);
    for (int filter = 0; filter < filters; filter += PANEL) {
      size_t next_weights = (size_t)(weights + (filter + PANEL) * vectors * LANES);
      for (int pixel = 0; pixel < area; pixel += PIXELS) {
        vec sums[PIXELS][VECTORS];
        EACH_PIXEL(p) EACH_VECTOR(n) sums[p][n] = LOAD(bias, filter + n * LANES);
        global const float* w = weights + filter * vectors * LANES;
        const float* cells = (const float*)(hidden + pixel);
        ROLLED (int v = 0; v < vectors; v++, w += LANES * PANEL, cells += hidden_plane * LANES) {
          PREFETCH(next_weights += weights_step);
          UNROLLED (int k = 0; k < LANES; k++) {
            if (k % (LANES / 4) == 0) PREFETCH(next += next_step);
            MULTIPLY(cells[p * LANES + k], load_float(w + k * PANEL + n * LANES))
          }
        }
        EACH_PIXEL(p) if (pixel + p < area)
          EACH_VECTOR(n) if (filter + n * LANES < filters)
            FINISH(sums[p][n], (image * out_height + row) * out_width + pixel + p,
                   filter + n * LANES);
      }
    }
  }
  SPIN_WAIT_END;
}
