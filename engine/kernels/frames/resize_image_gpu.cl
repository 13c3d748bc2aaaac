// Resizes RGB bytes on a GPU, one pixel to a task. frame_layout.cl describes the two passes.
#include "frame_layout.cl"

kernel void resize_along_lines(global uchar* data, int team) {
  global const Settings* s = &SETTINGS;
  global const Frame* f = &FRAME;
  const int pitch = CEIL_DIV(f->length, 4) * 4, pixel_step = f->pixel_step, grey = s->grey;
  EACH_TASK(task, f->lines * f->length) {
    const int line = task / f->length, x = task % f->length;
    global const int* taps = AT(const int, f->first_taps) + x * f->first_taps_step;
    int at = f->source + line * f->line_step + taps[0] * pixel_step;
    int4 sum = s->first_rounding;
    for (int tap = 0, count = taps[1]; tap < count; tap++, at += pixel_step) {
      int4 pixel = (int4)(data[at], data[at + 1], data[at + 2], 0);
      if (grey) pixel = GREY_OF(pixel.x, pixel.y, pixel.z);
      sum += pixel * taps[2 + tap];
    }
    AT(short4, f->middle)[line * pitch + x] = convert_short4(SCALED(int4, sum, s->first_shift, s->first_limit));
  }
}

kernel void resize_across_lines(global uchar* data, int team) {
  global const Settings* s = &SETTINGS;
  global const Frame* f = &FRAME;
  const int pitch = CEIL_DIV(f->length, 4) * 4, term_shift = s->term_shift;
  EACH_TASK(task, f->lines ? f->out_lines * f->length : 0) {
    const int line = task / f->length, x = task % f->length;
    global const int* taps = AT(const int, f->second_taps) + line * f->second_taps_step;
    global const short4* first = AT(const short4, f->middle) + taps[0] * pitch + x;
    int4 sum = 1 << (s->second_shift - 1);
    for (int tap = 0, count = taps[1]; tap < count; tap++)
      sum += convert_int4(first[tap * pitch]) * taps[2 + tap] >> term_shift;
    AT(uchar4, f->resized)[line * pitch + x] = convert_uchar4(SCALED(int4, sum, s->second_shift, 255));
  }
}
