// Looks each lane up by the lowest byte of its bits, in a table of 256 bytes. The result is
// ROUNDING_BIAS plus that byte. With AVX-512, the table is four registers of 32-bit words.

INLINE vec byte_lookup(global const float* table, vec bits) {
  const ivec index = CONCAT(as_int, LANES)(bits);
#if defined(__AVX512F__) && LANES == 16
  global const ivec* parts = (global const ivec*)table;
  const ivec lower = __builtin_ia32_vpermi2vard512(parts[0], index >> 2, parts[1]);
  const ivec upper = __builtin_ia32_vpermi2vard512(parts[2], index >> 2, parts[3]);
  const ivec found = ((index & 128) != 0 ? upper : lower) >> (index << 3 & 24);
#else
#define BYTE_OF_TABLE(unused, i, name) (int)((global const uchar*)table)[index.name & 255]
  const ivec found = (ivec)(CONCAT(LIST_, LANES)(BYTE_OF_TABLE, ));
#endif
  return CONCAT(as_float, LANES)((found & 255) | 0x4B400000);
}
