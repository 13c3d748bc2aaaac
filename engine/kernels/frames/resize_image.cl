// Resizes RGB bytes in two passes, in the fixed-point arithmetic of Pillow or of OpenCV.
// A row of a table of taps holds the first source index, the number of taps, and their weights.
// Lines are padded to four pixels, and `middle` to four lines. The padding may hold anything.
#include "frame_layout.cl"

// Pillow's conversion to grey, for four pixels. The fourth value of a pixel is not used.
INLINE int16 to_grey(int16 p) {
  const int4 grey = (p.s048c * 19595 + p.s159d * 38470 + p.s26ae * 7471 + 0x8000) >> 16;
  return (int16)((int4)grey.s0, (int4)grey.s1, (int4)grey.s2, (int4)grey.s3);
}

// A task filters SPAN pixels of four lines, which share their weights.
kernel void resize_along_lines(global uchar* data, int team) {
  const Settings s = SETTINGS;
  const Frame f = FRAME;
  const int spans = CEIL_DIV(f.length, SPAN), pitch = CEIL_DIV(f.length, 4) * 4;
  EACH_TASK(task, CEIL_DIV(f.lines, 4) * spans) {
    const int line = task / spans * 4, start = task % spans * SPAN;
    const int4 lines = f.source + min(line + (int4)(0, 1, 2, 3), f.lines - 1) * f.line_step;
    global const uchar *a = data + lines.s0, *b = data + lines.s1;
    global const uchar *c = data + lines.s2, *d = data + lines.s3;
    for (int x = start; x < min(start + SPAN, f.length); x++) {
      global const int* taps = AT(const int, f.first_taps) + x * f.first_taps_step;
      int16 sum = s.first_rounding;
      size_t at = taps[0] * f.pixel_step;
      for (int tap = 0, count = taps[1]; tap < count; tap++, at += f.pixel_step) {
        const int16 pixels = convert_int16(
            (uchar16)(vload4(0, a + at), vload4(0, b + at), vload4(0, c + at), vload4(0, d + at)));
        sum += (s.grey ? to_grey(pixels) : pixels) * taps[2 + tap];
      }
      const short16 result = convert_short16(clamp(sum >> s.first_shift, 0, s.first_limit));
      global short4* out = AT(short4, f.middle) + line * pitch + x;
      out[0] = result.lo.lo;
      out[pitch] = result.lo.hi;
      out[2 * pitch] = result.hi.lo;
      out[3 * pitch] = result.hi.hi;
    }
  }
}

// A task makes SPAN groups of four pixels of one line.
kernel void resize_across_lines(global uchar* data, int team) {
  const Settings s = SETTINGS;
  const Frame f = FRAME;
  const int groups = CEIL_DIV(f.length, 4), spans = CEIL_DIV(groups, SPAN);
  EACH_TASK(task, f.lines ? f.out_lines * spans : 0) {
    const int line = task / spans, start = task % spans * SPAN;
    global const int* taps = AT(const int, f.second_taps) + line * f.second_taps_step;
    global const short16* first = AT(const short16, f.middle) + taps[0] * groups;
    const int count = taps[1];
    for (int group = start; group < min(start + SPAN, groups); group++) {
      int16 sum = 1 << (s.second_shift - 1);
      for (int tap = 0; tap < count; tap++)
        sum += convert_int16(first[tap * groups + group]) * taps[2 + tap] >> s.term_shift;
      const int16 result = clamp(sum >> s.second_shift, 0, 255);
      AT(uchar16, f.resized)[line * groups + group] = convert_uchar16(result);
    }
  }
}
