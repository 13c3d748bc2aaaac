// Runs many short launches on a GPU as the stages of one, because the host takes longer to queue
// them than the GPU takes to run them.
//
// A stage's tiles (see entry_stage_gpu.cl) are divided among the workers. Those are the work-groups
// that are running when the launch starts, so no worker ever waits for one that is not resident.
// A wait of MAX_SPINS is a fault, and ends the launch with an error.
//
// `counters` has three cache lines, which start and end as zero.
#include "signals.cl"

// Each worker adds one for each stage in which it has finished its tiles.
#define FINISHED(counters) (counters)
// The low 16 bits count the work-groups that have started. If not all of them start in time, the
// high 16 bits get the number of workers.
#define STARTED(counters) ((counters) + 32)
#define RETURNED(counters) ((counters) + 64)
#define START_SPINS 64
#define MAX_SPINS (1 << 21)

typedef struct { uint rank, count; } Workers;

static inline uint worker_item() { return get_local_id(0); }

// Agrees on the number of workers. A work-group that starts too late gets a rank past that number.
static inline Workers count_workers(global uint* counters, local uint* result) {
  if (worker_item() == 0) {
    const uint all = get_num_groups(0);
    uint started = (result[0] = atomic_inc(STARTED(counters))) + 1;
    for (int spin = 0; started < all; spin++) {
      if (spin >= START_SPINS) atomic_cmpxchg(STARTED(counters), started, started | started << 16);
      ACQUIRE(started, STARTED(counters));
    }
    result[1] = started >> 16 ? started >> 16 : all;
  }
  NAMED_BARRIER(0, WORKER_ITEMS);
  return (Workers){result[0] & 0xFFFF, result[1]};
}

static inline void wait_for_earlier_stages(global uint* counters, uint expected) {
  for (uint spin = 0, finished = 0; worker_item() == 0 && finished < expected; spin++) {
    if (spin == MAX_SPINS) TRAP;
    ACQUIRE(finished, FINISHED(counters));
  }
  NAMED_BARRIER(0, WORKER_ITEMS);
}

static inline void finish_stage(global uint* counters) {
  NAMED_BARRIER(0, WORKER_ITEMS);
  if (worker_item() == 0) RELEASE(FINISHED(counters));
}

// The last work-group to return resets the counters.
static inline void leave(global uint* counters) {
  if (worker_item() > 0) return;
  FENCE;
  if (atomic_inc(RETURNED(counters)) < get_num_groups(0) - 1) return;
  atomic_xchg(FINISHED(counters), 0);
  atomic_xchg(STARTED(counters), 0);
  atomic_xchg(RETURNED(counters), 0);
}

// The kernel's body is BEGIN, a RUN_STAGE for each stage, and a call of `leave`.
#define BEGIN(local_bytes)                                                    \
  local float16 local_memory[(local_bytes) / 64];                             \
  const Workers workers = count_workers(counters, (local uint*)local_memory); \
  uint expected = 0;
#define RUN_STAGE(tiles, call)                              \
  if (workers.rank < min((uint)tiles, workers.count)) call; \
  expected += min((uint)tiles, workers.count);
#define STAGE_ARGUMENTS counters, workers.rank, workers.count, expected, (local char*)local_memory
