/* The few OpenCL 1.2 functions that a network needs. They are looked up at run time, so a build
 * needs no OpenCL headers, and a board needs no ICD loader. */

typedef void *Handle;

/* This is cl_image_desc. An image over a buffer leaves the middle members zero. */
typedef struct {
    uint32_t type;
    size_t width, other_sizes[5];
    uint32_t levels, samples;
    Handle buffer;
} ImageDescription;

typedef struct {
    int32_t (*GetPlatformInfo)(Handle, uint32_t, size_t, void *, size_t *);
    int32_t (*GetDeviceIDs)(Handle, uint64_t, uint32_t, Handle *, uint32_t *);
    int32_t (*GetDeviceInfo)(Handle, uint32_t, size_t, void *, size_t *);
    Handle (*CreateContext)(const intptr_t *, uint32_t, const Handle *, void *, void *, int32_t *);
    int32_t (*ReleaseContext)(Handle);
    Handle (*CreateCommandQueue)(Handle, Handle, uint64_t, int32_t *);
    int32_t (*ReleaseCommandQueue)(Handle);
    Handle (*CreateBuffer)(Handle, uint64_t, size_t, void *, int32_t *);
    Handle (*CreateImage)(Handle, uint64_t, const uint32_t *, const ImageDescription *, void *, int32_t *);
    int32_t (*ReleaseMemObject)(Handle);
    Handle (*CreateProgramWithSource)(Handle, uint32_t, const char **, const size_t *, int32_t *);
    Handle (*CreateProgramWithBinary)(Handle, uint32_t, const Handle *, const size_t *,
                                      const char **, int32_t *, int32_t *);
    int32_t (*ReleaseProgram)(Handle);
    int32_t (*BuildProgram)(Handle, uint32_t, const Handle *, const char *, void *, void *);
    int32_t (*GetProgramInfo)(Handle, uint32_t, size_t, void *, size_t *);
    int32_t (*GetProgramBuildInfo)(Handle, Handle, uint32_t, size_t, void *, size_t *);
    Handle (*CreateKernel)(Handle, const char *, int32_t *);
    int32_t (*ReleaseKernel)(Handle);
    int32_t (*SetKernelArg)(Handle, uint32_t, size_t, const void *);
    int32_t (*GetKernelWorkGroupInfo)(Handle, Handle, uint32_t, size_t, void *, size_t *);
    int32_t (*ReleaseEvent)(Handle);
    int32_t (*GetEventProfilingInfo)(Handle, uint32_t, size_t, void *, size_t *);
    int32_t (*Flush)(Handle);
    int32_t (*Finish)(Handle);
    int32_t (*EnqueueCopyBuffer)(Handle, Handle, Handle, size_t, size_t, size_t, uint32_t,
                                 const Handle *, Handle *);
    int32_t (*EnqueueReadBuffer)(Handle, Handle, uint32_t, size_t, size_t, void *, uint32_t,
                                 const Handle *, Handle *);
    int32_t (*EnqueueWriteBuffer)(Handle, Handle, uint32_t, size_t, size_t, const void *, uint32_t,
                                  const Handle *, Handle *);
    void *(*EnqueueMapBuffer)(Handle, Handle, uint32_t, uint64_t, size_t, size_t, uint32_t,
                              const Handle *, Handle *, int32_t *);
    int32_t (*EnqueueUnmapMemObject)(Handle, Handle, void *, uint32_t, const Handle *, Handle *);
    int32_t (*EnqueueNDRangeKernel)(Handle, Handle, uint32_t, const size_t *, const size_t *,
                                    const size_t *, uint32_t, const Handle *, Handle *);
} OpenCL;

