// Writes a resized image into the network's input: padded, in its channel order, and normalised.
// A table gives the stored value of each byte in each channel, and then the value of the padding.
// The launch also empties the list of gathered candidates.
// SPAN: how many pixels of one row make a task. A CPU takes long runs, and a GPU single pixels.
#include "frame_layout.cl"

#define PLACE_CHANNEL(type)                                                              \
  {                                                                                      \
    global type* restrict out = (global type*)input + row + channel * s.channel_step;    \
    const type padding = values[256];                                                    \
    for (int x = start; x < first; x++) out[x * s.x_step] = padding;                     \
    for (int x = first; x < last; x++, pixel += f.x_step) out[x * s.x_step] = values[*pixel]; \
    for (int x = last; x < end; x++) out[x * s.x_step] = padding;                        \
  }

kernel void place_image(global uchar* data, global uchar* input, global int* candidates, int team) {
  if (get_global_id(0) == 0) candidates[0] = candidates[1] = 0;
  const Settings s = SETTINGS;
  const Frame f = FRAME;
  const int spans = CEIL_DIV(s.width, SPAN);
  EACH_TASK(task, s.height * spans) {
    const int y = task / spans, start = task % spans * SPAN, end = min(start + SPAN, s.width);
    const bool in_image = y >= f.top && y < f.top + f.height;
    const int first = in_image ? clamp(f.left, start, end) : end;
    const int last = clamp(f.left + f.width, first, end);
    const int row = ITEM * s.item_step + y * s.y_step;
    const int pixels = first < last ? f.pixels + (y - f.top) * f.y_step + (first - f.left) * f.x_step : 0;
    for (int channel = 0; channel < s.channels; channel++) {
      global const uint* values = AT(const uint, s.values) + 257 * channel;
      global const uchar* pixel = data + pixels + (s.grey ? 0 : s.bgr ? 2 - channel : channel);
      if (s.element_bytes == 1) PLACE_CHANNEL(uchar) else PLACE_CHANNEL(uint)
    }
  }
}
