/* The interface of the whole pipeline: the detector, and then the classifier on each box's crop. */
#ifndef MODEL_PIPELINE_H
#define MODEL_PIPELINE_H

#include "{{ p }}.h"
#include "then/{{ p }}_then.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct model_pipeline model_pipeline;

/* A detection, and what the classifier says about its crop. */
typedef struct {
    model_finding detection;
    int is_cropped;  /* 0 if the pipeline passes the detection's class over. */
    int class_count; /* The number of `classes`, which are best first. */
    model_then_finding classes[MODEL_THEN_TOP];
    char error[160]; /* Why the crop failed, or an empty string. */
} model_object;

/* `options->folder` is the detector's. The classifier's files are in its subfolder then/.
 * Even after a failure, `*pipeline` has the error and must be destroyed. */
int model_pipeline_create(const model_options *options, model_pipeline **pipeline);

/* The arguments are those of model_predict. A crop that fails gets an `error`, and the call still
 * returns 0. */
int model_pipeline_predict(model_pipeline *pipeline, const unsigned char *rgb, int width, int height,
                           size_t pitch, float threshold, float iou, model_object *objects, int *count);

void model_pipeline_destroy(model_pipeline *pipeline);
const char *model_pipeline_error(const model_pipeline *pipeline);

/* Each stage's network, which belongs to the pipeline. */
model_network *model_pipeline_detector(model_pipeline *pipeline);
model_then_network *model_pipeline_classifier(model_pipeline *pipeline);

#ifdef __cplusplus
}
#endif
#endif
