// Convolution for CPUs, channels last, as a direct product in register tiles.
// `weights` is [group][panel][row][column][channel][filter]. A tap in the padding reads `zeros`.
// A work-item takes a chunk of pixel tiles, whose input stays cached, through a span of panels.
// With POINTWISE, the window is one pixel with stride 1.
// With HAS_PROLOGUE, the layers before the convolution are applied to a chunk in a private array.
// With `band_starts`, a panel reads only `channels` channels from its entry there on.

#include "spin_wait.cl"
#include "prefetch.cl"
#include "register_tile.cl"

#if HALF_INPUT
typedef union { vec whole; float lane[LANES]; } Lanes;
// Halves convert quickly only as whole vectors.
#define ALL_CHANNELS                                                        \
  for (int c = 0; c < channels; c += LANES) {                               \
    Lanes cells[PIXELS];                                                    \
    EACH_PIXEL(p) cells[p].whole = load_half(sources[p] + c);               \
    for (int k = 0; k < min(LANES, channels - c); k++, w += PANEL)          \
      MULTIPLY(cells[p].lane[k], LOAD(weights, w + n * LANES))              \
  }
#else
#define ALL_CHANNELS                                                        \
  {                                                                         \
    global const weights_type* panel_row = weights + w;                     \
    size_t c = 0;                                                           \
    ROLLED (; c + 4 <= channels; c += 4, panel_row += 4 * PANEL) \
      UNROLLED (int k = 0; k < 4; k++) {                                    \
        if (k % AHEAD == 0) PREFETCH(next += next_step);                    \
        MULTIPLY(sources[p][CHANNEL_AT(c + k)], CONCAT(load_, weights_type)(panel_row + k * PANEL + n * LANES)) \
      }                                                                     \
    ROLLED (; c < channels; c++, panel_row += PANEL)       \
      MULTIPLY(sources[p][CHANNEL_AT(c)], CONCAT(load_, weights_type)(panel_row + n * LANES)) \
    w += channels * PANEL;                                                  \
  }
#endif

KERNEL(conv_vector) {
  SPIN_WAIT_BEGIN;
  const int chunk = GLOBAL_ID % chunks, span = GLOBAL_ID / chunks;
  const int first_tile = (long)chunk * tiles / chunks,
            end_tile = (long)(chunk + 1) * tiles / chunks;
  const int panel_size = window_y * window_x * channels * PANEL;
  // The next panel comes from memory while the chunk's tiles work through this one.
  const size_t next_step =
      min(64, (int)sizeof(weights_type) * PANEL * AHEAD / (end_tile - first_tile) + 1);
#if !POINTWISE
  // These count the positions at which a window lies wholly inside the input.
  const int inner_rows = max(in_height - (window_y - 1) * dilation_y, 0);
  const int inner_columns = max(in_width - (window_x - 1) * dilation_x, 0);
#endif
#if HAS_PROLOGUE
#define SOURCE const float*
  vec staged[STAGED_VECTORS];
  const int vectors = (channels + LANES - 1) / LANES;
  for (int pixel = first_tile * PIXELS; pixel < end_tile * PIXELS; pixel++)
    for (int v = 0; v < vectors; v++)
      staged[(pixel - first_tile * PIXELS) * vectors + v] =
          PROLOGUE(AT_PIXEL(x, min(pixel, pixels - 1), v * LANES), AT_IMAGE, pixel, v * LANES);
#else
#define SOURCE global const x_type*
#endif

  for (int panel = span * panels / spans; panel < (span + 1) * panels / spans; panel++) {
    const int group = panel / group_panels, filter = (panel - group * group_panels) * PANEL;
    const int channel = group * filters + filter;
#ifdef band_starts_type
    global const x_type* input = x + x_offset + band_starts[panel];
#else
    global const x_type* input = x + x_offset + group * channels;
#endif
    size_t next =
        (size_t)(weights + (size_t)panel * panel_size) + panel_size * sizeof(weights_type);

    for (int pixel = first_tile * PIXELS; pixel < end_tile * PIXELS; pixel += PIXELS) {
      vec sums[PIXELS][VECTORS];
      SOURCE sources[PIXELS];
      int w = panel * panel_size;
      EACH_PIXEL(p) EACH_VECTOR(n) sums[p][n] = LOAD(bias, channel + n * LANES);
#if HAS_PROLOGUE
      EACH_PIXEL(p) sources[p] = (SOURCE)(staged + (pixel + p - first_tile * PIXELS) * vectors);
      ALL_CHANNELS
#elif POINTWISE
      EACH_PIXEL(p) sources[p] = input + min(pixel + p, pixels - 1) * x_pitch;
      ALL_CHANNELS
#else
      int tops[PIXELS], lefts[PIXELS], corners[PIXELS];
      int out_x = pixel % out_width, out_y = pixel / out_width % out_height;
      int image = pixel / (out_width * out_height);
      bool whole = true;
      EACH_PIXEL(p) {
        tops[p] = pixel + p < pixels ? out_y * stride_y - pad_top : in_height;
        lefts[p] = out_x * stride_x - pad_left;
        corners[p] = ((image * in_height + tops[p]) * in_width + lefts[p]) * x_pitch;
        whole &= INSIDE(tops[p], inner_rows) & INSIDE(lefts[p], inner_columns);
        if (++out_x == out_width) out_x = 0, out_y++;
        if (out_y == out_height) out_y = 0, image++;
      }
      // Prefetch the next tile's new input. With few channels the hardware does not detect it.
      if (filter == 0 && channels <= 256)
        for (int down = max(window_y - stride_y, 0); down < window_y; down++)
          for (int c = 0; c < channels; c += 16) EACH_PIXEL(p)
            for (int across = 0; across < min(stride_x, window_x); across++)
              PREFETCH(input + corners[p] + c +
                       (down * dilation_y * in_width + PIXELS * stride_x + across) * x_pitch);
      for (int down = 0; down < window_y * dilation_y; down += dilation_y)
        for (int across = 0; across < window_x * dilation_x; across += dilation_x) {
          bool needed = whole;
          if (whole) {
            EACH_PIXEL(p) sources[p] = input + (down * in_width + across) * x_pitch + corners[p];
          } else EACH_PIXEL(p) {
            const bool inside =
                INSIDE(tops[p] + down, in_height) & INSIDE(lefts[p] + across, in_width);
            sources[p] = inside ? input + (down * in_width + across) * x_pitch + corners[p] : zeros;
            needed |= inside;
          }
          if (needed) ALL_CHANNELS else w += channels * PANEL;
        }
#endif
      EACH_PIXEL(p) if (pixel + p < pixels)
        EACH_VECTOR(n) if (filter + n * LANES < filters)
          FINISH(sums[p][n], pixel + p, channel + n * LANES);
    }
  }
  SPIN_WAIT_END;
}
