/* Runs the plan in plan.h on an OpenCL device. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "{{ p }}.h"

#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <stdint.h>

#include "operating-system.h"
#include "plan.h"

#include "opencl.h"
#include "tensors.h"

#define TENSOR_COUNT (MODEL_INPUTS + MODEL_OUTPUTS)

struct model_network {
    Choice on;
    Handle context, queue, profiling_queue;
    Handle programs[PROGRAM_COUNT + 1], kernels[LAUNCH_COUNT + 1], buffers[COUNT(BUFFERS)];
    size_t groups[LAUNCH_COUNT + 1], frame_bytes;
    char *weights, *memory[COUNT(BUFFERS)]; /* On a CPU, the buffers use this host memory. */
    char *staged[TENSOR_COUNT];                     /* The host memory of each input and output. */
    Handle pinned[TENSOR_COUNT];
    Handle upload_queue, wave_buffers[WAVES + 1]; /* Two queues may not use one buffer at once. */
    Handle images[COUNT(ARGUMENTS)];
    int for_any_group[PROGRAM_COUNT + 1]; /* Whether a program is built with ANY_GROUP. */
    int ready;
    char folder[PATH_BYTES], cache[PATH_BYTES + 8], error[2 * PATH_BYTES];
};

static int fail(model_network *n, const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(n->error, sizeof n->error, format, values);
    va_end(values);
    return -1;
}

static int check(model_network *n, int32_t status, const char *doing) {
    const int may_be_memory = status <= -4 && status >= -6;
    if (!status) return 0;
    return fail(n, "OpenCL error %d at %s%s.", (int)status, doing,
                may_be_memory ? ": too little memory, or a kernel has faulted" : "");
}

#include "programs.h"

static uint64_t limit(model_network *n, uint32_t parameter) {
    uint64_t value = 0;
    n->on.cl.GetDeviceInfo(n->on.device, parameter, sizeof value, &value, NULL);
    return value;
}

static int check_device(model_network *n) {
    const char *name = n->on.facts.name, *version = n->on.facts.version;
    unsigned long long total = 0;
    char extensions[16384] = "";
    if (!strncmp(version, "OpenCL 1.0", 10) || !strncmp(version, "OpenCL 1.1", 10))
        return fail(n, "%s offers %s, and 1.2 is needed.", name, version);
    if (FOR_CPU && n->on.facts.is_gpu)
        return fail(n, "These kernels are for a CPU, and %s is none. Export it for that.", name);
    n->on.cl.GetDeviceInfo(n->on.device, ASK_EXTENSIONS, sizeof extensions - 1, extensions, NULL);
    for (const char *const *each = EXTENSIONS; *each; each++)
        if (!strstr(extensions, *each))
            return fail(n, "%s lacks %s. Export it for this device, or as portable.", name, *each);
    for (int b = 0; b < COUNT(BUFFERS); total += BUFFERS[b++].bytes)
        if (BUFFERS[b].bytes > limit(n, ASK_MAX_BUFFER))
            return fail(n, "A buffer of %llu bytes is larger than %s allows.", BUFFERS[b].bytes, name);
    if (total > limit(n, ASK_MEMORY))
        return fail(n, "It needs %llu bytes of memory, which is more than %s has.", total, name);
    return 0;
}

static int open_device(model_network *n, const model_options *options) {
    char seen[1024] = "";
    int32_t status;
    intptr_t properties[] = { CONTEXT_PLATFORM, 0, 0 };
    choose(&n->on, options, seen, sizeof seen);
    if (!n->on.rank && !*seen)
        return fail(n, "No OpenCL device was found. Install a driver, or name its library.");
    if (!n->on.rank)
        return fail(n, "There is no device '%s'. The devices are: %s. Name one, or export it again.",
                    options->device ? options->device : DEVICE_NAME, seen);
    if (check_device(n)) return -1;
    properties[1] = (intptr_t)n->on.platform;
    n->context = n->on.cl.CreateContext(properties, 1, &n->on.device, NULL, NULL, &status);
    if (!status) n->queue = n->on.cl.CreateCommandQueue(n->context, n->on.device, 0, &status);
    return check(n, status, "opening the device");
}

/* Returns a checksum of the weights, whose size is a multiple of 8 bytes. Each 64-bit word is mixed
 * with its index, so the checksum changes when data moves, and it runs at the speed of memory. */
