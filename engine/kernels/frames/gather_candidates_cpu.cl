// Lists a level's likely anchors on a CPU. A task tests one anchor of eight neighbouring cells.
#include "candidates.cl"

#define EIGHT(type, at)                                                                     \
  (at.s7 - at.s0 == 7 && f.CELL_STEP == 1                                                   \
       ? convert_float8(vload8(0, (global const type*)values + at.s0))                      \
       : (float8)(ONE(type, at.s0), ONE(type, at.s1), ONE(type, at.s2), ONE(type, at.s3),   \
                  ONE(type, at.s4), ONE(type, at.s5), ONE(type, at.s6), ONE(type, at.s7)))
#define ONE(type, at) (float)((global const type*)values)[at]

// The statistics of a range of a field's values, for eight cells.
typedef struct { float8 low, high, poison; } Range;

#define SCAN(type)                                                     \
  for (int value = first; value < end; value++, at += f.VALUE_STEP) {  \
    const float8 x = EIGHT(type, at);                                  \
    low = x < low ? x : low;                                           \
    high = x > high ? x : high;                                        \
    poison += x - x; /* This is NaN unless x is finite. */             \
  }

INLINE Range scan(global const uchar* values, Field f, int item, int8 cells, int anchor, int first, int end) {
  int8 at = f.OFFSET + item * f.ITEM_STEP + cells * f.CELL_STEP + anchor * f.ANCHOR_STEP + first * f.VALUE_STEP;
  float8 low = INFINITY, high = -INFINITY, poison = 0;
  if (f.STORAGE == 0) SCAN(float) else if (f.STORAGE == 1) SCAN(uchar) else SCAN(char)
  const Range range = {REAL(f, low), REAL(f, high), poison};
  return range;
}

kernel void gather_candidates(GATHER_PARAMETERS) {
  CHECK_OVERFLOW
  const float bound = SETTINGS.score_bound;
  const int item = ITEM;
  EACH_TASK(task, CEIL_DIV(level.CELLS, 8) * level.ANCHORS) {
    const int first_cell = task / level.ANCHORS * 8, anchor = task % level.ANCHORS;
    const int8 wanted = first_cell + (int8)(0, 1, 2, 3, 4, 5, 6, 7), cells = min(wanted, (int8)(level.CELLS - 1));
    const Range classes = scan(scores, score, item, cells, anchor, level.FIRST_CLASS, level.END_CLASS);
    const Range objects = scan(objectness, object, item, cells, anchor, 0, object.COUNT);
    float8 poison = classes.poison + objects.poison;
    poison += scan(boxes, box, item, cells, anchor, 0, box.COUNT).poison;
    poison += scan(points, point, item, cells, anchor, 0, point.COUNT).poison;
    float8 best = object.COUNT ? objects.high : classes.high;
    if (level.BACKGROUND >= 0) {
      const Range background = scan(scores, score, item, cells, anchor, level.BACKGROUND, level.BACKGROUND + 1);
      best -= background.high;
      poison += background.poison;
    }
    const int8 too_low = classes.low < as_float(level.LOWEST) | objects.low < as_float(level.LOWEST);
    const int8 too_high = classes.high > as_float(level.HIGHEST) | objects.high > as_float(level.HIGHEST);
    if (any(poison != 0 | too_low | too_high)) candidates[1] = 1;

    const int8 bits = (best > bound & wanted == cells) & (int8)(1, 2, 4, 8, 16, 32, 64, 128);
    const int4 halves = bits.lo | bits.hi;
    int passing = halves.s0 | halves.s1 | halves.s2 | halves.s3;
    for (int cell = first_cell; passing; passing >>= 1, cell++)
      if (passing & 1) APPEND_ROW(cell, anchor)
  }
}
