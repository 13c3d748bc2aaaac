// Lists a level's likely anchors on a GPU. A task tests one anchor, and needs few registers.
#include "candidates.cl"

// Returns the lowest and the highest of a range of a field's values, and NaN unless all are finite.
INLINE float4 scan(global const uchar* values, Field f, int item, int cell, int anchor, int first, int end) {
  int at = f.OFFSET + item * f.ITEM_STEP + cell * f.CELL_STEP + anchor * f.ANCHOR_STEP + first * f.VALUE_STEP;
  float low = INFINITY, high = -INFINITY, poison = 0;
  for (int value = first; value < end; value++, at += f.VALUE_STEP) {
    const float x = stored_value(values, f.STORAGE, at);
    low = fmin(x, low);
    high = fmax(x, high);
    poison += x - x;
  }
  return (float4)(REAL(f, low), REAL(f, high), poison, 0);
}

kernel void gather_candidates(GATHER_PARAMETERS) {
  CHECK_OVERFLOW
  const int item = ITEM;
  EACH_TASK(task, level.CELLS * level.ANCHORS) {
    const int cell = task % level.CELLS, anchor = task / level.CELLS;
    const float4 classes = scan(scores, score, item, cell, anchor, level.FIRST_CLASS, level.END_CLASS);
    const float4 objects = scan(objectness, object, item, cell, anchor, 0, object.COUNT);
    float poison = classes.z + objects.z;
    poison += scan(boxes, box, item, cell, anchor, 0, box.COUNT).z;
    poison += scan(points, point, item, cell, anchor, 0, point.COUNT).z;
    float best = object.COUNT ? objects.y : classes.y;
    if (level.BACKGROUND >= 0) {
      const float4 background = scan(scores, score, item, cell, anchor, level.BACKGROUND, level.BACKGROUND + 1);
      best -= background.y;
      poison += background.z;
    }
    if (poison != 0 || fmin(classes.x, objects.x) < as_float(level.LOWEST) || fmax(classes.y, objects.y) > as_float(level.HIGHEST))
      candidates[1] = 1;
    if (best > SETTINGS.score_bound) APPEND_ROW(cell, anchor)
  }
}