static uint64_t weights_checksum(const char *weights) {
    uint64_t sum = 0, key = 0, word;
    for (const char *at = weights; at != weights + WEIGHTS_BYTES; at += sizeof word) {
        memcpy(&word, at, sizeof word);
        key += {{ checksum_step }}ull;
        word = (word ^ key) * {{ checksum_step }}ull;
        sum += word ^ word >> 32;
    }
    return sum;
}

static int read_weights(model_network *n) {
    char path[PATH_BYTES + 64];
    FileStatus status;
    FILE *file;
    int result = 0;
    snprintf(path, sizeof path, "%s/weights.bin", n->folder);
    status = status_of(path);
    if (!status.exists || !(file = open_file(path, "rb"))) return fail(n, "Cannot read %s.", path);
    if (status.size != WEIGHTS_BYTES)
        result = fail(n, "%s has %llu bytes, and this network's weights have %llu.", path,
                      status.size, WEIGHTS_BYTES);
    else if (!(n->weights = allocate_pages(WEIGHTS_BYTES)))
        result = fail(n, "There is too little memory for the weights.");
    else if (fread(n->weights, 1, WEIGHTS_BYTES, file) != WEIGHTS_BYTES)
        result = fail(n, "Cannot read all of %s.", path);
    else if (weights_checksum(n->weights) != WEIGHTS_CHECKSUM)
        result = fail(n, "%s is damaged, or belongs to another export: its checksum is wrong.", path);
    fclose(file);
    return result;
}

static int make_buffers(model_network *n) {
    const OpenCL *cl = &n->on.cl;
    const int copies = n->on.facts.is_gpu;
    int32_t status = 0;
    for (int b = 0; b < COUNT(BUFFERS) && !status; b++) {
        const size_t bytes = (size_t)BUFFERS[b].bytes;
        if (BUFFERS[b].at < 0) {
            if (!(n->memory[b] = allocate_pages(bytes))) return fail(n, "There is too little memory.");
            memset(n->memory[b], 0, bytes);
        }
        n->buffers[b] = cl->CreateBuffer(
            n->context, MEM_READ_WRITE | (copies ? MEM_COPY_HOST : MEM_USE_HOST), bytes,
            n->memory[b] ? n->memory[b] : n->weights + BUFFERS[b].at, &status);
        if (copies) {
            free_pages(n->memory[b]);
            n->memory[b] = NULL;
        }
    }
    for (int e = 0; e < TENSOR_COUNT && !status; e++) {
        if ((n->staged[e] = n->memory[TENSORS[e].buffer])) continue;
        n->pinned[e] = cl->CreateBuffer(n->context, MEM_READ_WRITE | MEM_ALLOC_HOST,
                                        TENSORS[e].bytes, NULL, &status);
        if (!status)
            n->staged[e] = (char *)cl->EnqueueMapBuffer(n->queue, n->pinned[e], 1, MAP_READ_WRITE, 0,
                                                        TENSORS[e].bytes, 0, NULL, NULL, &status);
        if (!status) memset(n->staged[e], 0, TENSORS[e].bytes);
    }
#if WAVES
    if (!status) n->upload_queue = cl->CreateCommandQueue(n->context, n->on.device, 0, &status);
    for (int w = 0; w < WAVES && !status; w++)
        n->wave_buffers[w] = cl->CreateBuffer(n->context, MEM_READ_WRITE, TENSORS[0].bytes / WAVES, NULL, &status);
#endif
    if (copies) {
        free_pages(n->weights);
        n->weights = NULL;
    }
    return check(n, status, "making the buffers");
}

static const char *name_of(const Launch *launch) {
    return launch->step < 0 ? launch->kernel : STEP_NAMES[launch->step];
}

