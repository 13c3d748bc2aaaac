/* Turns RGB bytes into classes or boxes, with the preprocessing and decoding of `layerscope run`. */
{% set fit, shape = model.preprocessing, model.image_shape %}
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

/* Fits an image to the input (by {{ fit.resize }}), and normalises it. */
static int preprocess(Image image, float *input, Placement *placement) {
    static const float gain[] = { {% for n in range(shape[2]) %}{{ (fit.scale[n % fit.scale | length] / fit.std[n % fit.std | length]) | real }}, {% endfor %}};
    static const float bias[] = { {% for n in range(shape[2]) %}{{ (fit.mean[n % fit.mean | length] / fit.std[n % fit.std | length]) | real }}, {% endfor %}};
    int size[2] = { WIDTH, HEIGHT }, corner[2] = { 0, 0 }, trim[2] = { 0, 0 }, result;
    unsigned char *pixels = (unsigned char *)malloc(WIDTH * HEIGHT * CHANNELS);
    if (!pixels) return -1;
{% if fit.resize.endswith("crop") %}
    size[0] = {{ (shape[0] / fit.crop) | int }}, size[1] = {{ (shape[1] / fit.crop) | int }};
  {% if fit.resize == "crop" %}
    /* A very long image is cut down first. Then it is scaled to cover `size`. */
    const int longest = 8 * MIN(image.size[0], image.size[1]);
    for (int n = 0; n < 2; n++) image.size[n] -= 2 * (trim[n] = MAX(image.size[n] - longest, 0) / 2);
    image.rgb += (size_t)trim[1] * image.pitch + 3 * (size_t)trim[0];
    const int64_t w = image.size[0], h = image.size[1];
    if (w * size[1] > h * size[0]) size[0] = (int)(size[1] * w / h);
    else size[1] = (int)(size[0] * h / w);
  {% endif %}
    for (int n = 0; n < 2; n++) corner[n] = (int)rint(((n ? HEIGHT : WIDTH) - size[n]) / 2.0);
{% elif fit.resize == "fit-height" %}
    size[0] = (int)fmin(ceil((double)HEIGHT * image.size[0] / image.size[1]), WIDTH);
{% elif fit.resize.startswith("letterbox") %}
    const double ratio = fmin((double)WIDTH / image.size[0], (double)HEIGHT / image.size[1]);
    for (int n = 0; n < 2; n++) {
        size[n] = (int)fmax({{ "rint" if fit.resize == "letterbox" else "floor" }}(image.size[n] * ratio), 1);
        corner[n] = {{ "((n ? HEIGHT : WIDTH) - size[n]) / 2" if fit.resize == "letterbox" else "0" }};
    }
{% endif %}
    static const unsigned char fill[] = { {{ fit.fill_colour(model.image_shape[2]) | join(", ") }} };
    for (int at = 0; at < WIDTH * HEIGHT * CHANNELS; at++) pixels[at] = fill[at % CHANNELS];
    result = paste(image, size, corner, pixels);
    for (int at = 0; at < WIDTH * HEIGHT; at++)
        for (int channel = 0; channel < CHANNELS; channel++)
            input[{{ "at * CHANNELS + channel" if fit.channels_last else "channel * WIDTH * HEIGHT + at" }}] = pixels[at * CHANNELS + channel] * gain[channel] - bias[channel];
    for (int n = 0; n < 2; n++) {
        placement->scale[n] = (double)size[n] / image.size[n];
        placement->offset[n] = corner[n] - trim[n] * placement->scale[n];
    }
    free(pixels);
    return result;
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
    Placement placement;
    float *input, *outputs[MODEL_OUTPUTS];
    size_t total = MODEL_INPUT_0_SIZE;
    int result;
    *count = 0;
    if (!rgb || MIN(width, height) < 1 || MAX(width, height) > MAX_EDGE || pitch < 3 * (size_t)width)
        return model_refuse(network, "An image is 1 to 65,535 pixels wide and high, with three bytes a pixel.");
    for (int n = 0; n < MODEL_OUTPUTS; n++) total += sizes[n];
    if (!(input = (float *)malloc(total * sizeof *input)) || preprocess(image, input, &placement)) {
        free(input);
        return model_refuse(network, "There is too little memory.");
    }
    for (int n = 0; n < MODEL_OUTPUTS; n++)
        outputs[n] = n ? outputs[n - 1] + sizes[n - 1] : input + MODEL_INPUT_0_SIZE;
    const float *const inputs[] = { input };
    result = model_run(network, inputs, outputs);
    for (size_t at = MODEL_INPUT_0_SIZE; at < total && !result; at++)
        if (!isfinite(input[at])) result = model_refuse(network, "An output is NaN or infinite.");
{% if reading.decoding %}
    if (!result) decode_boxes(LEVELS, (int)(sizeof LEVELS / sizeof *LEVELS), outputs, &all);
{% else %}
    if (!result) decode_classes(outputs[{{ reading.output }}], {{ reading.score_count }}, {{ reading.classes }}, {{ reading.are_probabilities | int }}, &all);
{% endif %}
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
    suppress(&all, &placement, image.size, iou);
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
                const double at = (decode_point(outputs, from->anchor, point, n) - placement.offset[n]) / placement.scale[n];
                to->points[point][n] = (float)fmin(fmax(at, 0), image.size[n]);
            }
{% endif %}
    }
    free(all.items);
    free(input);
    return result;
}
