/* Turns a network's outputs into candidates, with coordinates in the input's pixels.
 * This file is the same for every model. A detector is described to it by a table of levels. */

typedef enum { BOX_CENTRES, BOX_CORNERS, BOX_DISTANCES } BoxCoding;
typedef enum { SIGMOID_ON_NONE, SIGMOID_ON_CENTRE, SIGMOID_ON_ALL } BoxSigmoid;
typedef enum { SIZES_EXP, SIZES_LINEAR, SIZES_SQUARE, SIZES_ABS } SizeFunction;
typedef enum { ACTIVATION_NONE, ACTIVATION_SIGMOID, ACTIVATION_SOFTMAX } Activation;
typedef enum { OBJECTNESS_PRODUCT, OBJECTNESS_ALONE, OBJECTNESS_GEOMETRIC_MEAN } Objectness;
typedef enum { BACKGROUND_NONE, BACKGROUND_FIRST, BACKGROUND_LAST } Background;
typedef enum { CLASSES_BEST, CLASSES_EVERY, CLASSES_LISTED } ClassRule;

/* Where one field of every anchor lies in an output, counted in floats. Output -1 means nowhere. */
typedef struct { int output; long offset, cell_stride, anchor_stride, value_stride; } View;

/* A grid of cells with the same anchors in each. A position is the anchor's centre plus
 * value x variances[0] x the size of the anchor, or of the cell if `shifts_in_cells` is set. */
typedef struct {
    int columns, rows, anchor_count, score_count;
    float cell_size[2];
    const float (*anchors)[2]; /* The width and height of each. */
    View boxes, scores, objectness, points;
    BoxCoding box;
    int y_first, shifts_in_cells;
    int bins;     /* If more than 1, a box value is the expectation of a softmax over so many. */
    float offset; /* The anchor's centre within its cell, from 0 to 1. */
    float variances[2];
    BoxSigmoid box_sigmoid;
    SizeFunction size;
    Activation activation;
    Objectness combination;
    Background background;
    ClassRule class_rule;
    int is_yolov1;      /* Its class scores are regressed, so they may exceed 1. */
    int one_box_a_cell; /* Only the anchor with a cell's highest objectness counts. */
} Level;

typedef struct { const Level *level; int cell, anchor; } Anchor;
typedef struct { int index, order; float score, box[4]; Anchor anchor; } Candidate;
typedef struct { Candidate *items; int count, room, failed; float threshold; } Candidates;

/* Appends a candidate and returns it, unless it scores too little or the memory is full. */
static Candidate *add(Candidates *all, int index, float score) {
    Candidate *next;
    if (!(score > all->threshold) || all->failed) return NULL;
    if (all->count == all->room) {
        all->room = 2 * all->room + 256;
        next = (Candidate *)realloc(all->items, sizeof *next * (size_t)all->room);
        if ((all->failed = !next)) return NULL;
        all->items = next;
    }
    next = all->items + all->count;
    memset(next, 0, sizeof *next);
    next->index = index;
    next->order = all->count++;
    next->score = score;
    return next;
}

static inline float sigmoid(float x) { return 1 / (1 + expf(-x)); }

/* Returns the index of the first largest of `count` values, which lie `stride` apart. */
static inline int largest(const float *values, int count, long stride) {
    int best = 0;
    for (int n = 1; n < count; n++) if (values[n * stride] > values[best * stride]) best = n;
    return best;
}

/* Returns what a softmax subtracts from each value before it takes the exponential. */
static inline float log_total(const float *values, int count, long stride) {
    const float top = values[largest(values, count, stride) * stride];
    double total = 0;
    for (int n = 0; n < count; n++) total += exp(values[n * stride] - top);
    return top + (float)log(total);
}

/* Adds every class of a classifier. One that has a single score may have two classes. */
static inline void decode_classes(const float *scores, int score_count, int classes,
                                  int are_probabilities, Candidates *all) {
    all->threshold = -1;
    if (score_count == 1) {
        const float score = are_probabilities ? scores[0] : sigmoid(scores[0]);
        if (classes == 2) add(all, 0, 1 - score);
        add(all, classes - 1, score);
        return;
    }
    const float total = log_total(scores, score_count, 1);
    for (int n = 0; n < score_count; n++)
        add(all, n, are_probabilities ? scores[n] : expf(scores[n] - total));
}

/* Returns the first value of one of an anchor's fields. */
static inline const float *field(float *const *outputs, View view, Anchor at) {
    return outputs[view.output] + view.offset + at.cell * view.cell_stride + at.anchor * view.anchor_stride;
}

/* Returns the x (axis 0) or y (axis 1) that a value stands for. */
static inline float position(Anchor at, int axis, float value) {
    const Level *level = at.level;
    const int cell = axis ? at.cell / level->columns : at.cell % level->columns;
    const float unit = level->shifts_in_cells ? level->cell_size[axis] : level->anchors[at.anchor][axis];
    return ((float)cell + level->offset) * level->cell_size[axis] + value * level->variances[0] * unit;
}

