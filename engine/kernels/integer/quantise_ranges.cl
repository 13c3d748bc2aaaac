// Quantises x. Every `range_pixels` pixels of y have their own scale and zero point in `ranges`.
// y has a border of padding, which gets the zero point. A cell is one vector of one of its pixels.

KERNEL(quantise_ranges) {
  EACH_ROW(pixel) {
    const float2 range = vload2(pixel / range_pixels, ranges);
    const int line = pixel / out_width, image = line / out_height;
    const int in_y = line - image * out_height - pad_top, in_x = pixel - line * out_width - pad_left;
    const bool inside = INSIDE(in_y, in_height) && INSIDE(in_x, in_width);
    EACH_COLUMN(column, pixel) {
      const int source = (image * in_height + in_y) * in_width + in_x;
      const vec v = inside ? AT_PIXEL(x, source, column * LANES) / range.x : 0.0f;
      STORE(y, pixel * y_pitch + column * LANES, quantised_bits(clamped(v, -range.y, 255.0f - range.y), range.y));
    }
  }
}
