/* All that the code asks of the operating system, for POSIX and for 64-bit Windows.
 * A path is UTF-8 on both. */

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#define PATH_BYTES 4096

typedef struct {
    int exists, is_regular, is_writable;
    unsigned long long size, volume, number; /* The last two identify the file. */
} FileStatus;

/* A stream whose bytes are in `text` once it is closed. The caller frees that. */
typedef struct {
    FILE *stream;
    char *text;
    size_t size;
} MemoryFile;

#ifdef _WIN32

#ifndef _WIN64
#error "Build for 64-bit Windows. On 32-bit Windows, OpenCL has another calling convention."
#endif
#ifndef WIN32_LEAN_AND_MEAN
#define WIN32_LEAN_AND_MEAN
#endif
#include <malloc.h>
#include <windows.h>

typedef struct { wchar_t text[PATH_BYTES]; } WidePath;

static inline const wchar_t *widen(const char *path, WidePath *wide) {
    if (!MultiByteToWideChar(CP_UTF8, 0, path, -1, wide->text, PATH_BYTES)) wide->text[0] = 0;
    return wide->text;
}

/* Returns the text as UTF-8, which the caller frees, or NULL. */
static inline char *narrow(const wchar_t *wide) {
    const int size = WideCharToMultiByte(CP_UTF8, 0, wide, -1, NULL, 0, NULL, NULL);
    char *text = (char *)calloc((size_t)size + 1, 1);
    if (text) WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, size, NULL, NULL);
    return text;
}

static inline double now_ms(void) {
    LARGE_INTEGER ticks, per_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&per_second);
    return 1e3 * (double)ticks.QuadPart / (double)per_second.QuadPart;
}

static inline char *allocate_pages(size_t size) { return (char *)_aligned_malloc(size + 1, 4096); }

static inline void free_pages(char *memory) { _aligned_free(memory); }

static inline void *open_library(const char *name) {
    WidePath given, full;
    if (!name) return GetModuleHandleW(L"OpenCL.dll");
    /* A bare name is never looked for in the working folder. A path finds the DLLs beside it. */
    if (!strpbrk(name, "/\\"))
        return LoadLibraryExW(widen(name, &given), NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    if (!_wfullpath(full.text, widen(name, &given), PATH_BYTES)) return NULL;
    return LoadLibraryExW(full.text, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR);
}

static inline void *find_function(void *library, const char *name) {
    const FARPROC function = GetProcAddress((HMODULE)library, name);
    void *address;
    memcpy(&address, &function, sizeof address);
    return address;
}

static inline FILE *open_file(const char *path, const char *mode) {
    WidePath wide;
    return _wfopen(widen(path, &wide), *mode == 'w' ? L"wb" : L"rb");
}

static inline FileStatus status_of(const char *path) {
    FileStatus status = { 0, 0, 0, 0, 0, 0 };
    BY_HANDLE_FILE_INFORMATION facts;
    WidePath wide;
    const HANDLE file = CreateFileW(widen(path, &wide), 0, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                                    NULL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
    if (file == INVALID_HANDLE_VALUE) return status;
    status.exists = 1;
    if (GetFileType(file) == FILE_TYPE_DISK && GetFileInformationByHandle(file, &facts)) {
        status.is_regular = !(facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY);
        status.is_writable = !(facts.dwFileAttributes & FILE_ATTRIBUTE_READONLY);
        status.size = (unsigned long long)facts.nFileSizeHigh << 32 | facts.nFileSizeLow;
        status.volume = facts.dwVolumeSerialNumber;
        status.number = (unsigned long long)facts.nFileIndexHigh << 32 | facts.nFileIndexLow;
    }
    CloseHandle(file);
    return status;
}

static inline void make_folder(const char *path) {
    WidePath wide;
    CreateDirectoryW(widen(path, &wide), NULL);
}

static inline void remove_file(const char *path) {
    WidePath wide;
    DeleteFileW(widen(path, &wide));
}

static inline int replace_file(const char *draft, const char *target) {
    WidePath from, to;
    const DWORD attributes = GetFileAttributesW(widen(target, &to));
    const int is_protected = attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_READONLY);
    int error = 0;
    if (is_protected) SetFileAttributesW(to.text, attributes & ~(DWORD)FILE_ATTRIBUTE_READONLY);
    /* The draft could be written in this folder, so the usual cause is that the file is open. */
    if (!MoveFileExW(widen(draft, &from), to.text, MOVEFILE_REPLACE_EXISTING)) error = EBUSY;
    if (is_protected) SetFileAttributesW(to.text, attributes);
    return error;
}

static inline const char *error_text(int error) {
    return error == EBUSY ? "another program has it open" : strerror(error);
}

static inline char *full_path(const char *path) {
    WidePath given, full;
    return _wfullpath(full.text, widen(path, &given), PATH_BYTES) ? narrow(full.text) : NULL;
}

static inline char *program_path(void) {
    WidePath wide;
    char *path = GetModuleFileNameW(NULL, wide.text, PATH_BYTES) ? narrow(wide.text) : NULL;
    if (path && strrchr(path, '\\')) *strrchr(path, '\\') = '/';
    return path;
}

static inline long process_id(void) { return (long)GetCurrentProcessId(); }

/* Windows has no stream in memory, so this is a temporary file that is deleted when it is closed. */
static inline int open_memory(MemoryFile *file) {
    WidePath folder, name;
    if (!GetTempPathW(PATH_BYTES, folder.text) || !GetTempFileNameW(folder.text, L"run", 0, name.text)) return -1;
    return (file->stream = _wfopen(name.text, L"w+bTD")) ? 0 : -1;
}

static inline int close_memory(MemoryFile *file) {
    int failed = ferror(file->stream) || fflush(file->stream);
    file->size = failed ? 0 : (size_t)ftell(file->stream);
    rewind(file->stream);
    file->text = (char *)malloc(file->size + 1);
    failed |= !file->text || fread(file->text, 1, file->size, file->stream) != file->size;
    return fclose(file->stream) || failed;
}

#else

#include <dlfcn.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

static inline double now_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e3 * (double)time.tv_sec + 1e-6 * (double)time.tv_nsec;
}

