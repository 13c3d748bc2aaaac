// A separable block for CPUs: a depthwise convolution and a pointwise one, whose intermediate tensor
// stays in the core's cache. It is channels last, and floats only. EXPANSION says what precedes them:
// nothing (0), a pointwise convolution (1), or a network's first layer as in conv_planar.cl (2).
// A work-item takes a band of output rows, `slab` rows at a time. For each panel of hidden channels
// it adds the new input rows to a ring buffer and filters that. Then it projects the slab.
// `ring` is [vector][row][column] and holds the padding as zeros. `hidden` is [vector][pixel].
// STRIP neighbouring outputs of the depthwise filter are computed together.
// If PROJECT_PIXELS is 0, there is no projection, and the depthwise filter's results are the output.

#include "spin_wait.cl"
#include "prefetch.cl"
#include "register_tile.cl"
#include "planar_rows.cl"

// The expansion's loop is unrolled this often. With AVX-512, unrolling makes LLVM spill registers.
#define EXPAND_UNROLL (LANES == 16 ? 1 : 8)

KERNEL(separable_vector) {
  SPIN_WAIT_BEGIN;
  vec ring[RING_VECTORS], hidden[HIDDEN_VECTORS], blank[MAX_ROW_PIXELS];
  vec staged[EXPANSION == 2 ? STAGED_VECTORS : 1];
  int ring_offsets[MAX_RING_PIXELS];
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
#if EXPANSION == 2
    const int image_top = first_input * STEM_STRIDE_Y - stem_pad_top;
    const int image_rows = (next_input - first_input - 1) * STEM_STRIDE_Y + STEM_WINDOW_Y;
    for (int c = 0; c < channels / INTERLEAVED; c++)
      for (int r = 0; r < image_rows; r++)
        stage_row(staged + (c * image_rows + r) * staged_pitch,
                  x + x_offset + image * x_image + c * x_plane + (image_top + r) * x_down,
                  x_across, -stem_pad_left, staged_pitch,
                  INSIDE(image_top + r, image_height) ? image_width : 0);
#endif
    const int fresh = max(0, next_input - first_input) * in_width;
    for (int r = first_input; r < next_input; r++) {
      const int line = r % ring_rows * ring_pitch + pad_left;
      // Intel's CPU compiler (2026.2) miscompiles this loop if it uses a running counter.
      for (int i = 0; i < in_width; i++) ring_offsets[(r - first_input) * in_width + i] = line + i;
    }

#define PIXELS EXPAND_PIXELS
#define VECTORS EXPAND_VECTORS
    // A last tile repeats the last pixel.
    if (fresh) EACH_PIXEL(p) ring_offsets[fresh + p] = ring_offsets[fresh - 1];
    for (int first = 0; first < vectors; first += VECTORS) {
      // A band of one slab keeps no rows, so every panel takes the same part of the ring.
      vec* planes = ring + (ring_planes > VECTORS ? first : 0) * ring_plane;
#if EXPANSION == 2
      for (int r = 0; r < next_input - first_input; r++)
        for (int pixel = 0; pixel < in_width; pixel += PIXELS) {
          vec sums[PIXELS][VECTORS], *results = planes + ring_offsets[r * in_width + pixel];
          EACH_PIXEL(p) EACH_VECTOR(n) sums[p][n] = LOAD(expand_bias, (first + n) * LANES);
          global const float* w =
              expand_weights + first * LANES * channels * STEM_WINDOW_Y * STEM_WINDOW_X;
          ROLLED (int c = 0; c < channels; c++) UNROLLED (int i = 0; i < STEM_WINDOW_Y; i++) {
            const vec* line =
                staged + (c / INTERLEAVED * image_rows + r * STEM_STRIDE_Y + i) * staged_pitch;
            STAGED_FLOAT* cells =
                (const float*)line + pixel * STEM_STRIDE_X * INTERLEAVED + c % INTERLEAVED;
            UNROLLED (int j = 0; j < STEM_WINDOW_X; j++, w += PANEL)
              MULTIPLY(cells[(p * STEM_STRIDE_X + j) * INTERLEAVED], load_float(w + n * LANES))
          }
          EACH_PIXEL(p) if (pixel + p < in_width)
            EACH_VECTOR(n) results[n * ring_plane + p] = expand_epilogue(sums[p][n]);
        }
#elif EXPANSION == 1
      size_t next_weights = (size_t)(expand_weights + (first + VECTORS) * LANES * channels);
      const size_t weights_step = min(64, 4 * EXPAND_UNROLL * PANEL * PIXELS / max(fresh, 1) + 1);
      for (int pixel = 0; pixel < fresh; pixel += PIXELS) {
        vec sums[PIXELS][VECTORS];
        global const float *sources[PIXELS], *w = expand_weights + first * LANES * channels;
        EACH_PIXEL(p) sources[p] = input + min(pixel + p, fresh - 1) * x_pitch;
        EACH_PIXEL(p) EACH_VECTOR(n) sums[p][n] = LOAD(expand_bias, (first + n) * LANES);
        size_t c = 0;
        ROLLED (; c + EXPAND_UNROLL <= channels; c += EXPAND_UNROLL, w += EXPAND_UNROLL * PANEL) {
          PREFETCH(next_weights += weights_step);
          UNROLLED (int k = 0; k < EXPAND_UNROLL; k++)
            MULTIPLY(sources[p][CHANNEL_AT(c + k)], load_float(w + k * PANEL + n * LANES))
        }
        ROLLED (; c < channels; c++, w += PANEL)
          MULTIPLY(sources[p][CHANNEL_AT(c)], load_float(w + n * LANES))
        EACH_PIXEL(p) EACH_VECTOR(n)
          planes[n * ring_plane + ring_offsets[pixel + p]] = expand_epilogue(sums[p][n]);
      }
#else
      for (int pixel = 0; pixel < fresh; pixel++)
        EACH_VECTOR(n) if (first + n < vectors)
          planes[n * ring_plane + ring_offsets[pixel]] =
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
          global const float* taps = depthwise_weights + v * WINDOW_Y * WINDOW_X * LANES;
          vec* results = hidden + v * hidden_plane + r * out_width;
          for (size_t column = 0; column < out_width; column += STRIP) {
            vec sums[STRIP];
            UNROLLED (int p = 0; p < STRIP; p++) sums[p] = LOAD(depthwise_bias, v * LANES);
            UNROLLED (int i = 0; i < WINDOW_Y; i++) {
              const vec* cells = (lines[i] < 0 ? blank : plane + lines[i]) + column * STRIDE_X;
              UNROLLED (int j = 0; j < WINDOW_X; j++) {
                const vec tap = load_float(taps + (i * WINDOW_X + j) * LANES);
                UNROLLED (int p = 0; p < STRIP; p++)
                  sums[p] = MAD(cells[p * STRIDE_X + j], tap, sums[p]);
              }
            }
#if PROJECT_PIXELS
            UNROLLED (int p = 0; p < STRIP; p++) {
              const vec value = depthwise_epilogue(sums[p]);
              results[column + p] =
                  RAGGED ? (LANE < hidden_channels - v * LANES ? value : 0.0f) : value;
            }
#else
            const long pixel = (image * out_height + row + r) * out_width + column;
            UNROLLED (int p = 0; p < STRIP; p++) if (column + p < out_width) {
              PREFETCH(y + y_offset + (pixel + p + out_width) * y_pitch + v * LANES);
              FINISH(sums[p], pixel + p, v * LANES);
            }
#endif
          }
        }
      }
    }
