// OpenCL's own prefetch does nothing on the CPU drivers. An address past a buffer is harmless.
#if PREFETCHES
#define PREFETCH(address) __builtin_prefetch((const void*)(size_t)(address), 0, 2)
#else
#define PREFETCH(address)
#endif