/* Allocates page-aligned memory. A large block gets huge pages where the system has them. */
static inline char *allocate_pages(size_t size) {
    const size_t page = size < (4u << 20) ? 4096 : 2u << 20;
    void *memory;
    if (posix_memalign(&memory, page, size + 1)) return NULL;
#ifdef MADV_HUGEPAGE
    if (page > 4096) madvise(memory, size, MADV_HUGEPAGE);
#endif
    return (char *)memory;
}

static inline void free_pages(char *memory) { free(memory); }

/* Without a name, this gives the OpenCL library that the program has already loaded, if any. */
static inline void *open_library(const char *name) { return dlopen(name, RTLD_LAZY); }

static inline void *find_function(void *library, const char *name) { return dlsym(library, name); }

/* `mode` is "rb" or "wb". */
static inline FILE *open_file(const char *path, const char *mode) { return fopen(path, mode); }

static inline FileStatus status_of(const char *path) {
    FileStatus status = { 0, 0, 0, 0, 0, 0 };
    struct stat facts;
    if (stat(path, &facts)) return status;
    status.exists = 1;
    status.is_regular = S_ISREG(facts.st_mode);
    status.is_writable = (facts.st_mode & S_IWUSR) && !access(path, W_OK);
    status.size = (unsigned long long)facts.st_size;
    status.volume = (unsigned long long)facts.st_dev;
    status.number = (unsigned long long)facts.st_ino;
    return status;
}

static inline void make_folder(const char *path) { mkdir(path, 0777); }

static inline void remove_file(const char *path) { remove(path); }

/* Gives a draft the name and the permissions of a file. Returns 0, or else an error number. */
static inline int replace_file(const char *draft, const char *target) {
    struct stat old;
    if (!stat(target, &old)) chmod(draft, old.st_mode & 07777);
    return rename(draft, target) ? errno : 0;
}

static inline const char *error_text(int error) { return strerror(error); }

/* Returns an existing file's absolute path, which the caller frees, or NULL. */
static inline char *full_path(const char *path) { return realpath(path, NULL); }

/* Returns the running program's path, which the caller frees, or NULL if it is not known. */
static inline char *program_path(void) { return full_path("/proc/self/exe"); }

static inline long process_id(void) { return (long)getpid(); }

/* This and `close_memory` return 0 on success. */
static inline int open_memory(MemoryFile *file) {
    return (file->stream = open_memstream(&file->text, &file->size)) ? 0 : -1;
}

static inline int close_memory(MemoryFile *file) { return ferror(file->stream) | fclose(file->stream); }

#endif
