// Arithmetic for the fused layers. Comparisons pass a NaN on, so that an overflow stays visible.

INLINE vec at_least(vec v, vec low) { return low > v ? low : v; }
INLINE vec at_most(vec v, vec high) { return high < v ? high : v; }
INLINE vec between(vec v, vec low, vec high) { return at_most(at_least(v, low), high); }

INLINE float lane_sum(vec value) {
  Lanes v = {value};
  float sum = 0.0f;
  UNROLLED (int i = 0; i < LANES; i++) sum += v.lane[i];
  return sum;
}

// exp within 3e-7 on [-80, 80] and constant beyond, so never infinite or denormal.
INLINE vec bounded_exp(vec v) {
  v = between(v, -80.0f, 80.0f);
  // Adding 1.5 * 2^23 leaves the nearest integer in the low bits.
  ivec power = JOIN(as_int, LANES)(fma(v, 1.44269504f, 12582912.0f)) - 0x4B400000;
  vec r = fma(JOIN(convert_float, LANES)(power), -0.69314718f, v);
  vec series = fma(fma(fma(r, 1.0f / 720, 1.0f / 120), r, 1.0f / 24), r, 1.0f / 6);
  series = fma(fma(fma(series, r, 0.5f), r, 1.0f), r, 1.0f);
  return series * JOIN(as_float, LANES)((power + 127) << 23);
}

// tanh(log(1 + e)) is n / (n + 2) with n = e (e + 2).
INLINE vec mish(vec v) {
  vec e = bounded_exp(at_most(v, 20.0f)), n = e * (e + 2.0f);
  return v * n / (n + 2.0f);
}

// The Taylor series near zero, and Abramowitz and Stegun's 7.1.26 beyond: within 5e-7.
INLINE vec quick_erf(vec v) {
  vec size = at_most(fabs(v), 6.0f), square = size * size, t = 1.0f / fma(size, 0.3275911f, 1.0f);
  vec tail = fma(fma(fma(t, 1.061405429f, -1.453152027f), t, 1.421413741f), t, -0.284496736f);
  tail = fma(tail, t, 0.254829592f) * t * bounded_exp(-square);
  vec series = fma(fma(fma(square, -1.0f / 42, 0.1f), square, -1.0f / 3), square, 1.0f);
  vec result = size < 0.25f ? 1.12837917f * size * series : 1.0f - tail;
  return v < 0.0f ? -result : result;
}
