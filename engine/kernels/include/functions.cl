// Arithmetic for the fused layers. Comparisons pass a NaN on, so that an overflow stays visible.

INLINE vec at_least(vec v, vec low) { return low > v ? low : v; }
INLINE vec at_most(vec v, vec high) { return high < v ? high : v; }
INLINE vec between(vec v, vec low, vec high) { return at_most(at_least(v, low), high); }

#define SUM_2(v) ((v).x + (v).y)
#define SUM_4(v) SUM_2((v).lo + (v).hi)
#define SUM_8(v) SUM_4((v).lo + (v).hi)
#define SUM_16(v) SUM_8((v).lo + (v).hi)
INLINE float lane_sum(vec v) { return CONCAT(SUM_, LANES)(v); }

// NVIDIA's native_ functions are known to be accurate to two units in the last place.
#if NVIDIA
INLINE vec power_of_two(vec v) { return native_exp2(v); }
INLINE vec bounded_exp(vec v) { return native_exp2(between(v, -80.0f, 80.0f) * 1.44269504f); }
INLINE vec times_sigmoid(vec top, vec v) {
  return top * native_recip(1.0f + native_exp2(v * -1.44269504f));
}
#else
// Adding ROUNDER leaves the nearest integer in the low bits, as a float's exponent has it.
#define ROUNDER 12583039.0f
#define WHOLE(rounded) CONCAT(convert_float, LANES)(CONCAT(as_int, LANES)(rounded) - 0x4B40007F)
#define TWO_TO(rounded) CONCAT(as_float, LANES)(CONCAT(as_int, LANES)(rounded) << 23)

// For -126 to 127, within 3e-7. The polynomials here are minimax fits.
INLINE vec power_of_two(vec v) {
  const vec rounded = v + ROUNDER, r = v - WHOLE(rounded);
  const vec high = MAD(MAD(r, 0.00132647423f, 0.00967151798f), r, 0.0555073376f);
  return MAD(MAD(MAD(high, r, 0.24022242f), r, 0.693146978f), r, 1.0f) * TWO_TO(rounded);
}

// exp within 3e-7 on [-80, 80] and constant beyond, so never infinite or denormal.
INLINE vec bounded_exp(vec v) {
  v = between(v, -80.0f, 80.0f);
  const vec rounded = MAD(v, 1.44269504f, ROUNDER), r = MAD(WHOLE(rounded), -0.69314718f, v);
  const vec high = MAD(MAD(r, 0.00829032414f, 0.0418979524f), r, 0.166676362f);
  return MAD(MAD(MAD(high, r, 0.499991494f), r, 0.999999707f), r, 1.0f) * TWO_TO(rounded);
}

INLINE vec times_sigmoid(vec top, vec v) { return top / (1.0f + bounded_exp(-v)); }
#endif

// The normal distribution's tail is 2 to a polynomial. Within 1e-6.
INLINE vec quick_gelu(vec v) {
  const vec a = at_most(fabs(v), 11.0f);
  const vec high = MAD(MAD(a, -0.000500262944f, 0.0072824022f), a, -0.0523433006f);
  const vec power = MAD(MAD(MAD(high, a, -0.459414013f), a, -1.15105208f), a, -1.00000185f);
  return MAD(-a, power_of_two(power), at_least(v, 0.0f));
}

// tanh(log(1 + e)) is n / (n + 2) with n = e (e + 2).
INLINE vec mish(vec v) {
  vec e = bounded_exp(at_most(v, 20.0f)), n = e * (e + 2.0f);
  return v * n / (n + 2.0f);
}

// The Taylor series near zero, and Abramowitz and Stegun's 7.1.26 beyond: within 5e-7.
INLINE vec quick_erf(vec v) {
  vec size = at_most(fabs(v), 6.0f), square = size * size, t = 1.0f / MAD(size, 0.3275911f, 1.0f);
  vec tail = MAD(MAD(MAD(t, 1.061405429f, -1.453152027f), t, 1.421413741f), t, -0.284496736f);
  tail = MAD(tail, t, 0.254829592f) * t * bounded_exp(-square);
  vec series = MAD(MAD(MAD(square, -1.0f / 42, 0.1f), square, -1.0f / 3), square, 1.0f);
  vec result = size < 0.25f ? 1.12837917f * size * series : 1.0f - tail;
  return v < 0.0f ? -result : result;
}
