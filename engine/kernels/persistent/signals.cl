// How the work-groups of a joined launch signal on NVIDIA. Compute capability 7.0 or later.

// A counter's value. What was written before it was raised can then be read.
#define ACQUIRE(value, counter) \
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(counter) : "memory")
#define RELEASE(counter) \
  asm volatile("red.release.gpu.global.add.u32 [%0], 1;" : : "l"(counter) : "memory")
#define FENCE asm volatile("fence.acq_rel.gpu;" : : : "memory")

// Barrier `number` (0..15), for `count` of a work-group's items in whole warps.
#define MEET(number, count) asm volatile("barrier.sync %0, %1;" : : "r"(number), "r"(count) : "memory")

// Ends the launch with an error.
#define GIVE_UP asm volatile("trap;")
