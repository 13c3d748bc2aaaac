/* A small program that runs, checks and profiles the network. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "{{ p }}{{ "_pipeline" if then }}.h"

#include <ctype.h>
#include <math.h>
#include <signal.h>

#include "operating-system.h"
#ifdef __linux__
#include <sys/xattr.h>
#endif
#ifdef _WIN32
#include <shellapi.h>
#endif

static const char USAGE[] =
    "run IN.raw OUT.raw      float32 inputs, and outputs, one after another\n"
{% if reading %}
    "run --picture FILE.ppm  prints classes or boxes as JSON\n"
{% endif %}
    "run --self-test         compares with the outputs that were saved at export\n"
    "run --report FILE.json  times every layer, for Layerscope to open\n"
    "Each takes --device TEXT, --library FILE, --folder FOLDER and --cache FOLDER.\n"
    "A file that this program did not write, or that has changed since, needs --overwrite.";

enum { DONE, DIFFERS, BAD_FILE, NO_DEVICE };

#define TENSOR_COUNT (MODEL_INPUTS + MODEL_OUTPUTS)
static const size_t SIZES[] = {
{% for x in inputs %}
    MODEL_INPUT_{{ loop.index0 }}_SIZE,
{% endfor %}
{% for y in outputs %}
    MODEL_OUTPUT_{{ loop.index0 }}_SIZE,
{% endfor %}
};

typedef struct {
    model_options options;
    int overwrite;
    const char *input; /* The name of IN.raw, or NULL. */
    model_network *network;
{% if then %}
    model_pipeline *pipeline;
{% endif %}
    float *tensors[TENSOR_COUNT]; /* The inputs, and then the outputs. */
    const float *inputs[MODEL_INPUTS]; /* The inputs, in pinned memory where there is any. */
} Job;

static int complain(int status, const char *text, const char *more) {
    fprintf(stderr, "%s%s\n", text, more);
    return status;
}

static void print_text(FILE *to, const char *text) {
    fputc('"', to);
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == '"' || *text == '\\') fprintf(to, "\\u%04x", *text);
        else fputc(*text, to);
    fputc('"', to);
}

static FILE *open_own(const Job *job, const char *name) {
    char path[8192];
    FILE *file;
    snprintf(path, sizeof path, "%s/%s", job->options.folder, name);
    if (!(file = open_file(path, "rb"))) complain(BAD_FILE, "Cannot read ", path);
    return file;
}

static int start(Job *job) {
    if (model_create(&job->options, &job->network))
        return complain(NO_DEVICE, model_error(job->network), "");
    for (int n = 0; n < MODEL_INPUTS; n++) {
        float *pinned = model_input(job->network, n);
        job->inputs[n] = pinned ? (float *)memcpy(pinned, job->tensors[n], 4 * SIZES[n]) : job->tensors[n];
    }
    return complain(DONE, "Device: ", model_describe(job->network)->name);
}

static int run(Job *job) {
    if (!model_run(job->network, job->inputs, job->tensors + MODEL_INPUTS)) return DONE;
    return complain(NO_DEVICE, model_error(job->network), "");
}

static int read_inputs(Job *job, FILE *file) {
    for (int n = 0; n < MODEL_INPUTS; n++)
        if (fread(job->tensors[n], 4, SIZES[n], file) != SIZES[n]) return 0;
    return 1;
}

#include "saving.h"

#include "report.h"

static int save_outputs(const Job *job, const char *path) {
    size_t size = 0, at = 0;
    char *data;
    int status;
    for (int n = MODEL_INPUTS; n < TENSOR_COUNT; n++) size += 4 * SIZES[n];
    if (!(data = (char *)malloc(size + 1))) return complain(BAD_FILE, "There is too little memory.", "");
    for (int n = MODEL_INPUTS; n < TENSOR_COUNT; at += 4 * SIZES[n++]) memcpy(data + at, job->tensors[n], 4 * SIZES[n]);
    status = save(job, path, RAW_OUTPUTS, data, size);
    free(data);
    return status;
}

static int convert(Job *job, const char *from, const char *to) {
    FILE *file = open_file(from, "rb");
    int status, whole;
    if (!file) return complain(BAD_FILE, "Cannot read ", from);
    whole = read_inputs(job, file) && fgetc(file) == EOF;
    fclose(file);
    if (!whole)
        return complain(BAD_FILE, from, " has another size than the input: {{ 4 * inputs | map(attribute="tensor.shape") | map("size") | sum }} bytes of float32.");
    job->input = from;
    if ((status = check_output(job, to, RAW_OUTPUTS, NULL, 0))) return status;
    if ((status = start(job)) || (status = run(job))) return status;
    return save_outputs(job, to);
}

