/* The network's interface. README.md says how to use it. */
#ifndef MODEL_H
#define MODEL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Tensors are float32 in the model's own layout. Sizes count elements. */
#define MODEL_INPUTS {{ inputs | length }}
#define MODEL_OUTPUTS {{ outputs | length }}
{% for x in inputs %}
#define MODEL_INPUT_{{ loop.index0 }}_SIZE {{ x.tensor.shape | size }} /* {{ x.tensor.shape | show }} */
{% endfor %}
{% for y in outputs %}
#define MODEL_OUTPUT_{{ loop.index0 }}_SIZE {{ y.tensor.shape | size }} /* {{ y.tensor.shape | show }} */
{% endfor %}

typedef struct model_network model_network;

/* Any member may be NULL. Paths are UTF-8, on Windows too. */
typedef struct {
    const char *folder;  /* The folder of kernels/ and weights.bin. The default is ".". */
    const char *cache;   /* The folder for built programs. The default is its cache/. */
    const char *device;  /* A part of a device's or platform's name, to choose another device. */
    const char *library; /* The OpenCL library, in place of those that are searched for. */
} model_options;

/* Functions that return an int give 0 on success. After a failure, model_error has the cause.
 * A network serves one thread at a time. */

/* Even after a failure, `*network` has the error and must be destroyed. */
int model_create(const model_options *options, model_network **network);
int model_run(model_network *network, const float *const *inputs, float *const *outputs);
/* Returns pinned memory for an input. Fill it and pass it to model_run, and the host copies nothing.
 * The memory lasts as long as the network. The result is NULL if it would not be faster. */
float *model_input(model_network *network, int number);
void model_destroy(model_network *network);
const char *model_error(const model_network *network);

typedef struct {
    char name[256], platform[256], vendor[256], version[256], driver[256];
    int is_gpu, compute_units;
    int programs_built, programs_cached;
    double build_ms, upload_ms;
} model_facts;

const model_facts *model_describe(const model_network *network);

/* A command's time by the device's clock. `step` is -1 for an upload, and -2 for a download. */
typedef struct {
    const char *name;
    int step;
    double start_ms, ms;
} model_event;

#define MODEL_STEPS {{ plan.steps | length }}
#define MODEL_EVENTS {{ inputs | length + step_launches | length + outputs | length }}

/* Runs the last inputs again, and fills MODEL_EVENTS events. */
int model_trace(model_network *network, model_event *events);
{% if reading %}

{% if reading.points %}
#define MODEL_POINTS {{ reading.points }}

{% endif %}
/* A class, or a box with its left, top, right and bottom in the image's pixels. */
typedef struct {
    int index;
    const char *label; /* NULL if it has none. */
    float score, box[4];
{% if reading.points %}
    float points[MODEL_POINTS][2]; /* The x and y of each keypoint. */
{% endif %}
} model_finding;

#define MODEL_THRESHOLD {{ model.selection.threshold | real }}
#define MODEL_IOU {{ (model.selection.iou if model.selection.iou is not none else 1 if reading.nms == "none" and not model.selection.agnostic else model.selection.usual_iou) | real }}
#define MODEL_TOP {{ model.selection.top }}

/* `rgb` has `height` rows, `pitch` bytes apart, of `width` pixels of three bytes.
 * It writes up to `*count` findings, best first, and then sets `*count` to their number.
{% if reading.thresholds %}
 * A class that has its own threshold in the definition keeps it, whatever `threshold` is.
{% endif %}
 * Boxes must score above `threshold`, and overlap no better one by more than `iou`. */
int model_predict(model_network *network, const unsigned char *rgb, int width, int height,
                  size_t pitch, float threshold, float iou, model_finding *findings, int *count);

/* Only the sources in this folder use the rest. */

/* Sets the error's text, and returns -1. */
int model_refuse(model_network *network, const char *cause);
{% if frames %}

/* A header and the pixels that follow it, for a buffer that also holds the kernels' scratch memory. */
typedef struct {
    const void *header, *pixels;
    size_t header_bytes, pixel_bytes, buffer_bytes;
} model_frame;

/* Runs the network on an image. If the device gathers a detector's candidates, this fills their
 * list, and fills `outputs` only if the list's second word is set. */
int model_run_frame(model_network *network, const model_frame *frame, float *const *outputs, int32_t *candidates);
{% endif %}
{% endif %}

#ifdef __cplusplus
}
#endif
#endif
