// The implicit matrix of an 8-bit input, in sixteens of codes. Padding has the code `zero`.
// PIECE 16: a sixteen is one piece. PIECE 4: it is four, for pixels that lie on no such boundary.
// Codes past a pixel's channels meet weights of zero. With OFFSETS they must be zeros themselves.

#include "gather_window.cl"

#define PIECES_IN_SIXTEEN (16 / PIECE)

typedef struct { Piece piece[PIECES_IN_SIXTEEN]; } Sixteen;

INLINE Sixteen sixteen_at(uint index) {
  Sixteen sixteen;
  UNROLLED (int i = 0; i < PIECES_IN_SIXTEEN; i++) {
    const uint own = index * PIECES_IN_SIXTEEN + i;
    sixteen.piece[i] = piece_at(own);
    if (pieces % PIECES_IN_SIXTEEN && own >= pieces) sixteen.piece[i].count = 0;
  }
  return sixteen;
}

INLINE uint4 fetch_codes(global const uchar* x, Corner corner, Sixteen sixteen, bool real) {
  const uint padding = real ? zero * 0x01010101u : 0;
#if PIECE == 16
  const Piece piece = sixteen.piece[0];
  uint4 codes = padding;
  if (real && within(corner, piece, 0)) codes = *(global const uint4*)(x + corner.start + piece.shift);
  const int4 counts = real ? piece.count - (int4)(0, 4, 8, 12) : 0;
#else
  uint word[4];
  UNROLLED (int i = 0; i < 4; i++) {
    const Piece piece = sixteen.piece[i];
    word[i] = padding;
    if (real && piece.count && within(corner, piece, 0))
      word[i] = *(global const uint*)(x + corner.start + piece.shift);
  }
  const uint4 codes = (uint4)(word[0], word[1], word[2], word[3]);
  const int4 counts = real ? (int4)(sixteen.piece[0].count, sixteen.piece[1].count,
                                    sixteen.piece[2].count, sixteen.piece[3].count) : 0;
#endif
  return OFFSETS ? codes & as_uint4(counts >= 4 ? -1 : ((int4)1 << 8 * max(counts, (int4)0)) - 1) : codes;
}
