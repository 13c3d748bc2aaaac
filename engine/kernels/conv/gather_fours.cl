// One piece of the implicit matrix as floats, where PIECE and LANES are 4.

#include "gather_window.cl"

INLINE vec fetch_input(global const x_type* x, Corner corner, Piece piece) {
#if PLANAR
  Lanes v;
  UNROLLED (int tap = 0; tap < 4; tap++) v.lane[tap] = planar_value(x, corner, piece, tap);
  return v.whole;
#else
  const vec v =
      within(corner, piece, 0) ? CONCAT(load_, x_type)(x + corner.start + piece.shift) : 0.0f;
  return channels % 4 ? (LANE < piece.count ? v : 0.0f) : v;
#endif
}
