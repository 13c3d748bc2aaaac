/* How `run` writes a file. Like Layerscope, it replaces only a file that it wrote and that nobody
 * has changed since, and it writes a file whole or not at all.
 *
 * A report ends in its own checksum. Raw outputs have no place for one, so theirs is recorded in an
 * extended attribute and in the cache folder. */

#define PATH_BYTES 8192
#define CHECKSUM_DIGITS 16
#define CHECKSUM_START 14695981039346656037ull
#define REPORT_ENDING ",\"checksum\": \"%016llx\"}"
#define REPORT_ENDING_BYTES (sizeof ",\"checksum\": \"\"}" - 1 + CHECKSUM_DIGITS)
#define ATTRIBUTE "user.layerscope.run"
#define LARGEST_REPORT (100 << 20)

typedef enum { REPORT, RAW_OUTPUTS } FileKind;

/* Returns the FNV-1a hash of some bytes. */
static unsigned long long checksum(const char *data, size_t size) {
    unsigned long long sum = CHECKSUM_START;
    while (size--) sum = (sum ^ (unsigned char)*data++) * 1099511628211ull;
    return sum;
}

/* Returns a file's first `size` bytes, which the caller frees, or NULL. */
static char *read_whole(const char *path, size_t size) {
    FILE *file = fopen(path, "rb");
    char *data = file ? (char *)malloc(size + 1) : NULL;
    if (data && fread(data, 1, size, file) != size) {
        free(data);
        data = NULL;
    }
    if (file) fclose(file);
    return data;
}

static int is_intact_report(char *text, size_t size) {
    char ending[REPORT_ENDING_BYTES + 1];
    size_t length = 0;
    /* Git may have added carriage returns. */
    for (size_t at = 0; at < size; at++)
        if (text[at] != '\r') text[length++] = text[at];
    if (length <= REPORT_ENDING_BYTES || text[length - 1] != '\n') return 0;
    length -= REPORT_ENDING_BYTES + 1;
    snprintf(ending, sizeof ending, REPORT_ENDING, checksum(text, length));
    return !memcmp(text + length, ending, REPORT_ENDING_BYTES);
}

/* Names the file in the cache folder that holds the checksum of the outputs at `path`. */
static void name_record(const Job *job, const char *path, char *record) {
    char *real = realpath(path, NULL);
    const char *name = real ? real : path, *cache = job->options.cache;
    snprintf(record, PATH_BYTES, "%s%s/%016llx.written", cache ? cache : job->options.folder,
             cache ? "" : "/cache", checksum(name, strlen(name)));
    free(real);
}

static int is_recorded(const Job *job, const char *path, const char *data, size_t size) {
    char digits[CHECKSUM_DIGITS + 1], record[PATH_BYTES], *stored;
    int matches;
    snprintf(digits, sizeof digits, "%016llx", checksum(data, size));
#ifdef __linux__
    if (getxattr(path, ATTRIBUTE, record, CHECKSUM_DIGITS) == CHECKSUM_DIGITS
        && !memcmp(record, digits, CHECKSUM_DIGITS))
        return 1;
#endif
    name_record(job, path, record);
    stored = read_whole(record, CHECKSUM_DIGITS);
    matches = stored && !memcmp(stored, digits, CHECKSUM_DIGITS);
    free(stored);
    return matches;
}

/* A failure is ignored. Its only effect is that the file is later taken for the user's. */
static void record_outputs(const Job *job, const char *path, const char *data, size_t size) {
    char digits[CHECKSUM_DIGITS + 1], record[PATH_BYTES];
    FILE *file;
    snprintf(digits, sizeof digits, "%016llx", checksum(data, size));
#ifdef __linux__
    setxattr(path, ATTRIBUTE, digits, CHECKSUM_DIGITS, 0);
#endif
    name_record(job, path, record);
    if ((file = fopen(record, "wb"))) {
        fputs(digits, file);
        fclose(file);
    }
}

static int is_same_file(const char *first, const char *second) {
    struct stat a, b;
    return !stat(first, &a) && !stat(second, &b) && S_ISREG(a.st_mode) && a.st_dev == b.st_dev
        && a.st_ino == b.st_ino;
}

