// Resizes RGB bytes on a CPU, four pixels to a vector. frame_layout.cl describes the two passes.
#include "frame_layout.cl"

// Converts four pixels to grey. The fourth value of a pixel is not used.
INLINE int16 to_grey(int16 p) {
  const int4 grey = GREY_OF(p.s048c, p.s159d, p.s26ae);
  return (int16)((int4)grey.s0, (int4)grey.s1, (int4)grey.s2, (int4)grey.s3);
}

// A task filters four lines, which share their weights.
kernel void resize_along_lines(global uchar* data, int team) {
  const Settings s = SETTINGS;
  const Frame f = FRAME;
  const int pitch = CEIL_DIV(f.length, 4) * 4;
  EACH_TASK(task, CEIL_DIV(f.lines, 4)) {
    const int line = task * 4;
    const int4 lines = f.source + min(line + (int4)(0, 1, 2, 3), (int4)(f.lines - 1)) * f.line_step;
    global const uchar *a = data + lines.s0, *b = data + lines.s1;
    global const uchar *c = data + lines.s2, *d = data + lines.s3;
    for (int x = 0; x < f.length; x++) {
      global const int* taps = AT(const int, f.first_taps) + x * f.first_taps_step;
      int16 sum = s.first_rounding;
      size_t at = taps[0] * f.pixel_step;
      for (int tap = 0, count = taps[1]; tap < count; tap++, at += f.pixel_step) {
        const int16 pixels = convert_int16(
            (uchar16)(vload4(0, a + at), vload4(0, b + at), vload4(0, c + at), vload4(0, d + at)));
        sum += (s.grey ? to_grey(pixels) : pixels) * taps[2 + tap];
      }
      const short16 result = convert_short16(SCALED(int16, sum, s.first_shift, s.first_limit));
      global short4* out = AT(short4, f.middle) + line * pitch + x;
      out[0] = result.lo.lo;
      out[pitch] = result.lo.hi;
      out[2 * pitch] = result.hi.lo;
      out[3 * pitch] = result.hi.hi;
    }
  }
}

// A task makes one line, in groups of four pixels.
kernel void resize_across_lines(global uchar* data, int team) {
  const Settings s = SETTINGS;
  const Frame f = FRAME;
  const int groups = CEIL_DIV(f.length, 4);
  EACH_TASK(line, f.lines ? f.out_lines : 0) {
    global const int* taps = AT(const int, f.second_taps) + line * f.second_taps_step;
    global const short16* first = AT(const short16, f.middle) + taps[0] * groups;
    const int count = taps[1];
    for (int group = 0; group < groups; group++) {
      int16 sum = 1 << (s.second_shift - 1);
      for (int tap = 0; tap < count; tap++)
        sum += convert_int16(first[tap * groups + group]) * taps[2 + tap] >> s.term_shift;
      const int16 result = SCALED(int16, sum, s.second_shift, 255);
      AT(uchar16, f.resized)[line * groups + group] = convert_uchar16(result);
    }
  }
}
