// A stand-in OpenCL driver. It lists one device and computes nothing; a -D flag picks its fault.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef VERSION
#define VERSION "OpenCL 1.2 stand-in"
#endif
#ifndef COMPILER
#define COMPILER 1
#endif
#ifndef DEVICES
#define DEVICES 1
#endif

enum { NOT_FOUND = -1, BUILD_FAILURE = -11, INVALID_VALUE = -30, GPU = 4 };

static void *table[200];
static struct { void **table; } platform = {table}, devices[2] = {{table}, {table}},
                                context = {table}, program = {table};

#define QUESTION unsigned name, size_t room, void *answer, size_t *size
#define TEXT(text) return reply(text, sizeof text, answer, size)
#define VALUE(type, ...) return reply((type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}), answer, size)

static int reply(const void *value, size_t bytes, void *answer, size_t *size) {
    if (answer) memcpy(answer, value, bytes);
    if (size) *size = bytes;
    return 0;
}

static int platform_info(void *self, QUESTION) {
    switch (name) {
    case 0x0901: TEXT(VERSION);
    case 0x0902: TEXT("Stand-in platform");
    case 0x0904: TEXT("cl_khr_icd");
    case 0x0920: TEXT("STANDIN");
    default: TEXT("Nobody");
    }
}

static int device_ids(void *self, uint64_t type, unsigned room, void **found, unsigned *count) {
    unsigned present = type & GPU ? DEVICES : 0;
    for (unsigned i = 0; found && i < present; i++) found[i] = &devices[i];
    if (count) *count = present;
    return present ? 0 : NOT_FOUND;
}

static int device_info(void *self, QUESTION) {
    switch (name) {
    case 0x1000: VALUE(uint64_t, GPU);
#ifdef SHORT_ANSWER
    case 0x1005: VALUE(char, 1, 2, 3);
#endif
#ifdef NO_WORK_ITEMS
    case 0x1004: VALUE(size_t, 0);
#endif
    case 0x1028: VALUE(unsigned, COMPILER);
    case 0x102B: TEXT("Stand-in device");
    case 0x102D: TEXT(FAULT);
    case 0x102F: TEXT(VERSION);
    case 0x1031: VALUE(void *, &platform);
    default: return INVALID_VALUE;
    }
}

static void *create_context(void *a, unsigned b, void *c, void *d, void *e, int *status) {
#ifdef BUSY
    *status = -2;
    return NULL;
#endif
    *status = 0;
    return &context;
}

static int context_info(void *self, QUESTION) { VALUE(void *, devices); }

static void *create_program(void *a, unsigned b, void *c, void *d, int *status) {
    *status = 0;
    return &program;
}

static int build_program(void) {
#ifdef ABORT_IN_BUILD
    abort();
#endif
    return BUILD_FAILURE;
}

static int program_info(void *self, QUESTION) { VALUE(void *, devices); }
static int build_info(void *self, void *device, QUESTION) { TEXT("error: unknown target CPU 'generic'"); }
static int succeed(void) { return 0; }

#ifdef NEEDS
void needed(void);
void (*const need)(void) = needed;
#endif

int clIcdGetPlatformIDsKHR(unsigned room, void **found, unsigned *count) {
    // Tests count the loads by this file's size.
    FILE *loads = fopen(LOADS, "a");
    fputc('x', loads);
    fclose(loads);
#ifdef ABORT
    printf("stand-in: kernel module version mismatch\n");
    abort();
#endif
#ifdef HANG
    for (;;) sleep(1);
#endif
    if (access(LOADS ".abort", F_OK) == 0) abort();
    table[1] = platform_info, table[2] = device_ids, table[3] = device_info;
    table[4] = create_context, table[8] = context_info, table[26] = create_program;
    table[30] = build_program, table[32] = program_info, table[33] = build_info;
    table[6] = table[7] = table[28] = table[29] = table[94] = table[95] = succeed;
#ifdef READ_INPUT
    // As a Windows library does that asks what kind of file its standard input is.
    if (getchar() != EOF) abort();
#endif
#ifdef NO_DEVICE_INFO
    table[3] = NULL;
#endif
    if (found) *found = &platform;
    if (count) *count = 1;
#ifdef BAD_FIRST_PLATFORM
    // A loader with two drivers behind it, the first of which has no clGetDeviceIDs.
    static void *bad_table[200] = {[1] = platform_info}, **bad_platform = bad_table;
    if (found) found[0] = &bad_platform, found[1] = &platform;
    if (count) *count = 2;
#endif
    return 0;
}

void *clGetExtensionFunctionAddress(const char *name) {
    if (!strcmp(name, "clIcdGetPlatformIDsKHR")) return clIcdGetPlatformIDsKHR;
    return strcmp(name, "clGetPlatformInfo") ? NULL : platform_info;
}