/* Creates a launch's kernel and sets its arguments, which never change afterwards. */
static int bind(model_network *n, int number) {
    const OpenCL *cl = &n->on.cl;
    const Launch *launch = LAUNCHES + number;
    size_t most = 0, group = launch->group;
    uint64_t local = 0;
    int32_t status;
    Handle kernel;
    if (need_program(n, launch->program)) return -1;
    if (n->kernels[number]) cl->ReleaseKernel(n->kernels[number]);
    kernel = cl->CreateKernel(n->programs[launch->program], launch->kernel, &status);
    n->kernels[number] = kernel;
    for (int a = 0; a < launch->arguments && !status; a++) {
        const Argument *each = ARGUMENTS + launch->first_argument + a;
        const Handle *memory = each->buffer < 0 ? NULL : n->buffers + each->buffer;
        if (memory && each->words) {
            Handle *image = n->images + launch->first_argument + a;
            ImageDescription description = { IMAGE_OVER_BUFFER, 0, { 0 }, 0, 0, NULL };
            description.width = WORDS[each->first_word + 2];
            description.buffer = *memory;
            if (!*image)
                *image = cl->CreateImage(n->context, MEM_READ_ONLY, WORDS + each->first_word,
                                         &description, NULL, &status);
            if (status)
                return fail(n, "%s reads an image that %s cannot make (OpenCL error %d). Export it as portable.",
                            name_of(launch), n->on.facts.name, (int)status);
            memory = image;
        }
        status = memory
            ? cl->SetKernelArg(kernel, (uint32_t)a, sizeof(Handle), memory)
            : cl->SetKernelArg(kernel, (uint32_t)a, 4 * (size_t)each->words, WORDS + each->first_word);
    }
    if (check(n, status, name_of(launch))) return -1;
    cl->GetKernelWorkGroupInfo(kernel, n->on.device, ASK_KERNEL_GROUP, sizeof most, &most, NULL);
    cl->GetKernelWorkGroupInfo(kernel, n->on.device, ASK_KERNEL_LOCAL, sizeof local, &local, NULL);
    if (launch->any_group && group > most && !n->for_any_group[launch->program]) {
        /* The source may state the planned size, so build it again without that. */
        cl->ReleaseProgram(n->programs[launch->program]);
        n->programs[launch->program] = NULL;
        n->for_any_group[launch->program] = 1;
        return bind(n, number);
    }
    while (launch->any_group && group > most && group % 2 == 0) group /= 2;
    if (group > most)
        return fail(n, "%s needs work-groups of %zu, and %s allows %zu.", name_of(launch), group,
                    n->on.facts.name, most);
    if (local > limit(n, ASK_LOCAL_MEMORY))
        return fail(n, "%s needs more local memory than %s has.", name_of(launch), n->on.facts.name);
    n->groups[number] = group;
    return 0;
}

/* The range of LAUNCHES that a run makes: those with persistent kernels, if there are any. */
#define FIRST (PERSISTENT_LAUNCHES ? STEP_LAUNCHES : 0)
#define END (STEP_LAUNCHES + PERSISTENT_LAUNCHES)

int model_create(const model_options *options, model_network **network) {
    static const model_options usual = { NULL, NULL, NULL, NULL };
    model_network *n = *network = (model_network *)calloc(1, sizeof *n);
    const char *folder;
    double began = now_ms();
    if (!n) return -1;
    options = options ? options : &usual;
    folder = options->folder ? options->folder : ".";
    if (strlen(folder) >= PATH_BYTES || (options->cache && strlen(options->cache) >= PATH_BYTES))
        return fail(n, "A folder's name is too long.");
    strcpy(n->folder, folder);
    strcat(strcpy(n->cache, options->cache ? options->cache : folder), options->cache ? "" : "/cache");
    if (read_weights(n) || open_device(n, options) || make_buffers(n)) return -1;
    n->on.facts.upload_ms = now_ms() - began;
    for (int number = FIRST; number < LAUNCH_COUNT; number++)
        if (bind(n, number)) return -1;
    n->on.facts.build_ms = now_ms() - began - n->on.facts.upload_ms;
    n->ready = 1;
    return 0;
}

