// Shared by the CPU's and the GPU's gather_candidates kernels. Each lists those anchors of one
// level of a detector that may score above the threshold.
//
// `candidates` starts with their number, and with a flag that the host must look at the whole
// outputs: they hold a NaN, an infinity or an impossible score, or a half has overflowed.
// From word 2 on it has a row for each, in any order: the item, the anchor's number among those of
// all levels, and then the real values of its box, objectness, scores and points, as floats.
#include "frame_layout.cl"

// These are vectors with named lanes, because Mesa puts a struct argument into scratch memory.
typedef int16 Field;
#define STORAGE s0  // 0 is float, 1 uchar and 2 char.
#define OFFSET s1   // This and the steps count elements.
#define ITEM_STEP s2
#define CELL_STEP s3
#define ANCHOR_STEP s4
#define VALUE_STEP s5
#define COUNT s6
#define REAL(f, stored) (((stored) - as_float(f.s8)) * as_float(f.s7))

typedef int16 Level;
#define CELLS s0
#define ANCHORS s1
#define FIRST_ANCHOR s2
#define ROW_WORDS s3
#define FIRST_CLASS s4  // The scores from here to END_CLASS are not the background's.
#define END_CLASS s5
#define BACKGROUND s6   // If it is not -1, this score is subtracted from the best class's.
#define LOWEST s7       // The range of valid scores, as the bits of floats.
#define HIGHEST s8
#define OVERFLOW_WORD s9  // Where the fp16 overflow flag is, or -1.

INLINE float stored_value(global const uchar* values, int storage, int at) {
  if (storage == 0) return ((global const float*)values)[at];
  return storage == 1 ? (float)values[at] : (float)((global const char*)values)[at];
}

INLINE int copy_field(global const uchar* values, Field f, int item, int cell, int anchor, global float* row) {
  const int at = f.OFFSET + item * f.ITEM_STEP + cell * f.CELL_STEP + anchor * f.ANCHOR_STEP;
  for (int value = 0; value < f.COUNT; value++)
    row[value] = REAL(f, stored_value(values, f.STORAGE, at + value * f.VALUE_STEP));
  return f.COUNT;
}

#define GATHER_PARAMETERS                                                                      \
  global uchar* data, global const uchar* boxes, global const uchar* objectness,               \
  global const uchar* scores, global const uchar* points, global const int* first_output,      \
  global int* candidates, Field box, Field object, Field score, Field point, Level level, int team

#define CHECK_OVERFLOW                                                                         \
  if (get_global_id(0) == 0 && level.OVERFLOW_WORD >= 0 && first_output[level.OVERFLOW_WORD])  \
    candidates[1] = 1;

#define APPEND_ROW(cell, anchor)                                                  \
  {                                                                               \
    global int* row = candidates + 2 + atomic_inc(candidates) * level.ROW_WORDS;  \
    row[0] = item;                                                                \
    row[1] = level.FIRST_ANCHOR + cell * level.ANCHORS + anchor;                  \
    global float* values = (global float*)row + 2;                                \
    values += copy_field(boxes, box, item, cell, anchor, values);                 \
    values += copy_field(objectness, object, item, cell, anchor, values);         \
    values += copy_field(scores, score, item, cell, anchor, values);              \
    copy_field(points, point, item, cell, anchor, values);                        \
  }
