/* Turns RGB bytes into classes or boxes, with the preprocessing and decoding of `layerscope run`. */
{% set fit, shape = model.preprocessing, model.image_shape %}
{% set gathering = frames and frames.gathering %}
#include "{{ p }}.h"

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define WIDTH {{ shape[0] }}
#define HEIGHT {{ shape[1] }}
#define CHANNELS {{ shape[2] }}
#define GREY {{ (shape[2] == 1 or fit.channels == "gray") | int }}
#define BGR {{ (fit.channels == "bgr") | int }}
#define MAX_EDGE 65535
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

#include "decode.h"
#include "resize.h"

#define LABEL_COUNT {{ model.head.labels | length }}
static const char *const LABELS[] = {
{% for label in model.head.labels %}
    {{ label | text }},
{% endfor %}
    NULL
};

{% if reading.decoding %}
{% macro view(at) %}{ {{ (at or (-1, 0, 0, 0, 0)) | join(", ") }} }{% endmacro %}
{% macro constant(prefix, choice) %}{{ prefix }}_{{ choice | upper | replace("-", "_") }}{% endmacro %}
{% for level in reading.decoding.levels %}
static const float ANCHORS_{{ loop.index0 }}[][2] = { {% for size in level.anchors %}{ {{ size | map("real") | join(", ") }} }, {% endfor %}};
{% endfor %}

/* Where the detector's values lie in its outputs, and how they are encoded. See decode.h. */
static const Level LEVELS[] = {
{% for level in reading.decoding.levels %}
  {% set coding = level.coding %}
    {
        {{ level.columns }}, {{ level.rows }}, {{ level.anchors | length }}, {{ level.score_count }}, { {{ level.cell_size | map("real") | join(", ") }} }, ANCHORS_{{ loop.index0 }},
        {{ view(level.boxes) }}, {{ view(level.scores) }}, {{ view(level.objectness) }}, {{ view(level.points) }},
        {{ constant("BOX", coding.box) }}, {{ coding.y_first | int }}, {{ (coding.shift == "cell") | int }}, {{ coding.bins }}, {{ coding.offset | real }}, { {{ coding.variances | map("real") | join(", ") }} },
        {{ constant("SIGMOID_ON", coding.box_sigmoid) }}, {{ constant("SIZES", coding.size) }}, {{ constant("ACTIVATION", coding.activation) }}, {{ constant("OBJECTNESS", coding.objectness) }},
        {{ constant("BACKGROUND", coding.background) }}, {{ constant("CLASSES", coding.class_rule) }}, {{ level.is_yolov1 | int }}, {{ level.one_box_a_cell | int }}
    },
{% endfor %}
};

{% endif %}
/* A point of the image lies at (its coordinates x scale + offset) in the network's input. */
typedef struct { double scale[2], offset[2]; } Placement;

/* The size to which an image is resized, and where its top left corner then lies in the input. */
typedef struct { int size[2], corner[2]; Placement placement; } Fit;

/* Fits an image to the input by {{ fit.resize }}, and trims the image if that asks for it. */
static Fit fit_image(Image *image) {
    int size[2] = { WIDTH, HEIGHT }, corner[2] = { 0, 0 }, trim[2] = { 0, 0 };
    Fit fit;
{% if fit.resize.endswith("crop") %}
    size[0] = {{ (shape[0] / fit.crop) | int }}, size[1] = {{ (shape[1] / fit.crop) | int }};
  {% if fit.resize == "crop" %}
    /* A very long image is cut down first. Then it is scaled to cover `size`. */
    const int longest = 8 * MIN(image->size[0], image->size[1]);
    for (int n = 0; n < 2; n++) image->size[n] -= 2 * (trim[n] = MAX(image->size[n] - longest, 0) / 2);
    image->rgb += (size_t)trim[1] * image->pitch + 3 * (size_t)trim[0];
    const int64_t w = image->size[0], h = image->size[1];
    if (w * size[1] > h * size[0]) size[0] = (int)(size[1] * w / h);
    else size[1] = (int)(size[0] * h / w);
  {% endif %}
    for (int n = 0; n < 2; n++) corner[n] = (int)rint(((n ? HEIGHT : WIDTH) - size[n]) / 2.0);
{% elif fit.resize == "fit-height" %}
    size[0] = (int)fmin(ceil((double)HEIGHT * image->size[0] / image->size[1]), WIDTH);
{% elif fit.resize.startswith("letterbox") %}
    const double ratio = fmin((double)WIDTH / image->size[0], (double)HEIGHT / image->size[1]);
    for (int n = 0; n < 2; n++) {
        size[n] = (int)fmax({{ "rint" if fit.resize == "letterbox" else "floor" }}(image->size[n] * ratio), 1);
        corner[n] = {{ "((n ? HEIGHT : WIDTH) - size[n]) / 2" if fit.resize == "letterbox" else "0" }};
    }
{% endif %}
    for (int n = 0; n < 2; n++) {
        fit.size[n] = size[n];
        fit.corner[n] = corner[n];
        fit.placement.scale[n] = (double)size[n] / image->size[n];
        fit.placement.offset[n] = corner[n] - trim[n] * fit.placement.scale[n];
    }
    return fit;
}

