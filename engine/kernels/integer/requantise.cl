// Turns a vector of int32 sums into the real values with which an epilogue begins.
// Each filter's sum starts at `starts`, which holds the integer part of its bias, and `shifts` holds
// the rest of the bias.
// With DYNAMIC, `ranges` has one scale and zero point for every `range_pixels` output pixels.

#define INTEGERS_AT(table, channel) (*(global const ivec*)(table + (channel)))
#define AS_FLOATS(sum) CONCAT(convert_float, LANES)(sum)

#if DYNAMIC
#define RANGE(pixel) ((global const float2*)ranges)[(uint)(pixel) / range_pixels]
#define DEQUANTISE(sum, pixel, channel)                                                \
  MAD(AS_FLOATS((sum) - (int)RANGE(pixel).y * INTEGERS_AT(weight_sums, channel)),     \
      RANGE(pixel).x * LOAD(factors, channel), LOAD(shifts, channel))
#else
#define DEQUANTISE(sum, pixel, channel) MAD(AS_FLOATS(sum), LOAD(factors, channel), LOAD(shifts, channel))
#endif