/* Each function's offset in that struct, its name, and its index in an ICD's dispatch table. */
#define FUNCTION(name, index) { offsetof(OpenCL, name), "cl" #name, index }
static const struct { size_t member; const char *name; int index; } FUNCTIONS[] = {
    FUNCTION(GetPlatformInfo, 1), FUNCTION(GetDeviceIDs, 2), FUNCTION(GetDeviceInfo, 3),
    FUNCTION(CreateContext, 4), FUNCTION(ReleaseContext, 7), FUNCTION(CreateCommandQueue, 9),
    FUNCTION(ReleaseCommandQueue, 11), FUNCTION(CreateBuffer, 14), FUNCTION(ReleaseMemObject, 18),
    FUNCTION(CreateProgramWithSource, 26), FUNCTION(CreateProgramWithBinary, 27),
    FUNCTION(ReleaseProgram, 29), FUNCTION(BuildProgram, 30), FUNCTION(GetProgramInfo, 32),
    FUNCTION(GetProgramBuildInfo, 33), FUNCTION(CreateKernel, 34), FUNCTION(ReleaseKernel, 37),
    FUNCTION(SetKernelArg, 38), FUNCTION(GetKernelWorkGroupInfo, 40), FUNCTION(ReleaseEvent, 44),
    FUNCTION(GetEventProfilingInfo, 45), FUNCTION(Finish, 47), FUNCTION(EnqueueReadBuffer, 48),
    FUNCTION(EnqueueWriteBuffer, 49), FUNCTION(EnqueueMapBuffer, 56),
    FUNCTION(EnqueueUnmapMemObject, 58), FUNCTION(EnqueueNDRangeKernel, 59),
    FUNCTION(Flush, 46), FUNCTION(EnqueueCopyBuffer, 50), FUNCTION(CreateImage, 95),
};

enum {
    TYPE_CPU = 2, TYPE_GPU = 4, QUEUE_PROFILING = 2, MAP_READ_WRITE = 3,
    MEM_READ_ONLY = 4, IMAGE_OVER_BUFFER = 0x10F6,
    MEM_READ_WRITE = 1, MEM_USE_HOST = 8, MEM_ALLOC_HOST = 16, MEM_COPY_HOST = 32,
    ASK_PLATFORM_NAME = 0x0902, ASK_TYPE = 0x1000, ASK_UNITS = 0x1002, ASK_MAX_BUFFER = 0x1010,
    ASK_MEMORY = 0x101F, ASK_LOCAL_MEMORY = 0x1023, ASK_NAME = 0x102B, ASK_VENDOR = 0x102C,
    ASK_DRIVER = 0x102D, ASK_VERSION = 0x102F, ASK_EXTENSIONS = 0x1030, CONTEXT_PLATFORM = 0x1084,
    ASK_BINARY_SIZES = 0x1165, ASK_BINARIES = 0x1166, ASK_BUILD_LOG = 0x1183,
    ASK_KERNEL_GROUP = 0x11B0, ASK_KERNEL_LOCAL = 0x11B2, ASK_START = 0x1282, ASK_END = 0x1283
};

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

typedef struct {
    OpenCL cl;
    Handle platform, device;
    model_facts facts;
    int rank; /* How well the device matches what is wanted. 0 means not at all. */
} Choice;

/* Sets the variables that PoCL reads when it starts, unless the user has set them. */
static void configure_pocl(void) {
#ifdef __linux__
    cpu_set_t allowed;
    char count[16];
    int leading = 0;
    setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", 0);
    if (getenv("POCL_MAX_PTHREAD_COUNT") || getenv("POCL_CPU_MAX_CU_COUNT")) return;
    if (sched_getaffinity(0, sizeof allowed, &allowed)) return;
    while (leading < CPU_SETSIZE && CPU_ISSET(leading, &allowed)) leading++;
    if (leading == CPU_COUNT(&allowed)) setenv("POCL_AFFINITY", "1", 0);
    snprintf(count, sizeof count, "%d", CPU_COUNT(&allowed));
    setenv("POCL_MAX_PTHREAD_COUNT", count, 0);
    setenv("POCL_CPU_MAX_CU_COUNT", count, 0);
#endif
}

/* Says whether a text holds another, in either case. */
static int has_text(const char *text, const char *part) {
    for (;; text++) {
        size_t at = 0;
        while (part[at] && tolower((unsigned char)text[at]) == tolower((unsigned char)part[at])) at++;
        if (!part[at]) return 1;
        if (!*text) return 0;
    }
}

static int rank_of(const model_facts *facts, const char *wanted) {
    if (wanted) {
        int named = has_text(facts->name, wanted) || has_text(facts->platform, wanted);
        if (!named && strcmp(wanted, facts->is_gpu ? "gpu" : "cpu")) return 0;
        return 1 + facts->is_gpu;
    }
    if (PORTABLE) return 1 + facts->is_gpu;
    return strstr(facts->name, DEVICE_NAME) && strstr(facts->platform, PLATFORM_NAME);
}

