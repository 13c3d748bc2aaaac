/* Runs the network on an image's bytes, between the kernels that preprocess it and those that
 * gather a detector's candidates. frame-layout.h describes the image to them. */

#define FIRST_DOWNLOAD_BYTES 32768 /* A longer list of candidates takes a second read. */

/* Makes the buffer for the image large enough, with room to spare. */
static int grow_frame_buffer(model_network *n, size_t bytes) {
    Handle *buffer = n->buffers + FRAME_BUFFER;
    int32_t status;
    if (bytes <= n->frame_bytes) return 0;
    n->frame_bytes = 0;
    if (*buffer) n->on.cl.ReleaseMemObject(*buffer);
    *buffer = n->on.cl.CreateBuffer(n->context, MEM_READ_WRITE, bytes + bytes / 4, NULL, &status);
    if (check(n, status, "making the buffer for the image")) return -1;
    for (int number = END; number < LAUNCH_COUNT; number++)
        if (bind(n, number)) return -1;
    n->frame_bytes = bytes + bytes / 4;
    return 0;
}
{% if frames.gathering %}

/* Reads the list that the kernels have written, unless they ask for the whole outputs. */
static int32_t read_candidates(model_network *n, int32_t *list) {
    const Handle buffer = n->buffers[CANDIDATES_BUFFER];
    const size_t most = (size_t)BUFFERS[CANDIDATES_BUFFER].bytes;
    const size_t first = most < FIRST_DOWNLOAD_BYTES ? most : FIRST_DOWNLOAD_BYTES;
    const int32_t status = n->on.cl.EnqueueReadBuffer(n->queue, buffer, 1, 0, first, list, 0, NULL, NULL);
    if (status) return status;
    const size_t bytes = 4 * (2 + (size_t)(uint32_t)list[0] * {{ frames.gathering.row_words }});
    if (bytes > most) list[1] = 1;
    if (list[1] || bytes <= first) return 0;
    return n->on.cl.EnqueueReadBuffer(n->queue, buffer, 1, first, bytes - first, (char *)list + first, 0, NULL, NULL);
}
{% endif %}

int model_run_frame(model_network *n, const model_frame *frame, float *const *outputs, int32_t *candidates) {
    const char *doing = "the upload";
    int32_t status;
    if (!n || !n->ready || grow_frame_buffer(n, frame->buffer_bytes)) return -1;
    const OpenCL *cl = &n->on.cl;
    const Handle buffer = n->buffers[FRAME_BUFFER];
    const int after_network = END + PREPROCESSING_LAUNCHES;
    status = cl->EnqueueWriteBuffer(n->queue, buffer, 0, 0, frame->header_bytes, frame->header, 0, NULL, NULL);
    if (!status)
        status = cl->EnqueueWriteBuffer(n->queue, buffer, 0, frame->header_bytes, frame->pixel_bytes, frame->pixels,
                                        0, NULL, NULL);
    if (!status) status = queue_launches(n, n->queue, END, after_network, NULL, &doing);
    if (!status) status = queue_launches(n, n->queue, FIRST, END, NULL, &doing);
{% if frames.gathering %}
    if (!status) status = queue_launches(n, n->queue, after_network, LAUNCH_COUNT, NULL, &doing);
    if (!status) status = read_candidates(n, candidates);
    if (!status && !candidates[1]) return 0;
{% else %}
    (void)candidates;
{% endif %}
    return finish_run(n, n->queue, status, doing, NULL) || take_outputs(n, outputs) ? -1 : 0;
}
