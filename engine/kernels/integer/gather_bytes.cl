// The implicit matrix of an 8-bit input, in sixteens of codes. Padding has the code `zero`.
// PIECE 16: a segment is one piece. PIECE 4: it is four, for pixels that lie on no such boundary.
// Codes past a pixel's channels meet weights of zero. With OFFSETS they must be zeros themselves.

#include "gather_window.cl"

#define PIECES_IN_SEGMENT (16 / PIECE)

typedef struct { Piece piece[PIECES_IN_SEGMENT]; } Segment;

INLINE Segment segment_at(uint index) {
  Segment segment;
  UNROLLED (int i = 0; i < PIECES_IN_SEGMENT; i++) {
    const uint own = index * PIECES_IN_SEGMENT + i;
    segment.piece[i] = piece_at(own);
    if (pieces % PIECES_IN_SEGMENT && own >= pieces) segment.piece[i].count = 0;
  }
  return segment;
}

INLINE uint4 fetch_bytes(global const uchar* x, Corner corner, Segment segment, bool real) {
  const uint padding = real ? zero * 0x01010101u : 0;
#if PIECE == 16
  const Piece piece = segment.piece[0];
  uint4 codes = padding;
  if (real && within(corner, piece, 0)) codes = *(global const uint4*)(x + corner.start + piece.shift);
  const int4 counts = real ? piece.count - (int4)(0, 4, 8, 12) : 0;
#else
  uint word[4];
  UNROLLED (int i = 0; i < 4; i++) {
    const Piece piece = segment.piece[i];
    word[i] = padding;
    if (real && piece.count && within(corner, piece, 0))
      word[i] = *(global const uint*)(x + corner.start + piece.shift);
  }
  const uint4 codes = (uint4)(word[0], word[1], word[2], word[3]);
  const int4 counts = real ? (int4)(segment.piece[0].count, segment.piece[1].count,
                                    segment.piece[2].count, segment.piece[3].count) : 0;
#endif
  return OFFSETS ? codes & as_uint4(counts >= 4 ? -1 : ((int4)1 << 8 * max(counts, (int4)0)) - 1) : codes;
}