/* Says whether the program reads this file, as its input or as a part of the network. */
static int is_input(const Job *job, const char *path) {
    static const char *const own[] = {
        "weights.bin", "self-test.bin", "report.txt",
{% for file, options, is_binary in programs %}
        {{ file | text }},
{% endfor %}
{% for file in (then.files if then else ()) %}
        {{ file | text }},
{% endfor %}
    };
    char name[PATH_BYTES];
    for (size_t n = 0; n < sizeof own / sizeof *own; n++) {
        snprintf(name, sizeof name, "%s/%s", job->options.folder, own[n]);
        if (is_same_file(name, path)) return 1;
    }
    return job->input && is_same_file(job->input, path);
}

/* Returns DONE if `path` may be written. `data` is what it will get, or NULL before the work. */
static int check_output(const Job *job, const char *path, FileKind kind, const char *data, size_t size) {
    struct stat old;
    char *contents = NULL;
    int is_ours = 0;
    if (is_input(job, path)) return complain(BAD_FILE, path, " is one of the inputs. Choose another name.");
    if (job->overwrite || stat(path, &old) || !S_ISREG(old.st_mode)) return DONE;
    if (!(old.st_mode & S_IWUSR) || access(path, W_OK))
        return complain(BAD_FILE, path, " is write-protected. Choose another name, or pass --overwrite.");
    if (!old.st_size) return DONE;
    /* Outputs that have no record may still turn out to be the same as the new ones. */
    if (kind == RAW_OUTPUTS && !data) return DONE;
    if (kind == RAW_OUTPUTS || old.st_size <= LARGEST_REPORT) contents = read_whole(path, (size_t)old.st_size);
    if (contents && kind == REPORT)
        is_ours = is_intact_report(contents, (size_t)old.st_size);
    else if (contents)
        is_ours = ((size_t)old.st_size == size && !memcmp(contents, data, size))
            || is_recorded(job, path, contents, (size_t)old.st_size);
    free(contents);
    if (is_ours) return DONE;
    return complain(BAD_FILE, path, " exists, and is not as this program wrote it. "
                                    "Choose another name, or pass --overwrite.");
}

/* Returns 0, or else the system's error number. */
static int write_whole(const char *path, const char *data, size_t size) {
    FILE *file = fopen(path, "wb");
    int error;
    if (!file) return errno;
    error = fwrite(data, 1, size, file) == size ? 0 : errno;
    return fclose(file) && !error ? errno : error;
}

/* Writes a draft that then takes the file's place. Returns 0, or else the system's error number. */
static int replace(const char *path, const char *data, size_t size) {
    char draft[PATH_BYTES], *real = realpath(path, NULL);
    const char *target = real ? real : path;
    struct stat old;
    int error;
    snprintf(draft, sizeof draft, "%s.%ld.part", target, (long)getpid());
    error = write_whole(draft, data, size);
    if (!error && !stat(target, &old)) chmod(draft, old.st_mode & 07777);
    if (!error && rename(draft, target)) error = errno;
    if (error) remove(draft);
    free(real);
    return error;
}

static int save(const Job *job, const char *path, FileKind kind, const char *data, size_t size) {
    static const int endings[] = { SIGINT, SIGTERM, SIGHUP };
    struct stat old;
    int error;
    const int status = check_output(job, path, kind, data, size);
    const int exists = !stat(path, &old);
    if (status) return status;
    if (exists && !S_ISREG(old.st_mode)) {
        error = write_whole(path, data, size); /* A pipe or a device. */
    } else {
        /* The program is about to end, and must not do so between the draft and its renaming. */
        for (size_t n = 0; n < sizeof endings / sizeof *endings; n++) signal(endings[n], SIG_IGN);
        /* An empty file has nothing to lose, and may be open as the standard output. */
        error = exists && !old.st_size ? write_whole(path, data, size) : replace(path, data, size);
        if (!error && kind == RAW_OUTPUTS) record_outputs(job, path, data, size);
    }
    if (error) fprintf(stderr, "Cannot write %s: %s.\n", path, strerror(error));
    return error ? BAD_FILE : DONE;
}

/* Saves a JSON object that lacks its closing brace, and ends it with its checksum. */
static int save_report(const Job *job, const char *path, const char *text, size_t size) {
    char *whole = (char *)malloc(size + REPORT_ENDING_BYTES + 2);
    int status;
    if (!whole) return complain(BAD_FILE, "There is too little memory.", "");
    memcpy(whole, text, size);
    sprintf(whole + size, REPORT_ENDING "\n", checksum(text, size));
    status = save(job, path, REPORT, whole, size + REPORT_ENDING_BYTES + 1);
    free(whole);
    return status;
}
