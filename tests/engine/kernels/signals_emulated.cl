// signals.cl in plain OpenCL C, which has no barrier for a part of a work-group.

#define ACQUIRE(value, counter) value = atomic_or(counter, 0)
#define RELEASE(counter) atomic_inc(counter)
#define FENCE mem_fence(CLK_GLOBAL_MEM_FENCE)
#define GIVE_UP break

static inline void all_meet() { barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE); }
#define MEET(number, count) if (count == WORKER_ITEMS) all_meet()

// Oclgrind lacks what LLVM makes of it in an inlined function.
#define restrict
