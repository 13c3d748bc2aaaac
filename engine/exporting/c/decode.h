/* From the outputs to candidates, with their boxes in the input's pixels. */
{% set kind, head = reading.kind, model.head %}

#define CLASSES {{ reading.classes or 0 }}

typedef struct { int index, order; float score, box[4]; } Candidate;
typedef struct { Candidate *items; int count, room, failed; float threshold; } Candidates;

static void add(Candidates *all, int index, float score, const float box[4]) {
    Candidate *next;
    if (!(score > all->threshold) || all->failed) return;
    if (all->count == all->room) {
        all->room = 2 * all->room + 256;
        next = (Candidate *)realloc(all->items, sizeof *next * (size_t)all->room);
        if ((all->failed = !next)) return;
        all->items = next;
    }
    next = all->items + all->count;
    next->index = index, next->order = all->count++, next->score = score;
    memcpy(next->box, box, sizeof next->box);
}

static inline float sigmoid(float x) { return 1 / (1 + expf(-x)); }

/* The place of the first largest of `count` values, which lie `step` apart. */
static inline int largest(const float *values, int count, long step) {
    int best = 0;
    for (int n = 1; n < count; n++) if (values[n * step] > values[best * step]) best = n;
    return best;
}

/* What a softmax subtracts from each value before it takes the exponential. */
static inline float log_total(const float *values, int count, long step) {
    const float top = values[largest(values, count, step) * step];
    double total = 0;
    for (int n = 0; n < count; n++) total += exp(values[n * step] - top);
    return top + (float)log(total);
}

static inline void centred(float box[4], float x, float y, float width, float height) {
    box[0] = x - width / 2, box[1] = y - height / 2, box[2] = x + width / 2, box[3] = y + height / 2;
}

