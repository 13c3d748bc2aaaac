/* Describes an image to the kernels that resize and normalise it on the device. */
{% set format = frames.format %}

#define MAX_UPLOAD_BYTES (64u << 20) /* A larger image is resized on the host first. */
#define ROUND_UP(count, unit) (((count) + (unit) - 1) / (unit) * (unit))

/* The kernels' source has the same two structs, and documents their members. */
typedef struct { int32_t input[8], values, grey, bgr, arithmetic[5]; float score_bound; } Settings;
typedef struct { int32_t taps, taps_step, length; } Pass;
typedef struct {
    int32_t source, pixel_step, line_step, lines;
    Pass passes[2];
    int32_t middle, resized, pixels, steps[2], corner[2], size[2];
} Frame;

/* For each channel: the value that the input stores for each byte, and then that of the padding. */
static const uint32_t VALUES[CHANNELS * 257] = {
{% for row in format.table.ravel().tolist() | batch(8) %}
    {{ row | join("u, ") }}u,
{% endfor %}
};

/* The start of the buffer. The tables of taps follow it, and then the pixels. */
typedef struct { Settings settings; Frame frame; uint32_t values[CHANNELS * 257]; } Header;

/* Writes the taps for a pass's new pixels from `first` on. `range` is set to the old pixels that
 * they read, as the first of them and their number. */
static void write_taps(int *table, Pass pass, int first, int old, int size, int range[2]) {
    int low = old, high = 0;
    for (int n = 0; n < pass.length; n++) {
        int *row = table + n * pass.taps_step;
        const Taps taps = weigh(first + n, old, (double)old / size, row + 2);
        row[0] = taps.first;
        row[1] = taps.count;
        low = MIN(low, taps.first);
        high = MAX(high, taps.first + taps.count);
    }
    for (int n = 0; n < pass.length; n++) table[n * pass.taps_step] -= low;
    range[0] = low;
    range[1] = high - low;
}

/* Describes an RGB image, or one that `is_fitted` and has the input's channels already. The caller
 * frees the header that this returns, which is NULL if there is too little memory. */
static Header *lay_out(Image image, int is_fitted, Fit fit, float score_bound, model_frame *upload) {
    const Settings settings = {
        { {{ format.settings | join(", ") }} }, offsetof(Header, values), GREY, BGR && !is_fitted,
        { FIRST_ROUNDING, FIRST_SHIFT, FIRST_LIMIT, TERM_SHIFT, SECOND_SHIFT }, score_bound
    };
    const int pixel_bytes = is_fitted ? CHANNELS : 3;
    const int whole[2] = { WIDTH, HEIGHT }, steps[2] = { pixel_bytes, (int)image.pitch };
    const int has_size = image.size[0] == fit.size[0] && image.size[1] == fit.size[1];
    const int pass_count = is_fitted || (has_size && !GREY) ? 0 : 2;
    const int along = first_axis(image, fit.size), across = !along;
    int ranges[2][2];
    size_t bytes = sizeof(Header);
    Frame frame;
    memset(&frame, 0, sizeof frame);
    for (int axis = 0; axis < 2; axis++) {
        frame.corner[axis] = MAX(fit.corner[axis], 0);
        frame.size[axis] = MIN(fit.corner[axis] + fit.size[axis], whole[axis]) - frame.corner[axis];
        frame.steps[axis] = steps[axis];
        ranges[axis][0] = MAX(-fit.corner[axis], 0);
        ranges[axis][1] = frame.size[axis];
    }
    for (int n = 0; n < pass_count; n++) {
        const int axis = n ? across : along;
        const Pass pass = { (int32_t)bytes, 2 + max_taps((double)image.size[axis] / fit.size[axis]), frame.size[axis] };
        frame.passes[n] = pass;
        bytes += sizeof(int32_t) * (size_t)pass.taps_step * (size_t)pass.length;
    }
    upload->header_bytes = bytes = ROUND_UP(bytes, 64);
    Header *header = (Header *)calloc(bytes, 1);
    if (!header) return NULL;
    for (int n = 0; n < pass_count; n++) {
        const int axis = n ? across : along;
        int *table = (int *)(void *)((char *)header + frame.passes[n].taps);
        write_taps(table, frame.passes[n], ranges[axis][0], image.size[axis], fit.size[axis], ranges[axis]);
    }

    upload->header = header;
    upload->pixels = image.rgb + (size_t)ranges[1][0] * image.pitch + (size_t)(ranges[0][0] * pixel_bytes);
    upload->pixel_bytes = (size_t)(ranges[1][1] - 1) * image.pitch + (size_t)(ranges[0][1] * pixel_bytes);
    frame.pixels = frame.source = (int32_t)bytes;
    bytes = ROUND_UP(bytes + upload->pixel_bytes + 1, 64); /* A kernel reads four bytes a pixel. */
    if (pass_count) {
        const int pitch = ROUND_UP(frame.size[along], 4);
        frame.pixel_step = steps[along];
        frame.line_step = steps[across];
        frame.lines = ranges[across][1];
        frame.middle = (int32_t)bytes;
        bytes += ROUND_UP((size_t)ROUND_UP(frame.lines, 4) * (size_t)pitch * 8, 64);
        frame.pixels = frame.resized = (int32_t)bytes;
        bytes += (size_t)frame.size[across] * (size_t)pitch * 4;
        frame.steps[along] = 4;
        frame.steps[across] = 4 * pitch;
    }
    upload->buffer_bytes = bytes;
    header->settings = settings;
    header->frame = frame;
    memcpy(header->values, VALUES, sizeof VALUES);
    return header;
}

/* Runs the network on an image. `candidates` is as for model_run_frame. */
static int run_image(model_network *network, Image image, Fit fit, float score_bound, float *const *outputs,
                     int32_t *candidates) {
    const Fit fills_input = { { WIDTH, HEIGHT }, { 0, 0 }, fit.placement };
    /* The first pass's result takes 8 bytes a pixel, and may be wider than a narrow image. */
    const size_t line_bytes = MAX(image.pitch, (size_t)8 * MAX(WIDTH, HEIGHT));
    const int on_host = !DEVICE_RESIZES || line_bytes > MAX_UPLOAD_BYTES / (size_t)image.size[1];
    unsigned char *fitted = on_host ? fitted_on_host(image, fit) : NULL;
    const Image small = { fitted, { WIDTH, HEIGHT }, WIDTH * CHANNELS };
    model_frame upload;
    Header *header = NULL;
    if (!on_host) header = lay_out(image, 0, fit, score_bound, &upload);
    if (fitted) header = lay_out(small, 1, fills_input, score_bound, &upload);
    const int result = header ? model_run_frame(network, &upload, outputs, candidates)
                              : model_refuse(network, "There is too little memory.");
    free(header);
    free(fitted);
    return result;
}
