/* Builds the programs, and caches their binaries. A cache file starts with a checksum, since a
 * driver may crash on a damaged binary. */

/* Returns a file's contents followed by a zero byte, or NULL if it cannot be read. */
static char *read_file(const char *path, size_t *size) {
    FILE *file = open_file(path, "rb");
    const FileStatus status = status_of(path);
    char *data = NULL;
    if (file && status.is_regular) {
        *size = (size_t)status.size;
        data = (char *)calloc(*size + 1, 1);
        if (data && fread(data, 1, *size, file) != *size) {
            free(data);
            data = NULL;
        }
    }
    if (file) fclose(file);
    return data;
}

/* The hash is 64-bit FNV-1a. */
#define HASH_START 14695981039346656037ull
static uint64_t hash(uint64_t sum, const char *data, size_t size) {
    while (size--) sum = (sum ^ (unsigned char)*data++) * 1099511628211ull;
    return sum;
}

/* Builds a program. On failure it returns NULL, and `log` holds the build log. */
static Handle build(model_network *n, const char *code, size_t size, int is_binary,
                    const char *options, char *log, size_t room) {
    const OpenCL *cl = &n->on.cl;
    int32_t status;
    size_t length = 0;
    char *whole;
    Handle program = is_binary
        ? cl->CreateProgramWithBinary(n->context, 1, &n->on.device, &size, &code, NULL, &status)
        : cl->CreateProgramWithSource(n->context, 1, &code, &size, &status);
    if (!status) status = cl->BuildProgram(program, 1, &n->on.device, options, NULL, NULL);
    if (!status) return program;
    snprintf(log, room, "OpenCL error %d.", (int)status);
    if (!program) return NULL;
    cl->GetProgramBuildInfo(program, n->on.device, ASK_BUILD_LOG, 0, NULL, &length);
    if (length > 1 && (whole = (char *)calloc(length + 1, 1))) {
        cl->GetProgramBuildInfo(program, n->on.device, ASK_BUILD_LOG, length, whole, NULL);
        snprintf(log, room, "%s", whole);
        free(whole);
    }
    cl->ReleaseProgram(program);
    return NULL;
}

static Handle load_cached(model_network *n, const char *path, const char *options) {
    size_t size = 0;
    uint64_t sum;
    Handle program = NULL;
    char log[64], *stored = read_file(path, &size);
    if (stored && size > sizeof sum) {
        sum = hash(HASH_START, stored + sizeof sum, size - sizeof sum);
        if (!memcmp(&sum, stored, sizeof sum))
            program = build(n, stored + sizeof sum, size - sizeof sum, 1, options, log, sizeof log);
    }
    free(stored);
    return program;
}

/* Writes a program's binary to the cache. A failure is ignored. */
static void store_cached(model_network *n, const char *path, Handle program) {
    size_t size = 0;
    char *binary;
    FILE *file;
    n->on.cl.GetProgramInfo(program, ASK_BINARY_SIZES, sizeof size, &size, NULL);
    if (!size || !(binary = (char *)malloc(size))) return;
    make_folder(n->cache);
    if (!n->on.cl.GetProgramInfo(program, ASK_BINARIES, sizeof binary, &binary, NULL)
        && (file = open_file(path, "wb"))) {
        const uint64_t sum = hash(HASH_START, binary, size);
        const int whole = fwrite(&sum, sizeof sum, 1, file) && fwrite(binary, size, 1, file);
        if (fclose(file) || !whole) remove_file(path);
    }
    free(binary);
}

static int need_program(model_network *n, int number) {
    const Program *wanted = PROGRAMS + number;
    model_facts *facts = &n->on.facts;
    char options[1100];
    const char *key_parts[] = { options, facts->platform, facts->name, facts->driver };
    char path[PATH_BYTES + 64], log[1024], *code;
    size_t size;
    uint64_t key;
    if (n->programs[number]) return 0;
    snprintf(options, sizeof options, "%s%s", wanted->options,
             n->for_any_group[number] ? " -DANY_GROUP" : "");
    snprintf(path, sizeof path, "%s/%s", n->folder, wanted->file);
    if (!(code = read_file(path, &size))) return fail(n, "Cannot read %s.", path);
    key = hash(HASH_START, code, size);
    for (int m = 0; m < COUNT(key_parts); m++) key = hash(key, key_parts[m], strlen(key_parts[m]) + 1);
    snprintf(path, sizeof path, "%s/%016llx.bin", n->cache, (unsigned long long)key);
    if ((n->programs[number] = load_cached(n, path, options))) {
        facts->programs_cached++;
    } else {
        n->programs[number] =
            build(n, code, size, wanted->is_binary, options, log, sizeof log);
        if (n->programs[number]) store_cached(n, path, n->programs[number]);
        facts->programs_built++;
    }
    free(code);
    if (n->programs[number]) return 0;
    return fail(n, "%s did not build on %s: %s", wanted->file, facts->name, log);
}
