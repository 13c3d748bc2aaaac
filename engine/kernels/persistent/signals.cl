// The instructions that synchronise a persistent kernel on NVIDIA, from compute capability 7.0 on.

// ACQUIRE reads a counter. Whatever was written before its last RELEASE is then visible.
#define ACQUIRE(value, counter) \
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(counter) : "memory")
#define RELEASE(counter) \
  asm volatile("red.release.gpu.global.add.u32 [%0], 1;" : : "l"(counter) : "memory")
#define FENCE asm volatile("fence.acq_rel.gpu;" : : : "memory")

// Waits at barrier `number` (0..15) for `count` of a work-group's items, which are whole warps.
#define NAMED_BARRIER(number, count) asm volatile("barrier.sync %0, %1;" : : "r"(number), "r"(count) : "memory")

// Ends the launch with an error.
#define TRAP asm volatile("trap;")
