// Reads the implicit im2col matrix of an 8-bit input in segments of 16 bytes. A tap in the padding
// has the value `zero`.
// With a PIECE of 16, a segment is one piece. With a PIECE of 4 it is four pieces, for pixels whose
// channels do not start on a multiple of 16 bytes.
// Bytes past a pixel's channels meet weights of zero. With OFFSETS they must be zeros themselves.

#include "gather_window.cl"

#ifdef x_image_type
#define X_PARAMETER read_only image1d_buffer_t x
#define SIXTEEN_BYTES(at) read_imageui(x, (int)((uint)(at) / 16))
#define FOUR_BYTES(at) read_imageui(x, (int)((uint)(at) / 4)).x
#else
#define X_PARAMETER global const uchar* x
#define SIXTEEN_BYTES(at) *(global const uint4*)(x + (at))
#define FOUR_BYTES(at) *(global const uint*)(x + (at))
#endif

#if PIECE == 16
typedef int4 Segment;
INLINE Segment segment_at(uint index) { return piece_at(index); }
#else
typedef int16 Segment;

INLINE Piece piece_or_nothing(uint index) {
  Piece piece = piece_at(index);
  if (pieces % 4 && index >= pieces) COUNT(piece) = 0;
  return piece;
}

INLINE Segment segment_at(uint index) {
  return (Segment)(piece_or_nothing(index * 4), piece_or_nothing(index * 4 + 1),
                   piece_or_nothing(index * 4 + 2), piece_or_nothing(index * 4 + 3));
}
#endif

// Returns a segment of the window at `corner`, or zeros unless `real`.
INLINE uint4 fetch_bytes(X_PARAMETER, Corner corner, Segment segment, bool real) {
  const uint padding = real ? zero * 0x01010101u : 0;
  uint4 bytes = padding;
#if PIECE == 16
  if (real && within(corner, segment, 0)) bytes = SIXTEEN_BYTES(START(corner) + SHIFT(segment));
  const int4 counts = real ? COUNT(segment) - (int4)(0, 4, 8, 12) : 0;
#else
#define FETCH_WORD(word, piece) \
  if (real && COUNT(piece) && within(corner, piece, 0)) word = FOUR_BYTES(START(corner) + SHIFT(piece));
  FETCH_WORD(bytes.x, segment.s0123)
  FETCH_WORD(bytes.y, segment.s4567)
  FETCH_WORD(bytes.z, segment.s89ab)
  FETCH_WORD(bytes.w, segment.scdef)
  const int4 counts = real ? segment.s37bf : 0;
#endif
  if (!OFFSETS) return bytes;
  return bytes & as_uint4(counts >= 4 ? -1 : ((int4)1 << 8 * max(counts, (int4)0)) - 1);
}
