// Lists the anchors of one level of a detector that may score above the threshold.
// A task tests one anchor of eight neighbouring cells.
//
// `candidates` starts with their number, and with a flag that the host must look at the whole
// outputs: they hold a NaN, an infinity or an impossible score, or a half has overflowed.
// From word 2 on it has a row for each, in any order: the item, the anchor's number among those of
// all levels, and then the real values of its box, objectness, scores and points, as floats.
#include "frame_layout.cl"

typedef struct {
  int storage;  // 0 is float, 1 uchar and 2 char.
  int offset, item_step, cell_step, anchor_step, value_step;  // In elements.
  int count;
  float scale, zero;
} Field;

typedef struct {
  int cells, anchors, first_anchor, row_words;
  int first_class, end_class;  // The scores that are not the background's.
  int background;              // If it is not -1, this score is subtracted from the best class's.
  float lowest, highest;       // The range of valid scores.
  int overflow_word;           // Where the fp16 overflow flag is, or -1.
} Level;

INLINE float stored_value(global const uchar* values, int storage, int at) {
  if (storage == 0) return ((global const float*)values)[at];
  return storage == 1 ? (float)values[at] : (float)((global const char*)values)[at];
}

#define EIGHT(type, at)                                                                     \
  (at.s7 - at.s0 == 7 && f.cell_step == 1                                                   \
       ? convert_float8(vload8(0, (global const type*)values + at.s0))                      \
       : (float8)(ONE(type, at.s0), ONE(type, at.s1), ONE(type, at.s2), ONE(type, at.s3),   \
                  ONE(type, at.s4), ONE(type, at.s5), ONE(type, at.s6), ONE(type, at.s7)))
#define ONE(type, at) (float)((global const type*)values)[at]

// The statistics of a range of a field's values, for eight cells.
typedef struct { float8 low, high, poison; } Range;

#define SCAN(type)                                                     \
  for (int value = first; value < end; value++, at += f.value_step) {  \
    const float8 x = EIGHT(type, at);                                  \
    low = x < low ? x : low;                                           \
    high = x > high ? x : high;                                        \
    poison += x - x; /* This is NaN unless x is finite. */             \
  }

INLINE Range scan(global const uchar* values, Field f, int item, int8 cells, int anchor, int first, int end) {
  int8 at = f.offset + item * f.item_step + cells * f.cell_step + anchor * f.anchor_step + first * f.value_step;
  float8 low = INFINITY, high = -INFINITY, poison = 0;
  if (f.storage == 0) SCAN(float) else if (f.storage == 1) SCAN(uchar) else SCAN(char)
  const Range range = {(low - f.zero) * f.scale, (high - f.zero) * f.scale, poison};
  return range;
}

INLINE int copy_field(global const uchar* values, Field f, int item, int cell, int anchor, global float* row) {
  const int at = f.offset + item * f.item_step + cell * f.cell_step + anchor * f.anchor_step;
  for (int value = 0; value < f.count; value++)
    row[value] = (stored_value(values, f.storage, at + value * f.value_step) - f.zero) * f.scale;
  return f.count;
}

kernel void gather_candidates(
    global uchar* data, global const uchar* boxes, global const uchar* objectness,
    global const uchar* scores, global const uchar* points, global const int* first_output,
    global int* candidates, Field box, Field object, Field score, Field point, Level level, int team) {
  if (get_global_id(0) == 0 && level.overflow_word >= 0 && first_output[level.overflow_word])
    candidates[1] = 1;
  const float bound = SETTINGS.score_bound;
  const int item = ITEM;
  EACH_TASK(task, CEIL_DIV(level.cells, 8) * level.anchors) {
    const int first_cell = task / level.anchors * 8, anchor = task % level.anchors;
    const int8 wanted = first_cell + (int8)(0, 1, 2, 3, 4, 5, 6, 7), cells = min(wanted, level.cells - 1);
    const Range classes = scan(scores, score, item, cells, anchor, level.first_class, level.end_class);
    const Range objects = scan(objectness, object, item, cells, anchor, 0, object.count);
    float8 poison = classes.poison + objects.poison;
    poison += scan(boxes, box, item, cells, anchor, 0, box.count).poison;
    poison += scan(points, point, item, cells, anchor, 0, point.count).poison;
    float8 best = object.count ? objects.high : classes.high;
    if (level.background >= 0) {
      const Range background = scan(scores, score, item, cells, anchor, level.background, level.background + 1);
      best -= background.high;
      poison += background.poison;
    }
    const int8 too_low = classes.low < level.lowest | objects.low < level.lowest;
    const int8 too_high = classes.high > level.highest | objects.high > level.highest;
    if (any(poison != 0 | too_low | too_high)) candidates[1] = 1;

    const int8 bits = (best > bound & wanted == cells) & (int8)(1, 2, 4, 8, 16, 32, 64, 128);
    const int4 halves = bits.lo | bits.hi;
    for (int passing = halves.s0 | halves.s1 | halves.s2 | halves.s3, cell = first_cell; passing; passing >>= 1, cell++) {
      if (!(passing & 1)) continue;
      global int* row = candidates + 2 + atomic_inc(candidates) * level.row_words;
      row[0] = item;
      row[1] = level.first_anchor + cell * level.anchors + anchor;
      global float* values = (global float*)row + 2;
      values += copy_field(boxes, box, item, cell, anchor, values);
      values += copy_field(objectness, object, item, cell, anchor, values);
      values += copy_field(scores, score, item, cell, anchor, values);
      copy_field(points, point, item, cell, anchor, values);
    }
  }
}
