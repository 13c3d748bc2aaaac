// A first convolution for CPUs. It reads CHANNELS planes of any strides, and writes channels last.
// `weights` is [panel][channel][row][column][filter]. A cell is up to RUN outputs of one row.

#include "prefetch.cl"
#include "register_tile.cl"
#include "planar_rows.cl"

#define ROWS (CHANNELS / INTERLEAVED * WINDOW_Y)
#define VECTORS_FOR(count) \
  (((((count) - 1) * STRIDE_X + (WINDOW_X - 1) * DILATION_X + 1) * INTERLEAVED + LANES - 1) / LANES)
#define LINE_BYTES 64

KERNEL(conv_planar) {
  vec staged[ROWS][VECTORS_FOR(RUN)];
  EACH_ROW(line) EACH_COLUMN(run, line) {
    const int image = line / out_height, top = (line - image * out_height) * STRIDE_Y - pad_top;
    const int first = run * RUN, count = min(RUN, out_width - first);
    const int left = first * STRIDE_X - pad_left;
    global const x_type* corner = x + x_offset + image * x_image + top * x_down;

    for (int row = 0; row < ROWS; row++) {
      const int down = row % WINDOW_Y * DILATION_Y;
      stage_row(staged[row], corner + row / WINDOW_Y * x_plane + down * x_down, x_across, left,
                VECTORS_FOR(min(RUN, count + PIXELS)), INSIDE(top + down, in_height) ? in_width : 0);
    }

    for (int filter = 0; filter < filters; filter += PANEL)
      for (int pixel = 0; pixel < count; pixel += PIXELS) {
        const int output = line * out_width + first + pixel;
        // The next line's new input rows, and the output of a later tile, come from memory meanwhile.
        UNROLLED (int plane = 0; plane < CHANNELS / INTERLEAVED; plane++)
          UNROLLED (int i = 1; i <= (STRIDE_Y < WINDOW_Y ? STRIDE_Y : WINDOW_Y); i++)
            UNROLLED (int at = 0; at < PIXELS * STRIDE_X * INTERLEAVED; at += LINE_BYTES / sizeof(float))
              PREFETCH(corner + plane * x_plane + (STRIDE_Y + WINDOW_Y - i) * x_down +
                       (left + pixel * STRIDE_X) * x_across + at);
        EACH_PIXEL(p) UNROLLED (int at = 0; at < PANEL; at += LINE_BYTES / sizeof(float))
          PREFETCH(y + y_offset + (output + 4 * PIXELS + p) * y_pitch + filter + at);

        vec sums[PIXELS][VECTORS];
        EACH_PIXEL(p) EACH_VECTOR(n) sums[p][n] = LOAD(bias, filter + n * LANES);
        global const weights_type* w = weights + filter * CHANNELS * WINDOW_Y * WINDOW_X;
        ROLLED (int c = 0; c < CHANNELS; c++) {
          STAGED_FLOAT* cells = (const float*)staged[c / INTERLEAVED * WINDOW_Y] +
                                        pixel * STRIDE_X * INTERLEAVED + c % INTERLEAVED;
          ROLLED (int i = 0; i < WINDOW_Y; i++, cells += VECTORS_FOR(RUN) * LANES)
            UNROLLED (int j = 0; j < WINDOW_X; j++, w += PANEL)
              MULTIPLY(cells[(p * STRIDE_X + j * DILATION_X) * INTERLEAVED],
                       CONCAT(load_, weights_type)(w + n * LANES))
        }
        EACH_PIXEL(p) if (pixel + p < count)
          EACH_VECTOR(n) if (filter + n * LANES < filters)
            FINISH(sums[p][n], output + p, filter + n * LANES);
      }
  }
}