#undef PIXELS
#undef VECTORS

#if PROJECT_PIXELS
#define PIXELS PROJECT_PIXELS
#define VECTORS PROJECT_VECTORS
    // The next slab's input, and the next panel's weights, come from memory meanwhile.
    size_t next = (size_t)(input + fresh * x_pitch);
    const int coming = EXPANSION < 2 && row + slab < end_row ? slab * STRIDE_Y * in_width * x_pitch : 0;
    const size_t next_step =
        min(64, coming * PIXELS / (area * vectors * ((filters + PANEL - 1) / PANEL)) + 1);
    // With few hidden channels, the four prefetches for each of their vectors are not enough.
    const int tile_lines = coming * PIXELS / (16 * area * ((filters + PANEL - 1) / PANEL));
    const int extra_lines = input_is_large ? tile_lines + 2 - 4 * vectors : 0;
    const size_t weights_step = min(64, 4 * LANES * PANEL * PIXELS / area + 1);
    for (int filter = 0; filter < filters; filter += PANEL) {
      size_t next_weights = (size_t)(weights + (filter + PANEL) * vectors * LANES);
      for (int pixel = 0; pixel < area; pixel += PIXELS) {
        vec sums[PIXELS][VECTORS];
        ROLLED (int i = 0; i < extra_lines; i++) PREFETCH(next += 64);
        EACH_PIXEL(p) EACH_VECTOR(n) sums[p][n] = LOAD(bias, filter + n * LANES);
        global const float* w = weights + filter * vectors * LANES;
        const float* cells = (const float*)(hidden + pixel);
        ROLLED (int v = 0; v < vectors; v++, w += LANES * PANEL, cells += hidden_plane * LANES) {
          PREFETCH(next_weights += weights_step);
          UNROLLED (int k = 0; k < LANES; k++) {
            if (k % (LANES / 4) == 0) PREFETCH(next += next_step);
            if (RAGGED && k == LANES / 2 && v * LANES + k >= hidden_channels) break;
            MULTIPLY(cells[p * LANES + k], load_float(w + k * PANEL + n * LANES))
          }
        }
        EACH_PIXEL(p) if (pixel + p < area)
          EACH_VECTOR(n) if (filter + n * LANES < filters)
            FINISH(sums[p][n], (image * out_height + row) * out_width + pixel + p,
                   filter + n * LANES);
      }
    }
#endif
  }
  SPIN_WAIT_END;
}
