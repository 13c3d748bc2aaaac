// A first convolution for CPUs. It reads CHANNELS planes of any strides, and writes channels last.
// `weights` is [panel][channel][row][column][filter]. A cell is up to RUN outputs of one row.

#include "register_tile.cl"
#include "planar_rows.cl"

#define STAGED (((RUN - 1) * STRIDE_X + (WINDOW_X - 1) * DILATION_X + LANES) / LANES * LANES)

KERNEL(conv_planar) {
  vec staged[CHANNELS * WINDOW_Y][STAGED / LANES];
  EACH_ROW(line) EACH_COLUMN(run, line) {
    const int image = line / out_height, top = (line - image * out_height) * STRIDE_Y - pad_top;
    const int first = run * RUN, count = min(RUN, out_width - first);
    const int left = first * STRIDE_X - pad_left;
    const int needed = min(STAGED, (count + PIXELS) * STRIDE_X + WINDOW_X * DILATION_X);

    for (int row = 0; row < CHANNELS * WINDOW_Y; row++) {
      const int in_y = top + row % WINDOW_Y * DILATION_Y;
      const int width = INSIDE(in_y, in_height) ? in_width : 0;
      const int source = image * x_image + row / WINDOW_Y * x_plane + in_y * x_down;
      stage_row(staged[row], x + x_offset + source, x_across, left, needed, width);
    }

    for (int filter = 0; filter < filters; filter += PANEL)
      for (int pixel = 0; pixel < count; pixel += PIXELS) {
        vec sums[PIXELS][VECTORS];
        EACH_PIXEL(p) EACH_VECTOR(n) sums[p][n] = LOAD(bias, filter + n * LANES);
        global const weights_type* w = weights + filter * CHANNELS * WINDOW_Y * WINDOW_X;
        ROLLED (int row = 0; row < CHANNELS * WINDOW_Y; row++) {
          // Without volatile, the compiler keeps inputs for the next tap and spills the sums.
          volatile const float* cells = (const float*)staged[row] + pixel * STRIDE_X;
          UNROLLED (int j = 0; j < WINDOW_X; j++, w += PANEL)
            MULTIPLY(cells[p * STRIDE_X + j * DILATION_X], CONCAT(load_, weights_type)(w + n * LANES))
        }
        EACH_PIXEL(p) if (pixel + p < count)
          EACH_VECTOR(n) if (filter + n * LANES < filters)
            FINISH(sums[p][n], line * out_width + first + pixel + p, filter + n * LANES);
      }
  }
}
