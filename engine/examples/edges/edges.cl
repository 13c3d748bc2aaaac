// Sobel's edge filter, on each channel. A work-item makes one value.
// It gives keep x image + gain x edges, from 0 to 1. The border repeats its pixels.

kernel void edges(global const float* x, global float* y,
                  int batch, int channels, int height, int width, float keep, float gain) {
  const int i = get_global_id(0), column = i % width, row = i / width % height;
  const int left = column > 0 ? -1 : 0, right = column < width - 1 ? 1 : 0;
  const int up = row > 0 ? -width : 0, down = row < height - 1 ? width : 0;
  global const float* p = x + i;
  const float across = p[up + right] + 2 * p[right] + p[down + right]
                     - p[up + left] - 2 * p[left] - p[down + left];
  const float downward = p[down + left] + 2 * p[down] + p[down + right]
                       - p[up + left] - 2 * p[up] - p[up + right];
  y[i] = clamp(keep * p[0] + gain * sqrt(across * across + downward * downward), 0.0f, 1.0f);
}