/* Runs the self-test or, given a `path`, writes a report. */
static int on_saved_input(Job *job, const char *path) {
    const double limit = {{ limit }};
    FILE *file = open_own(job, "self-test.bin");
    double worst = 0;
    int status;
    if (!file) return BAD_FILE;
    status = read_inputs(job, file) ? start(job) : complain(BAD_FILE, "self-test.bin is cut short.", "");
    /* A report's latency starts from the caller's own array, as that of `layerscope profile` does. */
    for (int n = 0; n < MODEL_INPUTS && path; n++) job->inputs[n] = job->tensors[n];
    if (!status) status = path ? report(job, path) : run(job);
    for (int n = MODEL_INPUTS; n < TENSOR_COUNT && !status && !path; n++) {
        double squares = 0, errors = 0, error;
        float saved;
        for (size_t at = 0; at < SIZES[n] && !status; at++) {
            const float got = job->tensors[n][at];
            if (!fread(&saved, 4, 1, file)) status = complain(BAD_FILE, "self-test.bin is cut short.", "");
            else if (isfinite(saved)) {
                squares += pow(saved, 2);
                errors += pow(saved - got, 2);
            }
        }
        error = isnan(errors) ? INFINITY : sqrt(errors / fmax(squares, 1e-30));
        worst = fmax(worst, error);
    }
    fclose(file);
    if (status || path) return status;
    printf("%s: the error is %.1e (relative L2), and the limit %.1e.\n", worst <= limit ? "Passed" : "FAILED", worst, limit);
    return worst <= limit ? DONE : DIFFERS;
}
{% if reading %}
{% set boxes = reading.decoding %}

#define MAX_PIXELS 250e6
#define NOT_PPM " is not a whole binary PPM file of 8 bits."

/* Returns the next number of a PPM file's header, or 0. */
static int read_number(FILE *file) {
    char mark[2];
    int number = 0;
    while (fscanf(file, " %1[#]", mark) == 1 && fscanf(file, "%*[^\r\n]") != EOF) continue;
    return fscanf(file, "%9d", &number) == 1 && number > 0 ? number : 0;
}

/* Reads the `size` bytes of pixels that follow a PPM header, into room for one byte more. Returns
 * what is wrong with the file, or NULL.
 *
 * The format ends its header with one whitespace character, but Windows programs write CR LF. A
 * first pixel may have the value of LF too, so the file's length decides. */
static const char *read_pixels(FILE *file, unsigned char *rgb, size_t size) {
    const int separator = fgetc(file);
    const size_t count = fread(rgb, 1, size + 1, file);
    int next = EOF;
    if (!isspace(separator) || count < size) return NOT_PPM;
    if (count > size && separator == '\r' && rgb[0] == '\n') {
        memmove(rgb, rgb + 1, size);
        next = fgetc(file);
    } else if (count > size) {
        next = rgb[size];
    }
    while (next == '\r' || next == '\n') next = fgetc(file);
    if (next == EOF || (next == 'P' && fgetc(file) == '6')) return NULL; /* More images may follow. */
    return " has more bytes than its header states. Was it written or copied in text mode?";
}

/* Opens a JSON object with a class and its score. */
static void print_class(int index, const char *label, float score) {
    printf("{\"index\": %d, \"label\": ", index);
    if (label) print_text(stdout, label);
    else printf("\"%d\"", index);
    printf(", \"score\": %g", score);
}
{% if then %}

static void print_second_stage(const model_object *object) {
    if (!object->is_cropped) return;
    if (*object->error) {
        fputs(", \"then\": {\"error\": ", stdout);
        print_text(stdout, object->error);
        fputs("}", stdout);
        return;
    }
    fputs(", \"then\": {\"classes\": [", stdout);
    for (int n = 0; n < object->class_count; n++) {
        print_class(object->classes[n].index, object->classes[n].label, object->classes[n].score);
        fputs(n + 1 < object->class_count ? "}, " : "}", stdout);
    }
    fputs("]}", stdout);
}

static int start_pipeline(Job *job) {
    if (model_pipeline_create(&job->options, &job->pipeline))
        return complain(NO_DEVICE, model_pipeline_error(job->pipeline), "");
    return complain(DONE, "Device: ", model_describe(model_pipeline_detector(job->pipeline))->name);
}
{% endif %}