#if WAVES
/* Queues the one upload in parts, and the early launches on each as it arrives. */
static int32_t send_waves(model_network *n) {
    const OpenCL *cl = &n->on.cl;
    const size_t part = TENSORS[0].bytes / WAVES;
    Handle arrivals[WAVES] = { NULL };
    int32_t status = 0;
    for (size_t w = 0; w < WAVES && !status; w++) {
        status = cl->EnqueueWriteBuffer(n->upload_queue, n->wave_buffers[w], 0, 0, part,
                                        n->staged[0] + w * part, 0, NULL, arrivals + w);
        cl->Flush(n->upload_queue);
    }
    for (size_t w = 0; w < WAVES && !status; w++) {
        status = cl->EnqueueCopyBuffer(n->queue, n->wave_buffers[w], n->buffers[TENSORS[0].buffer], 0,
                                       w * part, part, 1, arrivals + w, NULL);
        for (int k = 0; k < EARLY && !status; k++)
            status = cl->EnqueueNDRangeKernel(n->queue, n->kernels[FIRST + k], 1, &PARTS[w][k].offset,
                                              &PARTS[w][k].items, n->groups + FIRST + k, 0, NULL, NULL);
        cl->Flush(n->queue);
    }
    if (status) cl->Finish(n->upload_queue);
    for (int w = 0; w < WAVES; w++) if (arrivals[w]) cl->ReleaseEvent(arrivals[w]);
    return status;
}
#endif

/* Queues a range of launches. `doing` is set to the name of each in turn. */
static int32_t queue_launches(model_network *n, Handle queue, int first, int end, Handle *events,
                              const char **doing) {
    int32_t status = 0;
    for (int k = first; k < end && !status; k++) {
        *doing = name_of(LAUNCHES + k);
        status = n->on.cl.EnqueueNDRangeKernel(
            queue, n->kernels[k], 1, LAUNCHES[k].offset ? &LAUNCHES[k].offset : NULL,
            &LAUNCHES[k].items, n->groups[k] ? n->groups + k : NULL, 0, NULL, events ? events++ : NULL);
#if FLUSH_INTERVAL
        if ((k - first + 1) % FLUSH_INTERVAL == 0) n->on.cl.Flush(queue);
#endif
    }
    return status;
}

/* Queues the downloads, unless `status` is a failure, and waits for all that is queued. */
static int finish_run(model_network *n, Handle queue, int32_t status, const char *doing, Handle *events) {
    for (int e = MODEL_INPUTS; e < TENSOR_COUNT && !status; e++) {
        doing = "the end of the run";
        status = n->on.cl.EnqueueReadBuffer(queue, n->buffers[TENSORS[e].buffer], e == TENSOR_COUNT - 1, 0,
                                            TENSORS[e].bytes, n->staged[e], 0, NULL, events ? events++ : NULL);
    }
    const int32_t finished = n->on.cl.Finish(queue);
    return check(n, status ? status : finished, doing);
}

/* Queues the uploads, some launches and the downloads, and waits for them. */
static int run_launches(model_network *n, Handle queue, int first, int end, Handle *events) {
    const OpenCL *cl = &n->on.cl;
    const char *doing = "the upload";
    int32_t status = 0;
    int sent = 0;
#if WAVES
    if (!events) {
        status = send_waves(n);
        sent = 1;
        first += EARLY;
    }
#endif
    for (int e = sent; e < MODEL_INPUTS && !status; e++)
        status = cl->EnqueueWriteBuffer(queue, n->buffers[TENSORS[e].buffer], 0, 0, TENSORS[e].bytes,
                                        n->staged[e], 0, NULL, events ? events++ : NULL);
    if (!status) status = queue_launches(n, queue, first, end, events, &doing);
    return finish_run(n, queue, status, doing, events ? events + (end - first) : NULL);
}

/* Copies the downloaded outputs to the caller, unless a half has overflowed. */
static int take_outputs(model_network *n, float *const *outputs) {
#if OVERFLOW_AT >= 0
    {
        static const char cleared[4] = { 0 };
        if (memcmp(n->staged[MODEL_INPUTS] + OVERFLOW_AT, cleared, 4)) {
            n->on.cl.EnqueueWriteBuffer(n->queue, n->buffers[TENSORS[MODEL_INPUTS].buffer], 1,
                                        OVERFLOW_AT, 4, cleared, 0, NULL, NULL);
            n->on.cl.Finish(n->queue);
            return fail(n, "A value exceeded 65504, the limit of fp16. Check the input, or export fp32.");
        }
    }
#endif
    for (int e = MODEL_INPUTS; e < TENSOR_COUNT; e++)
        copy_tensor(TENSORS + e, n->staged[e], outputs[e - MODEL_INPUTS], 0);
    return 0;
}

int model_run(model_network *n, const float *const *inputs, float *const *outputs) {
    if (!n || !n->ready) return -1;
    for (int e = 0; e < MODEL_INPUTS; e++) copy_tensor(TENSORS + e, n->staged[e], (float *)inputs[e], 1);
    return run_launches(n, n->queue, FIRST, END, NULL) || take_outputs(n, outputs) ? -1 : 0;
}
{% if frames %}

