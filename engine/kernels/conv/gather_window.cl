// The implicit matrix of the GPU families: its row is a pixel's window, in pieces of PIECE values.
// Channels last, a piece is PIECE channels of one tap, and they count [row][column][piece].
// PLANAR (a first layer, any strides): it is PIECE taps of one row, [channel][row][piece].
// POINTWISE: the window is one pixel with stride 1.

typedef struct { int top, left, start; } Corner;

// Rows past the end repeat the last pixel, so that no load needs a test for them.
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
  return (Corner){top, left, start + x_offset};
}

// Where a piece lies from a corner, and how many of its values are real.
typedef struct { int down, across, shift, count; } Piece;

INLINE Piece piece_at(uint index) {
#if PLANAR
  const uint row_pieces = (WINDOW_X + PIECE - 1) / PIECE, row = index / row_pieces;
  const int first = index % row_pieces * PIECE;
  const int down = row % WINDOW_Y * DILATION_Y, across = first * DILATION_X;
  const int shift = (int)(row / WINDOW_Y) * x_plane + down * x_down + across * x_across;
  return (Piece){down, across, shift, WINDOW_X - first};
#else
  const uint tap_pieces = (channels + PIECE - 1) / PIECE, tap = POINTWISE ? 0 : index / tap_pieces;
  const int first = (index - tap * tap_pieces) * PIECE;
  const int down = tap / WINDOW_X * DILATION_Y, across = tap % WINDOW_X * DILATION_X;
  const int shift = (down * in_width + across) * x_pitch + first;
  return (Piece){down, across, shift, channels % PIECE ? channels - first : PIECE};
#endif
}

INLINE bool within(Corner corner, Piece piece, int tap) {
  return POINTWISE || (INSIDE(corner.top + piece.down, in_height) &&
                       INSIDE(corner.left + piece.across + tap * DILATION_X, in_width));
}

#if PLANAR
INLINE float planar_value(global const x_type* x, Corner corner, Piece piece, int tap) {
  const int place = corner.start + piece.shift + tap * DILATION_X * x_across;
  return tap < piece.count && within(corner, piece, tap) ? CONCAT(get_, x_type)(x + place) : 0.0f;
}
#endif