static int predict(Job *job, const char *path) {
    static {{ p }}_{{ "object" if then else "finding" }} found[{{ 4096 if boxes else "%s_TOP" % P }}];
    FILE *file = open_file(path, "rb");
    unsigned char *rgb = NULL;
    const char *problem = NOT_PPM;
    int width = 0, height = 0, count = (int)(sizeof found / sizeof *found), status;
    if (!file) return complain(BAD_FILE, "Cannot read ", path);
    if (fgetc(file) == 'P' && fgetc(file) == '6' && (width = read_number(file)) && (height = read_number(file))
        && read_number(file) == 255 && (double)width * height <= MAX_PIXELS) {
        const size_t size = 3 * (size_t)width * (size_t)height;
        rgb = (unsigned char *)malloc(size + 1);
        problem = rgb ? read_pixels(file, rgb, size) : " does not fit in memory.";
    }
    fclose(file);
{% if then %}
    status = problem ? complain(BAD_FILE, path, problem) : start_pipeline(job);
    if (!status && model_pipeline_predict(job->pipeline, rgb, width, height, 3 * (size_t)width,
                                          MODEL_THRESHOLD, MODEL_IOU, found, &count))
        status = complain(NO_DEVICE, model_pipeline_error(job->pipeline), "");
{% else %}
    status = problem ? complain(BAD_FILE, path, problem) : start(job);
    if (!status && model_predict(job->network, rgb, width, height, 3 * (size_t)width, MODEL_THRESHOLD,
                                 MODEL_IOU, found, &count))
        status = complain(NO_DEVICE, model_error(job->network), "");
{% endif %}
    free(rgb);
    if (status) return status;
    fputs("[", stdout);
    for (int number = 0; number < count; number++) {
        const model_finding *each = &found[number]{{ ".detection" if then }};
        fputs(number ? ",\n " : "\n ", stdout);
        print_class(each->index, each->label, each->score);
{% if boxes %}
        printf(", \"box\": [%.2f, %.2f, %.2f, %.2f]", each->box[0], each->box[1], each->box[2], each->box[3]);
{% endif %}
{% if reading.points %}
        fputs(", \"keypoints\": [", stdout);
        for (int n = 0; n < MODEL_POINTS; n++)
            printf("%s[%.2f, %.2f, 1]", n ? ", " : "", each->points[n][0], each->points[n][1]);
        fputs("]", stdout);
{% endif %}
{% if then %}
        print_second_stage(found + number);
{% endif %}
        fputs("}", stdout);
    }
    puts("\n]");
    return DONE;
}
{% endif %}

static int dispatch(Job *job, char **words, int count) {
    if (count == 1 && !strcmp(words[0], "--self-test")) return on_saved_input(job, NULL);
    if (count == 2 && !strcmp(words[0], "--report"))
        return check_output(job, words[1], REPORT, NULL, 0) ? BAD_FILE : on_saved_input(job, words[1]);
{% if reading %}
    if (count == 2 && !strcmp(words[0], "--picture")) return predict(job, words[1]);
{% endif %}
    if (count == 2 && words[0][0] != '-') return convert(job, words[0], words[1]);
    return complain(BAD_FILE, USAGE, "");
}

static int run_command(int count, char **words) {
    char *known_path = program_path(), *own = known_path ? known_path : words[0];
    char *separator = strrchr(own, '/');
    Job job;
    int rest = 0, status = DONE;
    memset(&job, 0, sizeof job);
    /* The network's files are beside the program. */
    if (separator) *separator = 0;
    job.options.folder = separator ? own : ".";
    for (int n = 1; n < count; n++) {
        const char **value = !strcmp(words[n], "--device") ? &job.options.device
            : !strcmp(words[n], "--library") ? &job.options.library
            : !strcmp(words[n], "--folder") ? &job.options.folder
            : !strcmp(words[n], "--cache") ? &job.options.cache : NULL;
        if (value && n + 1 < count) *value = words[++n];
        else if (!strcmp(words[n], "--overwrite")) job.overwrite = 1;
        else words[rest++] = words[n];
    }
    for (int n = 0; n < TENSOR_COUNT && !status; n++)
        if (!(job.tensors[n] = (float *)malloc(4 * SIZES[n])))
            status = complain(BAD_FILE, "There is too little memory.", "");
    if (!status) status = dispatch(&job, words, rest);
    model_destroy(job.network);
{% if then %}
    model_pipeline_destroy(job.pipeline);
{% endif %}
    for (int n = 0; n < TENSOR_COUNT; n++) free(job.tensors[n]);
    free(known_path);
    return status;
}

#ifdef _WIN32
/* Windows passes `main` its arguments in a code page that lacks most letters. This uses UTF-8. */
int main(void) {
    const UINT code_page = GetConsoleOutputCP();
    int count = 0, status;
    wchar_t **wide = CommandLineToArgvW(GetCommandLineW(), &count);
    char **words = (char **)calloc((size_t)count + 1, sizeof *words);
    if (!wide || !words) return complain(BAD_FILE, "There is too little memory.", "");
    for (int n = 0; n < count; n++)
        if (!(words[n] = narrow(wide[n]))) return complain(BAD_FILE, "There is too little memory.", "");
    SetConsoleOutputCP(CP_UTF8);
    status = run_command(count, words);
    fflush(stdout);
    SetConsoleOutputCP(code_page);
    return status;
}
#else
int main(int count, char **words) { return run_command(count, words); }
#endif
