/* Runs the classifier on the crop of each detection, cut out as `layerscope run` does it. */
{% set cropping = model.cropping %}
#include "{{ p }}_pipeline.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MARGIN {{ cropping.margin | float }}
#define SQUARE {{ cropping.square | int }}
static const double SHIFT[] = { {{ cropping.shift | map("float") | join(", ") }} };

#define PATH_BYTES 4096
#define MAX_PADDED_PIXELS 250e6
#define NO_MEMORY "There is too little memory."

struct model_pipeline {
    model_network *detector;
    model_then_network *classifier;
    const char *error;
};

/* A rectangle of whole pixels, by x and y. A square one may reach beyond the image. */
typedef struct { int start[2], size[2]; } Region;

static int clamp(int value, int low, int high) { return value < low ? low : value > high ? high : value; }

static int is_cropped(int index) {
{% if then.cropped %}
    return {% for index in then.cropped %}{{ " || " if not loop.first }}index == {{ index }}{% endfor %};
{% else %}
    (void)index;
    return 1;
{% endif %}
}

static Region region_of(const float box[4], const int image_size[2]) {
    const double sides[2] = { (double)box[2] - box[0], (double)box[3] - box[1] };
    Region region;
    for (int n = 0; n < 2; n++) {
        const double centre = ((double)box[n] + box[n + 2]) / 2 + SHIFT[n] * sides[n];
        const double length = (1 + 2 * MARGIN) * (SQUARE ? fmax(sides[0], sides[1]) : sides[n]);
        int start = (int)rint(centre - length / 2), end = start + (int)fmax(rint(length), 1);
        if (!SQUARE) {
            start = clamp(start, 0, image_size[n] - 1);
            end = clamp((int)rint(centre + length / 2), start + 1, image_size[n]);
        }
        region.start[n] = start;
        region.size[n] = end - start;
    }
    return region;
}

/* Returns a copy of a region, in which the image's edge repeats beyond it, or NULL. */
static unsigned char *padded(const unsigned char *rgb, const int image_size[2], size_t pitch, Region region) {
    unsigned char *pixels, *to;
    if ((double)region.size[0] * region.size[1] > MAX_PADDED_PIXELS) return NULL;
    to = pixels = (unsigned char *)malloc(3 * (size_t)region.size[0] * (size_t)region.size[1]);
    for (int y = 0; pixels && y < region.size[1]; y++) {
        const unsigned char *row = rgb + pitch * (size_t)clamp(region.start[1] + y, 0, image_size[1] - 1);
        for (int x = 0; x < region.size[0]; x++, to += 3)
            memcpy(to, row + 3 * (size_t)clamp(region.start[0] + x, 0, image_size[0] - 1), 3);
    }
    return pixels;
}

static void classify(model_then_network *classifier, const unsigned char *rgb, const int image_size[2],
                     size_t pitch, model_object *object) {
    const Region region = region_of(object->detection.box, image_size);
    unsigned char *copy = NULL;
    int is_inside = 1;
    for (int n = 0; n < 2; n++)
        is_inside = is_inside && region.start[n] >= 0 && region.start[n] + region.size[n] <= image_size[n];
    if (is_inside) {
        rgb += pitch * (size_t)region.start[1] + 3 * (size_t)region.start[0];
    } else {
        rgb = copy = padded(rgb, image_size, pitch, region);
        pitch = 3 * (size_t)region.size[0];
    }
    if (!rgb) {
        strcpy(object->error, NO_MEMORY);
        return;
    }
    object->class_count = MODEL_THEN_TOP;
    if (model_then_predict(classifier, rgb, region.size[0], region.size[1], pitch, MODEL_THEN_THRESHOLD,
                           MODEL_THEN_IOU, object->classes, &object->class_count))
        snprintf(object->error, sizeof object->error, "%s", model_then_error(classifier));
    free(copy);
}

int model_pipeline_create(const model_options *options, model_pipeline **pipeline) {
    static const model_options usual = { NULL, NULL, NULL, NULL };
    model_pipeline *made = *pipeline = (model_pipeline *)calloc(1, sizeof *made);
    model_then_options second;
    char folder[PATH_BYTES + 8];
    if (!made) return -1;
    options = options ? options : &usual;
    if (model_create(options, &made->detector)) {
        made->error = model_error(made->detector);
        return -1;
    }
    snprintf(folder, sizeof folder, "%s/then", options->folder ? options->folder : ".");
    second.folder = folder;
    second.cache = options->cache;
    second.device = options->device;
    second.library = options->library;
    if (!model_then_create(&second, &made->classifier)) return 0;
    made->error = model_then_error(made->classifier);
    model_destroy(made->detector);
    made->detector = NULL;
    return -1;
}

int model_pipeline_predict(model_pipeline *pipeline, const unsigned char *rgb, int width, int height,
                           size_t pitch, float threshold, float iou, model_object *objects, int *count) {
    const int image_size[2] = { width, height }, room = *count > 0 ? *count : 0;
    model_finding *found;
    int result;
    *count = 0;
    if (!pipeline || !pipeline->detector || !pipeline->classifier) return -1;
    if (!(found = (model_finding *)malloc(sizeof *found * ((size_t)room + 1)))) {
        pipeline->error = NO_MEMORY;
        return -1;
    }
    *count = room;
    result = model_predict(pipeline->detector, rgb, width, height, pitch, threshold, iou, found, count);
    pipeline->error = model_error(pipeline->detector);
    for (int n = 0; n < *count; n++) {
        memset(objects + n, 0, sizeof *objects);
        objects[n].detection = found[n];
        objects[n].is_cropped = is_cropped(found[n].index);
        if (objects[n].is_cropped) classify(pipeline->classifier, rgb, image_size, pitch, objects + n);
    }
    free(found);
    return result;
}

void model_pipeline_destroy(model_pipeline *pipeline) {
    if (!pipeline) return;
    model_then_destroy(pipeline->classifier);
    model_destroy(pipeline->detector);
    free(pipeline);
}

const char *model_pipeline_error(const model_pipeline *pipeline) {
    return !pipeline ? NO_MEMORY : pipeline->error ? pipeline->error : "";
}

model_network *model_pipeline_detector(model_pipeline *pipeline) { return pipeline->detector; }

model_then_network *model_pipeline_classifier(model_pipeline *pipeline) { return pipeline->classifier; }
