// Addresses the implicit im2col matrix of the GPU kernels. A row of that matrix is one output
// pixel's window, in pieces of PIECE values.
// With channels last, a piece is PIECE channels of one tap, in the order [row][column][piece].
// With PLANAR, a piece is PIECE taps of one row, in the order [channel][row][piece].
// With POINTWISE, the window is one pixel with stride 1.
// The two records here are vectors, because Mesa's compilers keep a struct in scratch memory.

// The top left corner of a pixel's window: its row, its column, and its offset in x's buffer.
typedef int4 Corner;
#define TOP(corner) (corner).x
#define LEFT(corner) (corner).y
#define START(corner) (corner).z

// Pixels past the end repeat the last one, so that no load needs a test for them.
INLINE Corner corner_of(int pixel, int group) {
  const uint safe = pixels % TILE_PIXELS ? min(pixel, pixels - 1) : pixel;
  const int image = safe / (out_width * out_height);
  const int top = (int)(safe / out_width % out_height) * STRIDE_Y - pad_top;
  const int left = (int)(safe % out_width) * STRIDE_X - pad_left;
#if PLANAR
  const int start = image * x_image + top * x_down + left * x_across;
#else
  const int first = POINTWISE ? safe : (image * in_height + top) * in_width + left;
  const int start = first * x_pitch + group * channels;
#endif
  return (Corner)(top, left, start + x_offset, 0);
}

// A piece's distance from the corner in rows, in columns and in elements, and the number of its
// values that are not padding.
typedef int4 Piece;
#define ROWS_DOWN(piece) (piece).x
#define COLUMNS_ACROSS(piece) (piece).y
#define SHIFT(piece) (piece).z
#define COUNT(piece) (piece).w

INLINE Piece piece_at(uint index) {
#if PLANAR
  const uint row_pieces = (WINDOW_X + PIECE - 1) / PIECE, row = index / row_pieces;
  const int first = index % row_pieces * PIECE;
  const int down = row % WINDOW_Y * DILATION_Y, across = first * DILATION_X;
  const int shift = (int)(row / WINDOW_Y) * x_plane + down * x_down + across * x_across;
  return (Piece)(down, across, shift, WINDOW_X - first);
#else
  const uint tap_pieces = (channels + PIECE - 1) / PIECE, tap = POINTWISE ? 0 : index / tap_pieces;
  const int first = (index - tap * tap_pieces) * PIECE;
  const int down = tap / WINDOW_X * DILATION_Y, across = tap % WINDOW_X * DILATION_X;
  const int shift = (down * in_width + across) * x_pitch + first;
  return (Piece)(down, across, shift, channels % PIECE ? channels - first : PIECE);
#endif
}

// Says whether a piece's tap lies in the input, and not in its padding.
INLINE bool within(Corner corner, Piece piece, int tap) {
  return POINTWISE || (INSIDE(TOP(corner) + ROWS_DOWN(piece), in_height) &&
                       INSIDE(LEFT(corner) + COLUMNS_ACROSS(piece) + tap * DILATION_X, in_width));
}

#if PLANAR
INLINE float planar_value(global const x_type* x, Corner corner, Piece piece, int tap) {
  const int offset = START(corner) + SHIFT(piece) + tap * DILATION_X * x_across;
  return tap < COUNT(piece) && within(corner, piece, tap) ? CONCAT(get_, x_type)(x + offset) : 0.0f;
}
#endif