/* Returns the input's bytes, which the caller frees, or NULL if there is too little memory. */
static unsigned char *fitted_on_host(Image image, Fit fit) {
    static const unsigned char fill[] = { {{ fit.fill_colour(model.image_shape[2]) | join(", ") }} };
    unsigned char *pixels = (unsigned char *)malloc(WIDTH * HEIGHT * CHANNELS);
    for (int at = 0; pixels && at < WIDTH * HEIGHT * CHANNELS; at++) pixels[at] = fill[at % CHANNELS];
    if (pixels && !paste(image, fit.size, fit.corner, pixels)) return pixels;
    free(pixels);
    return NULL;
}

{% if frames %}
#include "frame-layout.h"
{% else %}
/* Runs the network on an image. The device cannot write this network's input, so the host does. */
static int run_image(model_network *network, Image image, Fit fit, float *const *outputs) {
{% for name, values in (("gain", model.gain_and_bias[0]), ("bias", model.gain_and_bias[1])) %}
    static const float {{ name }}[] = { {% for n in range(shape[2]) %}{{ values[n % values | length] | real }}, {% endfor %}};
{% endfor %}
    unsigned char *pixels = fitted_on_host(image, fit);
    float *input = pixels ? (float *)malloc(MODEL_INPUT_0_SIZE * sizeof *input) : NULL;
    const float *const inputs[] = { input };
    for (int at = 0; input && at < WIDTH * HEIGHT; at++)
        for (int channel = 0; channel < CHANNELS; channel++)
            input[{{ "at * CHANNELS + channel" if fit.channels_last else "channel * WIDTH * HEIGHT + at" }}] = pixels[at * CHANNELS + channel] * gain[channel] + bias[channel];
    const int result = input ? model_run(network, inputs, outputs) : model_refuse(network, "There is too little memory.");
    free(input);
    free(pixels);
    return result;
}
{% endif %}
{% if gathering %}

/* The device lists the anchors that may pass: their number, a flag that asks for the whole outputs,
 * and then a row for each, with the item, the anchor's number and the values of its fields. */
#define ROW_WORDS {{ gathering.row_words }}
#define LIST_WORDS (2 + (size_t){{ gathering.max_rows }} * ROW_WORDS)

/* Returns the value that an anchor's objectness, or else its best class, must exceed. The margin
 * keeps rounding on the device from costing a candidate. */
static float score_bound(double threshold) {
    if (LEVELS->objectness.output >= 0 && LEVELS->combination == OBJECTNESS_GEOMETRIC_MEAN)
        threshold *= fabs(threshold);
    threshold -= fabs(threshold) * 1e-3;
    if (LEVELS->activation == ACTIVATION_NONE) return (float)threshold;
    return threshold > 0 && threshold < 1 ? (float)log(threshold / (1 - threshold)) : -INFINITY;
}

static int earlier_anchor_first(const void *first, const void *second) {
    return ((const int32_t *)first)[1] - ((const int32_t *)second)[1];
}