static void decode(float *const *outputs, Candidates *all) {
    float box[4] = { 0, 0, 0, 0 };
{% if kind == "classify" %}
    const float *y = outputs[{{ reading.output }}];
    all->threshold = -1;
  {% if reading.score_count == 1 %}
    const float score = {{ "y[0]" if reading.are_probabilities else "sigmoid(y[0])" }};
    if (CLASSES == 2) add(all, 0, 1 - score, box);
    add(all, CLASSES - 1, score, box);
  {% elif reading.are_probabilities %}
    for (int n = 0; n < CLASSES; n++) add(all, n, y[n], box);
  {% else %}
    const float total = log_total(y, CLASSES, 1);
    for (int n = 0; n < CLASSES; n++) add(all, n, expf(y[n] - total), box);
  {% endif %}
{% elif kind == "table" %}
  {% set table, b, s = reading.table, reading.boxes, reading.scores %}
    const long step = {{ s[3] }}; /* Between one candidate's scores. */
    for (long row = 0; row < {{ reading.count }}; row++) {
        const float *b = outputs[{{ b[0] }}] + {{ b[1] }} + row * {{ b[2] }};
        const float *s = outputs[{{ s[0] }}] + {{ s[1] }} + row * {{ s[2] }};
        const float v[4] = { b[0], b[{{ b[3] }}], b[{{ 2 * b[3] }}], b[{{ 3 * b[3] }}] };
  {% if not table.decoded %}
        /* An offset within its cell of a pyramid of grids, and the logarithm of a size in cells. */
        long cell = row, stride = {{ reading.strides[0] }}, columns;
        for (; cell >= (columns = (WIDTH + stride - 1) / stride) * ((HEIGHT + stride - 1) / stride); stride *= 2)
            cell -= columns * ((HEIGHT + stride - 1) / stride);
        centred(box, v[0] + (float)(cell % columns), v[1] + (float)(cell / columns), expf(v[2]), expf(v[3]));
        for (int n = 0; n < 4; n++) box[n] *= (float)stride;
  {% elif table.box_format == "centres" %}
        centred(box, v[0], v[1], v[2], v[3]);
  {% else %}
        for (int n = 0; n < 4; n++) box[n] = v[n{{ " ^ 1" if table.box_format == "corners-yx" }}];
  {% endif %}
  {% if table.decoded and table.box_units == "shares" %}
        for (int n = 0; n < 4; n++) box[n] *= n % 2 ? HEIGHT : WIDTH;
  {% endif %}
  {% if reading.rule == "listed" %}
        if (s[step] >= 0 && s[step] < 1e9f) add(all, (int)s[step], s[0], box);
  {% elif reading.rule in ("product", "objectness") %}
        if (!(s[0] > all->threshold)) continue;
        const int best = largest(s + step, CLASSES, step);
        add(all, best, s[0]{{ " * s[(1 + best) * step]" if reading.rule == "product" }}, box);
  {% elif reading.rule == "sigmoid" %}
        for (int n = 0; n < CLASSES; n++) add(all, n, sigmoid(s[n * step]), box);
  {% elif table.background in ("first", "last") %}
        const int first = {{ 1 if table.background == "first" else 0 }}; /* The background is left out. */
        const int best = first + largest(s + first * step, CLASSES - 1, step);
        add(all, best, s[best * step], box);
  {% else %}
        const int best = largest(s, CLASSES, step);
        add(all, best, {{ "expf(s[best * step] - log_total(s, CLASSES + 1, step))" if reading.rule == "softmax" else "s[best * step]" }}, box);
  {% endif %}
    }
{% elif kind == "darknet" %}
  {% for anchors in head.anchors %}
    {% set rows, columns = outputs[loop.index0].tensor.shape[2:] %}
    {% set squash = "" if anchors.new_coords else "sigmoid" %}
    for (int at = 0, cells = {{ rows * columns }}; at < {{ anchors.sizes | length }} * cells; at++) {
        static const float sizes[][2] = { {% for size in anchors.sizes %}{ {{ size | map("real") | join(", ") }} }, {% endfor %}};
        const int anchor = at / cells, cell = at % cells;
        const float *v = outputs[{{ loop.index0 }}] + anchor * (5 + CLASSES) * cells + cell;
        const float objectness = {{ squash }}(v[4 * cells]), spread = {{ anchors.scale_xy | real }};
        const float w = v[2 * cells], h = v[3 * cells];
        if (!(objectness > all->threshold)) continue;
        centred(box,
                ((float)(cell % {{ columns }}) + spread * {{ squash }}(v[0]) - (spread - 1) / 2) / {{ columns }} * WIDTH,
                ((float)(cell / {{ columns }}) + spread * {{ squash }}(v[cells]) - (spread - 1) / 2) / {{ rows }} * HEIGHT,
                {{ "4 * w * w" if anchors.new_coords else "expf(w)" }} * sizes[anchor][0], {{ "4 * h * h" if anchors.new_coords else "expf(h)" }} * sizes[anchor][1]);
    {% if anchors.softmax %}
        const float total = log_total(v + 5 * cells, CLASSES, cells);
    {% endif %}
        for (int n = 0; n < CLASSES; n++)
            add(all, n, objectness * {{ "expf(v[(5 + n) * cells] - total)" if anchors.softmax else squash ~ "(v[(5 + n) * cells])" }}, box);
    }
  {% endfor %}
{% else %}
  {% set cells = head.cells %}
    /* YOLOv1's square grid of cells. */
    const int boxes = {{ cells.boxes }}, depth = CLASSES + 5 * boxes, count = MODEL_OUTPUT_0_SIZE / depth;
    const int side = (int)rint(sqrt(count));
    for (int at = 0; at < count * boxes; at++) {
        const int cell = at / boxes, own = at % boxes;
  {% if cells.layout == "darknet" %}
        const float *classes = outputs[0] + cell * CLASSES, sure = outputs[0][count * CLASSES + at];
        const float *v = outputs[0] + count * (CLASSES + boxes) + 4 * (cell * boxes + own), unit = 1;
  {% elif cells.layout == "classes-first" %}
        const float *classes = outputs[0] + cell * depth, *v = classes + CLASSES + 5 * own + 1;
        const float sure = v[-1], unit = (float)side;
        if (own != largest(classes + CLASSES, boxes, 5)) continue;
  {% else %}
        const float *v = outputs[0] + cell * depth + 5 * own, sure = fmaxf(v[4], 0), unit = 1;
        const float *classes = outputs[0] + cell * depth + 5 * boxes;
  {% endif %}
        centred(box, (v[0] + (float)(cell % side)) / (float)side * WIDTH,
                (v[1] + (float)(cell / side)) / (float)side * HEIGHT,
                {{ "v[2] * v[2]" if cells.squared else "fabsf(v[2])" }} / unit * WIDTH, {{ "v[3] * v[3]" if cells.squared else "fabsf(v[3])" }} / unit * HEIGHT);
  {% if cells.layout == "darknet" %}
        for (int n = 0; n < CLASSES && sure > 0; n++) add(all, n, sure * classes[n], box);
  {% else %}
        const int best = largest(classes, CLASSES, 1);
        add(all, best, sure{{ " * classes[best]" if cells.layout == "boxes-first" }}, box);
  {% endif %}
    }
{% endif %}
}
