// The start of the buffer in which a run's images arrive. layout.py writes the same structs.
// One program serves every model and image size, so all sizes are data. Offsets count bytes from
// the start of the buffer, which also holds the tables, the images and the scratch memory.
//
// An image is resized in two passes, in the fixed-point arithmetic of Pillow or of OpenCV. A row of
// a table of taps holds the first source index, the number of taps, and their weights. Lines are
// padded to four pixels, and `middle` to four lines. The padding may hold anything.

typedef struct {
  int width, height, channels;             // The network's input.
  int item_step, x_step, y_step, channel_step;  // Its strides in elements.
  int element_bytes;                       // 1 or 4.
  int values;                              // The offset of 257 words a channel; see place_image.cl.
  int grey, bgr;
  int first_rounding, first_shift, first_limit, term_shift, second_shift;  // See taps.py.
  float score_bound;                       // What a candidate must exceed.
} Settings;

typedef struct {
  int source, pixel_step, line_step;       // The image, as lines along the axis that is resized first.
  int lines;                               // 0 if the image needs no resizing.
  int first_taps, first_taps_step, length;        // The first pass makes lines of `length` pixels.
  int second_taps, second_taps_step, out_lines;   // The second makes `out_lines` of them.
  int middle, resized;                     // Their results, with four values a pixel.
  int pixels, x_step, y_step;              // The part of the resized image that lies in the input,
  int left, top, width, height;            // and where it lies.
} Frame;

#define AT(type, offset) ((global type*)(data + (offset)))

// `team` work-items share the tasks of each image.
#define ITEM ((int)get_global_id(0) / team)
#define EACH_TASK(task, count) for (int task = get_global_id(0) % team; task < (count); task += team)
#define SETTINGS (*AT(const Settings, 0))
#define FRAME AT(const Frame, sizeof(Settings))[ITEM]
#define CEIL_DIV(count, unit) (((count) + (unit) - 1) / (unit))

// This is Pillow's conversion to grey.
#define GREY_OF(red, green, blue) ((red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16)
// The limits are vectors, as Oclgrind gets a clamp between scalars wrong.
#define SCALED(type, sum, shift, limit) clamp(sum >> shift, (type)0, (type)limit)