/* Puts each listed anchor's values where they lie in the whole outputs, and decodes it there. */
static void decode_listed(int32_t *list, float *const *outputs, Candidates *all) {
    const Level *level = LEVELS;
    int first_anchor = 0;
    qsort(list + 2, (size_t)list[0], ROW_WORDS * sizeof *list, earlier_anchor_first);
    for (int n = 0; n < list[0]; n++) {
        const int32_t *row = list + 2 + (size_t)n * ROW_WORDS, *value = row + 2;
        for (; row[1] - first_anchor >= level->columns * level->rows * level->anchor_count; level++)
            first_anchor += level->columns * level->rows * level->anchor_count;
        const int number = row[1] - first_anchor;
        const Anchor at = { level, number / level->anchor_count, number % level->anchor_count };
        const View views[] = { level->boxes, level->objectness, level->scores, level->points };
        const int counts[] = { 4 * level->bins, 1, level->score_count, {{ 2 * reading.points }} };
        for (int f = 0; f < 4; f++)
            for (int k = 0; views[f].output >= 0 && k < counts[f]; k++)
                memcpy((float *)field(outputs, views[f], at) + k * views[f].value_stride, value++, sizeof(float));
        decode_anchor(outputs, at, all);
    }
}
{% endif %}

/* Runs the network, and adds what its outputs hold to `all`. They have `size` floats together. */
static int find_candidates(model_network *network, Image image, Fit fit, float *const *outputs, size_t size,
                           Candidates *all) {
{% if gathering %}
    int32_t *list = (int32_t *)malloc(LIST_WORDS * sizeof *list);
    if (!list) return model_refuse(network, "There is too little memory.");
    const int result = run_image(network, image, fit, score_bound(all->threshold), outputs, list);
    const int is_listed = !result && !list[1];
    if (is_listed) decode_listed(list, outputs, all);
    free(list);
    if (result || is_listed) return result;
{% else %}
    if (run_image(network, image, fit, {{ "0, outputs, NULL" if frames else "outputs" }})) return -1;
{% endif %}
    for (size_t at = 0; at < size; at++)
        if (!isfinite(outputs[0][at])) return model_refuse(network, "An output is NaN or infinite.");
{% if reading.decoding %}
    decode_boxes(LEVELS, (int)(sizeof LEVELS / sizeof *LEVELS), outputs, all);
{% else %}
    decode_classes(outputs[{{ reading.output }}], {{ reading.score_count }}, {{ reading.classes }}, {{ reading.are_probabilities | int }}, all);
{% endif %}
    return 0;
}

static int better_first(const void *first, const void *second) {
    const Candidate *a = (const Candidate *)first, *b = (const Candidate *)second;
    return a->score != b->score ? (a->score < b->score ? 1 : -1) : a->order - b->order;
}
{% if reading.decoding %}

static double overlap(const float *a, const float *b, const int size[2]) {
    double common = 1, areas[2] = { 1, 1 }, apart = 0, around = 0;
    for (int n = 0; n < 2; n++) {
        common *= fmax(fmin(a[n + 2], b[n + 2]) - fmax(a[n], b[n]), 0);
        areas[0] *= (double)a[n + 2] - a[n];
        areas[1] *= (double)b[n + 2] - b[n];
        apart += pow(((double)a[n] + a[n + 2] - b[n] - b[n + 2]) / 2 / size[n], 2);
        around += pow((fmax(a[n + 2], b[n + 2]) - fmin(a[n], b[n])) / size[n], 2);
    }
    /* With Darknet's DIoU, the further apart two centres lie, the less overlap counts. */
    const int by_distance = {{ (reading.nms == "diou") | int }};
    return common / (areas[0] + areas[1] - common)
        - (by_distance ? pow(apart / around, {{ model.head.nms_beta }}) : 0);
}