#include "run-frame.h"
{% endif %}

float *model_input(model_network *n, int number) {
    const int pinned = n && n->ready && number >= 0 && number < MODEL_INPUTS && n->pinned[number];
    return pinned && is_plain(TENSORS + number) ? (float *)(void *)n->staged[number] : NULL;
}

int model_trace(model_network *n, model_event *events) {
    Handle *handles;
    uint64_t origin = 0;
    int32_t status = 0;
    int result;
    if (!n || !n->ready) return -1;
    if (!n->profiling_queue) {
        for (int number = 0; number < FIRST; number++)
            if (bind(n, number)) return -1;
        n->profiling_queue = n->on.cl.CreateCommandQueue(n->context, n->on.device, QUEUE_PROFILING, &status);
    }
    if (check(n, status, "starting to profile")) return -1;
    if (!(handles = (Handle *)calloc(MODEL_EVENTS, sizeof *handles)))
        return fail(n, "There is too little memory.");
    result = run_launches(n, n->profiling_queue, 0, STEP_LAUNCHES, handles);
    for (int e = 0; e < MODEL_EVENTS && handles[e]; e++) {
        const int k = e - MODEL_INPUTS, is_kernel = k >= 0 && k < STEP_LAUNCHES;
        uint64_t start = 0, end = 0;
        n->on.cl.GetEventProfilingInfo(handles[e], ASK_START, sizeof start, &start, NULL);
        n->on.cl.GetEventProfilingInfo(handles[e], ASK_END, sizeof end, &end, NULL);
        n->on.cl.ReleaseEvent(handles[e]);
        origin = origin ? origin : start;
        events[e].name = is_kernel ? LAUNCHES[k].kernel : k < 0 ? "upload" : "download";
        events[e].step = is_kernel ? LAUNCHES[k].step : k < 0 ? -1 : -2;
        events[e].start_ms = start > origin ? 1e-6 * (double)(start - origin) : 0;
        events[e].ms = start && end > start ? 1e-6 * (double)(end - start) : 0;
    }
    free(handles);
    return result;
}

void model_destroy(model_network *n) {
    const OpenCL *cl;
    if (!n) return;
    cl = &n->on.cl;
    for (int e = 0; e < TENSOR_COUNT; e++)
        if (n->pinned[e] && n->staged[e])
            cl->EnqueueUnmapMemObject(n->queue, n->pinned[e], n->staged[e], 0, NULL, NULL);
    if (n->queue) cl->Finish(n->queue);
    for (int e = 0; e < TENSOR_COUNT; e++) if (n->pinned[e]) cl->ReleaseMemObject(n->pinned[e]);
    for (int k = 0; k < COUNT(n->kernels); k++) if (n->kernels[k]) cl->ReleaseKernel(n->kernels[k]);
    for (int p = 0; p < COUNT(n->programs); p++) if (n->programs[p]) cl->ReleaseProgram(n->programs[p]);
    for (int a = 0; a < COUNT(ARGUMENTS); a++) if (n->images[a]) cl->ReleaseMemObject(n->images[a]);
    for (int b = 0; b < COUNT(BUFFERS); b++) if (n->buffers[b]) cl->ReleaseMemObject(n->buffers[b]);
    for (int w = 0; n->wave_buffers[w]; w++) cl->ReleaseMemObject(n->wave_buffers[w]);
    if (n->upload_queue) cl->ReleaseCommandQueue(n->upload_queue);
    if (n->profiling_queue) cl->ReleaseCommandQueue(n->profiling_queue);
    if (n->queue) cl->ReleaseCommandQueue(n->queue);
    if (n->context) cl->ReleaseContext(n->context);
    for (int b = 0; b < COUNT(BUFFERS); b++) free_pages(n->memory[b]);
    free_pages(n->weights);
    free(n);
}

const char *model_error(const model_network *n) {
    return n ? n->error : "There is too little memory.";
}

const model_facts *model_describe(const model_network *n) { return &n->on.facts; }
{% if reading %}

int model_refuse(model_network *n, const char *cause) { return n ? fail(n, "%s", cause) : -1; }
{% endif %}
