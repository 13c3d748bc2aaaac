// From a vector of sums in int32 to the real values, or the steps of a grid, that a epilogue takes.
// Each filter's sum begins at `starts`, which has its bias. `shifts` has what of that is no integer.
// DYNAMIC: `ranges` has the scale and zero point of each `range_pixels` of the output's pixels.

#define INTEGERS_AT(table, channel) (*(global const ivec*)(table + (channel)))
#define AS_FLOATS(sum) CONCAT(convert_float, LANES)(sum)

#if DYNAMIC
#define RANGE(pixel) ((global const float2*)ranges)[(uint)(pixel) / range_pixels]
#define REAL(sum, pixel, channel)                                                \
  MAD(AS_FLOATS((sum) - (int)RANGE(pixel).y * INTEGERS_AT(totals, channel)),     \
      RANGE(pixel).x * LOAD(factors, channel), LOAD(shifts, channel))
#else
#define REAL(sum, pixel, channel) MAD(AS_FLOATS(sum), LOAD(factors, channel), LOAD(shifts, channel))
#endif
