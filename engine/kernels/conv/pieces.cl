// Loads and multiplies one piece of a convolution's sum, for the kernels that work in registers.
// A piece is PIECE neighbouring channels of one tap, and `Terms` holds its inputs.
// x and `weights` are buffers, or images if x_image_type or weights_image_type is defined.
//
// With HALF_PRODUCTS, PIECE is 8. Its products are added up in halves, and only that partial sum is
// added to the float sum. `weights` is then [group][pair of terms][vector of filters][2][4], so
// that one load of 16 bytes serves one vector of filters.

#define TAP_PIECES ((channels + PIECE - 1) / PIECE)

// Each load takes its offset in two parts. If `delta` is a constant, it becomes part of the
// instruction, and the loads of one piece share one 64-bit address.
#if HALF_PRODUCTS
#define FROM_BUFFER(t, at, delta) (*(global const half8*)(t + t##_offset + (at) + (delta)))
#define FROM_IMAGE(t, at, delta) \
  as_half8(read_imageui(t, (int)((uint)(t##_offset + (at)) / 8) + (delta) / 8))
#else
#define FROM_BUFFER(t, at, delta) CONCAT(load_, t##_type)(t + t##_offset + (at) + (delta))
#define FROM_IMAGE(t, at, delta) read_imagef(t, (int)((uint)(t##_offset + (at)) / 4) + (delta) / 4)
#endif
#ifdef x_image_type
// An offset before the start would wrap around as it is divided, so here the parts are added first.
#define LOAD_TERMS(at, delta) FROM_IMAGE(x, (at) + (delta), 0)
#else
#define LOAD_TERMS(at, delta) FROM_BUFFER(x, at, delta)
#endif
#ifdef weights_image_type
#define LOAD_WEIGHTS(at, delta) FROM_IMAGE(weights, at, delta)
#else
#define LOAD_WEIGHTS(at, delta) FROM_BUFFER(weights, at, delta)
#endif

#if HALF_PRODUCTS
typedef half8 Terms;
typedef half8 WeightRow;
#define LOAD_WEIGHT_ROW(term, k, filter) \
  LOAD_WEIGHTS((term) * filter_pitch + 2 * (filter), 2 * (k) * filter_pitch)
#define WITHOUT_PADDING(terms, channel)                                                     \
  (channels % 8 ? as_half8(as_short8(terms) & (short8)(0, 1, 2, 3, 4, 5, 6, 7) <            \
                                                  (short)min(channels - (channel), 8))      \
                : (terms))

INLINE vec add_products(vec sum, Terms x, WeightRow a, WeightRow b, WeightRow c, WeightRow d) {
  half4 partial = x.s0 * a.lo;
  partial = MAD((half4)x.s1, a.hi, partial);
  partial = MAD((half4)x.s2, b.lo, partial);
  partial = MAD((half4)x.s3, b.hi, partial);
  partial = MAD((half4)x.s4, c.lo, partial);
  partial = MAD((half4)x.s5, c.hi, partial);
  partial = MAD((half4)x.s6, d.lo, partial);
  partial = MAD((half4)x.s7, d.hi, partial);
  return sum + convert_float4(partial);
}
#else
typedef vec Terms;
typedef vec WeightRow;
#define LOAD_WEIGHT_ROW(term, k, filter) LOAD_WEIGHTS((term) * filter_pitch + (filter), (k) * filter_pitch)
#define WITHOUT_PADDING(terms, channel) \
  (channels % 4 ? (LANE < channels - (channel) ? (terms) : 0.0f) : (terms))

INLINE vec add_products(vec sum, Terms x, WeightRow a, WeightRow b, WeightRow c, WeightRow d) {
  return MAD(x.w, d, MAD(x.z, c, MAD(x.y, b, MAD(x.x, a, sum))));
}
#endif
