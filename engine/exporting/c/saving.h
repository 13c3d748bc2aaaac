/* How `run` writes a file. Like Layerscope, it replaces only a file that it wrote and that nobody
 * has changed since, and it writes a file whole or not at all.
 *
 * A report ends in its own checksum. Raw outputs have no place for one, so theirs is recorded in an
 * extended attribute and in the cache folder. */

#define NAME_BYTES (2 * PATH_BYTES)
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
    FILE *file = open_file(path, "rb");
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
    char *real = full_path(path);
    const char *name = real ? real : path, *cache = job->options.cache;
    snprintf(record, NAME_BYTES, "%s%s/%016llx.written", cache ? cache : job->options.folder,
             cache ? "" : "/cache", checksum(name, strlen(name)));
    free(real);
}

static int is_recorded(const Job *job, const char *path, const char *data, size_t size) {
    char digits[CHECKSUM_DIGITS + 1], record[NAME_BYTES], *stored;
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
    char digits[CHECKSUM_DIGITS + 1], record[NAME_BYTES];
    FILE *file;
    snprintf(digits, sizeof digits, "%016llx", checksum(data, size));
#ifdef __linux__
    setxattr(path, ATTRIBUTE, digits, CHECKSUM_DIGITS, 0);
#endif
    name_record(job, path, record);
    if ((file = open_file(record, "wb"))) {
        fputs(digits, file);
        fclose(file);
    }
}

static int is_same_file(const char *first, const char *second) {
    const FileStatus a = status_of(first), b = status_of(second);
    return a.is_regular && b.is_regular && a.volume == b.volume && a.number == b.number;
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
    char name[NAME_BYTES];
    for (size_t n = 0; n < sizeof own / sizeof *own; n++) {
        snprintf(name, sizeof name, "%s/%s", job->options.folder, own[n]);
        if (is_same_file(name, path)) return 1;
    }
    return job->input && is_same_file(job->input, path);
}

/* Returns DONE if `path` may be written. `data` is what it will get, or NULL before the work. */
static int check_output(const Job *job, const char *path, FileKind kind, const char *data, size_t size) {
    const FileStatus old = status_of(path);
    char *contents = NULL;
    int is_ours = 0;
    if (is_input(job, path)) return complain(BAD_FILE, path, " is one of the inputs. Choose another name.");
    if (job->overwrite || !old.is_regular) return DONE;
    if (!old.is_writable)
        return complain(BAD_FILE, path, " is write-protected. Choose another name, or pass --overwrite.");
    if (!old.size) return DONE;
    /* Outputs that have no record may still turn out to be the same as the new ones. */
    if (kind == RAW_OUTPUTS && !data) return DONE;
    if (kind == RAW_OUTPUTS || old.size <= LARGEST_REPORT) contents = read_whole(path, (size_t)old.size);
    if (contents && kind == REPORT)
        is_ours = is_intact_report(contents, (size_t)old.size);
    else if (contents)
        is_ours = ((size_t)old.size == size && !memcmp(contents, data, size))
            || is_recorded(job, path, contents, (size_t)old.size);
    free(contents);
    if (is_ours) return DONE;
    return complain(BAD_FILE, path, " exists, and is not as this program wrote it. "
                                    "Choose another name, or pass --overwrite.");
}

/* Returns 0, or else the system's error number. */
static int write_whole(const char *path, const char *data, size_t size) {
    FILE *file = open_file(path, "wb");
    int error;
    if (!file) return errno;
    error = fwrite(data, 1, size, file) == size ? 0 : errno;
    return fclose(file) && !error ? errno : error;
}

/* Writes a draft that then takes the file's place. Returns 0, or else the system's error number. */
static int replace(const char *path, const char *data, size_t size) {
    char draft[NAME_BYTES], *real = full_path(path);
    const char *target = real ? real : path;
    int error;
    snprintf(draft, sizeof draft, "%s.%ld.part", target, process_id());
    error = write_whole(draft, data, size);
    if (!error) error = replace_file(draft, target);
    if (error) remove_file(draft);
    free(real);
    return error;
}

static int save(const Job *job, const char *path, FileKind kind, const char *data, size_t size) {
#ifdef _WIN32
    static const int endings[] = { SIGINT, SIGTERM, SIGBREAK };
#else
    static const int endings[] = { SIGINT, SIGTERM, SIGHUP };
#endif
    const int status = check_output(job, path, kind, data, size);
    const FileStatus old = status_of(path);
    int error;
    if (status) return status;
    if (old.exists && !old.is_regular) {
        error = write_whole(path, data, size); /* A pipe or a device. */
    } else {
        /* The program is about to end, and must not do so between the draft and its renaming. */
        for (size_t n = 0; n < sizeof endings / sizeof *endings; n++) signal(endings[n], SIG_IGN);
        /* An empty file has nothing to lose, and may be open as the standard output. */
        error = old.exists && !old.size ? write_whole(path, data, size) : replace(path, data, size);
        if (!error && kind == RAW_OUTPUTS) record_outputs(job, path, data, size);
    }
    if (error) fprintf(stderr, "Cannot write %s: %s.\n", path, error_text(error));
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