/* Moves the boxes to the image, and keeps those that overlap no better survivor too much. */
static void suppress(Candidates *all, const Placement *placement, const int size[2], float iou) {
    const int agnostic = {{ model.selection.agnostic | int }};
    int kept = 0, whole = 0;
    for (int c = 0; c < all->count; c++) {
        Candidate next = all->items[c];
        int beaten = 0;
        for (int n = 0; n < 4; n++)
            next.box[n] = (float)((next.box[n] - placement->offset[n % 2]) / placement->scale[n % 2]);
        for (int k = 0; k < kept && !beaten && iou < 1; k++)
            beaten = (agnostic || all->items[k].index == next.index)
                && overlap(all->items[k].box, next.box, size) > iou;
        if (!beaten) all->items[kept++] = next;
    }
    for (int k = 0; k < kept; k++) {
        float *box = all->items[k].box;
        for (int n = 0; n < 4; n++) box[n] = fminf(fmaxf(box[n], 0), (float)size[n % 2]);
        if (box[0] < box[2] && box[1] < box[3]) all->items[whole++] = all->items[k];
    }
    all->count = whole;
}
{% endif %}
{% if reading.thresholds %}

/* Returns a class's own threshold, or `others` if it has none. */
static float threshold_of(int index, float others) {
    switch (index) {
  {% for index, value in reading.thresholds.items() %}
    case {{ index }}: return {{ value | real }};
  {% endfor %}
    default: return others;
    }
}

static void apply_thresholds(Candidates *all, float others) {
    int kept = 0;
    for (int c = 0; c < all->count; c++)
        if (all->items[c].score > threshold_of(all->items[c].index, others))
            all->items[kept++] = all->items[c];
    all->count = kept;
}
{% endif %}

int model_predict(model_network *network, const unsigned char *rgb, int width, int height,
                  size_t pitch, float threshold, float iou, model_finding *findings, int *count) {
    static const size_t sizes[] = { {% for y in outputs %}MODEL_OUTPUT_{{ loop.index0 }}_SIZE, {% endfor %}};
    const Image image = { rgb, { width, height }, pitch };
    const int room = *count;
{% if reading.thresholds %}
    Candidates all = { NULL, 0, 0, 0, fminf(threshold, {{ reading.thresholds.values() | min | real }}) };
{% else %}
    Candidates all = { NULL, 0, 0, 0, threshold };
{% endif %}
    float *outputs[MODEL_OUTPUTS];
    size_t total = 0;
    int result;
    *count = 0;
    if (!rgb || MIN(width, height) < 1 || MAX(width, height) > MAX_EDGE || pitch < 3 * (size_t)width)
        return model_refuse(network, "An image is 1 to 65,535 pixels wide and high, with three bytes a pixel.");
    for (int n = 0; n < MODEL_OUTPUTS; n++) total += sizes[n];
    if (!(outputs[0] = (float *)malloc(total * sizeof(float)))) return model_refuse(network, "There is too little memory.");
    for (int n = 1; n < MODEL_OUTPUTS; n++) outputs[n] = outputs[n - 1] + sizes[n - 1];
    Image trimmed = image;
    const Fit fit = fit_image(&trimmed);
    result = find_candidates(network, trimmed, fit, outputs, total, &all);
    if (all.failed) result = model_refuse(network, "There is too little memory.");
    if (all.count) qsort(all.items, (size_t)all.count, sizeof *all.items, better_first);
{% if not reading.decoding %}
    (void)iou;
{% else %}
  {% if reading.decoding.limit %}
    all.count = MIN(all.count, {{ reading.decoding.limit }});
  {% endif %}
  {% if reading.thresholds %}
    apply_thresholds(&all, threshold);
  {% endif %}
    suppress(&all, &fit.placement, image.size, iou);
{% endif %}
    for (int c = 0; !result && c < all.count && *count < room; c++) {
        const Candidate *from = all.items + c;
{% if reading.wanted %}
        if (!({% for index in reading.wanted %}{{ " || " if not loop.first }}from->index == {{ index }}{% endfor %})) continue;
{% endif %}
        model_finding *to = findings + (*count)++;
        to->index = from->index;
        to->label = LABELS[MIN(from->index, LABEL_COUNT)];
        to->score = from->score;
        memcpy(to->box, from->box, sizeof to->box);
{% if reading.points %}
        for (int point = 0; point < MODEL_POINTS; point++)
            for (int n = 0; n < 2; n++) {
                const double at = (decode_point(outputs, from->anchor, point, n) - fit.placement.offset[n]) / fit.placement.scale[n];
                to->points[point][n] = (float)fmin(fmax(at, 0), image.size[n]);
            }
{% endif %}
    }
    free(all.items);
    free(outputs[0]);
    return result;
}
