// signals.cl in plain OpenCL C, which has no barrier for a part of a work-group.

#define ACQUIRE(value, counter) value = atomic_or(counter, 0)
#define RELEASE(counter) atomic_inc(counter)
#define FENCE mem_fence(CLK_GLOBAL_MEM_FENCE)
#define TRAP break

static inline void whole_barrier() { barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE); }
#define NAMED_BARRIER(number, count) if (count == WORKER_ITEMS) whole_barrier()

// Oclgrind lacks what LLVM makes of it in an inlined function.
#define restrict
