{{ mark }}. These tables describe the network's buffers, programs and launches. */

#define PORTABLE {{ portable | int }}
#define FOR_POCL {{ is_pocl | int }}
#define FOR_CPU {{ (device.kind == "cpu") | int }}
#define PLATFORM_NAME {{ device.platform | text }}
#define DEVICE_NAME {{ device.name | text }}
#define LIBRARY {{ device.library | text }}
/* The path of Intel's runtime from pip, if the export ran on it. No loader lists that library. */
#define UNLISTED_LIBRARY {{ unlisted | text }}
#define WEIGHTS_BYTES {{ weights_bytes }}ull
#define WEIGHTS_CHECKSUM {{ weights_checksum }}ull
/* In fp16, the byte of the first output's buffer at which kernels flag an overflow, or -1. */
#define OVERFLOW_AT {{ -1 if plan.overflow_at is none else plan.overflow_at }}

static const char *const EXTENSIONS[] = { {% for name in extensions %}{{ name | text }}, {% endfor %}NULL };

/* `at` is the offset of a buffer's contents in weights.bin, or -1 if it starts as zeros. */
typedef struct { unsigned long long bytes; long long at; } Buffer;
static const Buffer BUFFERS[] = {
{% for bytes, at in buffers %}
    { {{ bytes }}, {{ at }} },
{% endfor %}
};

typedef struct { const char *file, *options; int is_binary; } Program;
#define PROGRAM_COUNT {{ programs | length }}
static const Program PROGRAMS[] = {
{% for file, options, is_binary in programs %}
    { {{ file | text }}, {{ options | text }}, {{ is_binary | int }} },
{% endfor %}
    { NULL, NULL, 0 }
};

/* An argument is a buffer or, if `buffer` is -1, a value of so many WORDS. A buffer with words is
 * read as an image, and they are its channel order, its channel type and its width. */
typedef struct { int buffer, first_word, words; } Argument;
static const Argument ARGUMENTS[] = {
{% for row in arguments | batch(6) %}
   {% for each in row %} { {{ each | join(", ") }} },{% endfor %}

{% endfor %}
    { 0, 0, 0 }
};
static const uint32_t WORDS[] = {
{% for row in words | batch(12) %}
    {{ row | join("u, ") }}u,
{% endfor %}
    0
};

/* One kernel over a range. With `any_group`, a smaller work-group gives the same result. */
typedef struct {
    const char *kernel;
    int program, first_argument, arguments;
    size_t offset, items, group;
    int any_group, step;
} Launch;

/* LAUNCHES holds each step's own launches, which a profile times. If the network has persistent
 * kernels, the fewer launches that do the same work with those follow. Last come the launches that
 * preprocess an image, and those that gather a detector's candidates. */
#define STEP_LAUNCHES {{ step_launches | length }}
#define PERSISTENT_LAUNCHES {{ persistent_launches | length }}
#define LAUNCH_COUNT {{ (step_launches + persistent_launches + frame_launches) | length }}
{% if frames %}
#define PREPROCESSING_LAUNCHES {{ frames.preprocessing | length }}
#define FRAME_BUFFER {{ frame_buffers[0] }}
#define CANDIDATES_BUFFER {{ frame_buffers[1] }}
{% endif %}
static const Launch LAUNCHES[] = {
{% for row in step_launches + persistent_launches + frame_launches %}
    { {{ row[0] | text }}, {{ row[1:] | join(", ") }} },
{% endfor %}
    { NULL, 0, 0, 0, 0, 0, 0, 0, 0 }
};

/* If this is not 0, the queue is flushed after every so many launches. */
#define FLUSH_INTERVAL {{ flush_interval }}

/* A batch may be uploaded in WAVES equal parts. The first EARLY launches then run on each part as
 * it arrives, over the ranges in PARTS. */
#define WAVES {{ waves | length }}
{% if waves %}
#define EARLY {{ waves[0] | length }}
static const struct { size_t offset, items; } PARTS[WAVES][EARLY] = {
{% for wave in waves %}
    { {% for call in wave %}{ {{ call.offset }}, {{ call.items }} }, {% endfor %}},
{% endfor %}
};
{% endif %}

static const char *const STEP_NAMES[] = {
{% for step in plan.steps %}
    {{ step.name | text }},
{% endfor %}
    NULL
};

/* A tensor within a buffer, of which `bytes` are transferred. Its offset and strides count elements.
 * A quantised value q stands for (q - zero) x scale. There is one scale and zero point, or one for
 * each index on axis 1. */
typedef enum { AS_FLOAT, AS_INT, AS_UCHAR, AS_CHAR } Storage;
typedef struct {
    int buffer;
    size_t bytes;
    Storage storage;
    int rank;
    long offset, shape[8], strides[8];
    int scales;
    const float *scale, *zero;
} Tensor;

{% for end in inputs + outputs if end.tensor.quantised %}
{% set number = (inputs + outputs).index(end) %}
static const float SCALE_{{ number }}[] = { {{ end.tensor.value_type.scale | map("real") | join(", ") }} };
static const float ZERO_{{ number }}[] = { {{ end.tensor.value_type.zero | join(", ") }} };
{% endfor %}

/* The inputs, and then the outputs. */
static const Tensor TENSORS[] = {
{% for end in inputs + outputs %}
{% set t, number = end.tensor, (inputs + outputs).index(end) %}
    { {{ end.buffer }}, {{ end.bytes }}, AS_{{ t.storage | upper }}, {{ t.shape | length or 1 }}, {{ t.offset }}, { {{ t.shape | join(", ") or 1 }} }, { {{ t.strides | join(", ") or 1 }} },
      {{ t.value_type.scale | length }}, {{ "SCALE_%d, ZERO_%d" % (number, number) if t.quantised else "NULL, NULL" }} },
{% endfor %}
};