/* Returns one of a box's four numbers, in the order x, y, x, y, after any distribution or sigmoid. */
static inline float box_value(float *const *outputs, Anchor at, int which) {
    const Level *level = at.level;
    const long stride = level->boxes.value_stride;
    const float *values = field(outputs, level->boxes, at) + (which ^ level->y_first) * level->bins * stride;
    float value = values[0];
    if (level->bins > 1) {
        const float total = log_total(values, level->bins, stride);
        value = 0;
        for (int n = 1; n < level->bins; n++) value += (float)n * expf(values[n * stride] - total);
    }
    if (level->box_sigmoid == SIGMOID_ON_ALL || (level->box_sigmoid == SIGMOID_ON_CENTRE && which < 2))
        return sigmoid(value);
    return value;
}

static inline void decode_box(float *const *outputs, Anchor at, float box[4]) {
    const Level *level = at.level;
    for (int axis = 0; axis < 2; axis++) {
        const float first = box_value(outputs, at, axis), second = box_value(outputs, at, axis + 2);
        if (level->box == BOX_CENTRES) {
            float size = second * level->variances[1];
            if (level->size == SIZES_EXP) size = expf(size);
            if (level->size == SIZES_SQUARE) size *= size;
            if (level->size == SIZES_ABS) size = fabsf(size);
            size = fminf(size * level->anchors[at.anchor][axis], 2e9f); /* expf can overflow. */
            box[axis] = position(at, axis, first) - size / 2;
            box[axis + 2] = position(at, axis, first) + size / 2;
        } else {
            box[axis] = position(at, axis, level->box == BOX_DISTANCES ? -first : first);
            box[axis + 2] = position(at, axis, second);
        }
    }
}

/* Returns the x (axis 0) or y (axis 1) of one of an anchor's keypoints. */
static inline float decode_point(float *const *outputs, Anchor at, int point, int axis) {
    const View view = at.level->points;
    const int which = 2 * point + (axis ^ at.level->y_first);
    return position(at, axis, field(outputs, view, at)[which * view.value_stride]);
}

static inline void add_box(float *const *outputs, Anchor at, int index, float score, Candidates *all) {
    Candidate *added = add(all, index, score);
    if (!added) return;
    added->anchor = at;
    decode_box(outputs, at, added->box);
}

/* Sets an anchor's objectness, and returns whether that is enough for some class to pass. */
static inline int may_pass(float *const *outputs, Anchor at, float threshold, float *objectness) {
    const Level *level = at.level;
    const Anchor first = { level, at.cell, 0 };
    const View view = level->objectness;
    *objectness = *field(outputs, view, at);
    if (level->activation != ACTIVATION_NONE) *objectness = sigmoid(*objectness);
    if (level->one_box_a_cell
        && at.anchor != largest(field(outputs, view, first), level->anchor_count, view.anchor_stride))
        return 0;
    if (level->combination == OBJECTNESS_GEOMETRIC_MEAN) threshold *= fabsf(threshold);
    return *objectness > (level->is_yolov1 ? 0 : threshold);
}

static inline void decode_anchor(float *const *outputs, Anchor at, Candidates *all) {
    const Level *level = at.level;
    const float *values = field(outputs, level->scores, at);
    const long stride = level->scores.value_stride;
    float objectness = 1;
    if (level->class_rule == CLASSES_LISTED) {
        const float index = values[stride];
        if (index >= 0 && index < 1e9f) add_box(outputs, at, (int)index, values[0], all);
        return;
    }
    if (level->objectness.output >= 0 && !may_pass(outputs, at, all->threshold, &objectness)) return;

    int first = level->background == BACKGROUND_FIRST;
    int end = level->score_count - (level->background == BACKGROUND_LAST);
    if (level->class_rule == CLASSES_BEST) {
        first += largest(values + first * stride, end - first, stride);
        end = first + 1;
    }
    const int has_softmax = level->activation == ACTIVATION_SOFTMAX;
    const float total = has_softmax ? log_total(values, level->score_count, stride) : 0;
    for (int n = first; n < end; n++) {
        float score = values[n * stride];
        if (level->activation == ACTIVATION_SIGMOID) score = sigmoid(score);
        if (has_softmax) score = expf(score - total);
        if (level->objectness.output >= 0) {
            score = level->combination == OBJECTNESS_ALONE ? objectness : score * objectness;
            if (level->combination == OBJECTNESS_GEOMETRIC_MEAN) score = sqrtf(fmaxf(score, 0));
        }
        add_box(outputs, at, n, score, all);
    }
}

/* Adds every box of a detector that scores above the threshold. */
static inline void decode_boxes(const Level *levels, int level_count, float *const *outputs, Candidates *all) {
    for (const Level *level = levels; level < levels + level_count; level++)
        for (int cell = 0; cell < level->columns * level->rows; cell++)
            for (int anchor = 0; anchor < level->anchor_count; anchor++) {
                const Anchor at = { level, cell, anchor };
                decode_anchor(outputs, at, all);
            }
}