static void consider(Choice *best, Choice *each, const char *wanted, char *seen, size_t room) {
    const OpenCL *cl = &each->cl;
    model_facts *facts = &each->facts;
    uint64_t type = 0;
    uint32_t units = 0;
    memset(facts, 0, sizeof *facts);
    cl->GetPlatformInfo(each->platform, ASK_PLATFORM_NAME, 255, facts->platform, NULL);
    cl->GetDeviceInfo(each->device, ASK_NAME, 255, facts->name, NULL);
    cl->GetDeviceInfo(each->device, ASK_VENDOR, 255, facts->vendor, NULL);
    cl->GetDeviceInfo(each->device, ASK_VERSION, 255, facts->version, NULL);
    cl->GetDeviceInfo(each->device, ASK_DRIVER, 255, facts->driver, NULL);
    cl->GetDeviceInfo(each->device, ASK_TYPE, sizeof type, &type, NULL);
    cl->GetDeviceInfo(each->device, ASK_UNITS, sizeof units, &units, NULL);
    facts->is_gpu = !(type & TYPE_CPU);
    facts->compute_units = (int)units;
    each->rank = rank_of(facts, wanted);
    if (each->rank > best->rank) *best = *each;
    if (!strstr(seen, facts->name) && strlen(seen) + strlen(facts->name) + 3 < room)
        strcat(strcat(seen, *seen ? "; " : ""), facts->name);
}

/* A library may be a loader, a vendor's own, or a driver that only a loader would open.
 * It is never closed, as many drivers do not survive that. `seen` lists the devices. */
static void search(Choice *best, const char *library, const char *wanted, char *seen, size_t room) {
    void *opened = open_library(library), *found = NULL, *listing = NULL;
    void *(*find)(const char *);
    int32_t (*list)(uint32_t, Handle *, uint32_t *);
    Handle platforms[16], devices[16];
    uint32_t platform_count = 0, device_count;
    int is_driver;
    if (!opened) return;
    if (!find_function(opened, "clFinish") && (found = find_function(opened, "clGetExtensionFunctionAddress"))) {
        memcpy(&find, &found, sizeof find);
        listing = find("clIcdGetPlatformIDsKHR");
    }
    is_driver = listing != NULL;
    if (!is_driver && !(listing = find_function(opened, "clGetPlatformIDs"))) return;
    memcpy(&list, &listing, sizeof list);
    if (list(COUNT(platforms), platforms, &platform_count)) return;
    for (int p = 0; p < (int)platform_count && p < COUNT(platforms); p++) {
        Choice each;
        each.platform = platforms[p];
        for (int f = 0; f < COUNT(FUNCTIONS); f++) {
            found = is_driver ? (*(void ***)platforms[p])[FUNCTIONS[f].index]
                              : find_function(opened, FUNCTIONS[f].name);
            if (!found) return;
            memcpy((char *)&each.cl + FUNCTIONS[f].member, &found, sizeof found);
        }
        if (each.cl.GetDeviceIDs(platforms[p], 0xFFFFFFFF, COUNT(devices), devices, &device_count))
            continue;
        for (int d = 0; d < (int)device_count && d < COUNT(devices); d++) {
            each.device = devices[d];
            consider(best, &each, wanted, seen, room);
        }
    }
}

/* Chooses a device. It searches the OpenCL library that the program has loaded, then the driver
 * that the export ran on, and then the usual library names. */
static void choose(Choice *best, const model_options *options, char *seen, size_t room) {
    static const char *const usual[] = {
#ifdef _WIN32
        "OpenCL.dll",
#else
        "libOpenCL.so.1", "libOpenCL.so", "libmali.so", "libGLES_mali.so",
        "/vendor/lib64/libOpenCL.so", "/vendor/lib64/egl/libGLES_mali.so",
        "/System/Library/Frameworks/OpenCL.framework/OpenCL",
#endif
    };
    if (FOR_POCL || PORTABLE) configure_pocl();
    search(best, options->library, options->device, seen, room);
    if (options->library) return;
    if (!best->rank && *LIBRARY && !options->device && !getenv("OCL_ICD_VENDORS"))
        search(best, LIBRARY, NULL, seen, room);
    for (int n = 0; n < COUNT(usual) && !best->rank; n++)
        search(best, usual[n], options->device, seen, room);
    if (!best->rank && *UNLISTED_LIBRARY) search(best, UNLISTED_LIBRARY, options->device, seen, room);
}
