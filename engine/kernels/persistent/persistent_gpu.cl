// Runs many short launches of a GPU as the stages of one, since the host takes longer to queue them.
//
// A stage's tiles (see entry_stage_gpu.cl) are dealt out to the crew: those of this launch's work-groups
// that are running at its start. So none ever waits for one that has no place on the device.
// A wait of MOST_TURNS is a fault, and ends the launch with an error.
//
// `tally` has three counters, which start and end as zero.
#include "signals.cl"

#define DONE(tally) (tally)         // One for each stage that a work-group has done its part of.
#define ROLL(tally) ((tally) + 32)  // Those that have started; above 16 bits, the crew if it is fewer.
#define GONE(tally) ((tally) + 64)
#define ROLL_CALL_SPINS 64
#define MOST_TURNS (1 << 21)

typedef struct { uint rank, size; } Crew;

static inline uint crew_item() { return get_local_id(0); }

// One that comes too late gets a rank past the crew's size.
static inline Crew muster(global uint* tally, local uint* news) {
  if (crew_item() == 0) {
    const uint all = get_num_groups(0);
    uint roll = (news[0] = atomic_inc(ROLL(tally))) + 1;
    for (int turn = 0; roll < all; turn++) {
      if (turn >= ROLL_CALL_SPINS) atomic_cmpxchg(ROLL(tally), roll, roll | roll << 16);
      ACQUIRE(roll, ROLL(tally));
    }
    news[1] = roll >> 16 ? roll >> 16 : all;
  }
  MEET(0, WORKER_ITEMS);
  return (Crew){news[0] & 0xFFFF, news[1]};
}

static inline void await(global uint* tally, uint due) {
  for (uint turn = 0, done = 0; crew_item() == 0 && done < due; turn++) {
    if (turn == MOST_TURNS) GIVE_UP;
    ACQUIRE(done, DONE(tally));
  }
  MEET(0, WORKER_ITEMS);
}

static inline void report(global uint* tally) {
  MEET(0, WORKER_ITEMS);
  if (crew_item() == 0) RELEASE(DONE(tally));
}

static inline void leave(global uint* tally) {
  if (crew_item() > 0) return;
  FENCE;
  if (atomic_inc(GONE(tally)) < get_num_groups(0) - 1) return;
  atomic_xchg(DONE(tally), 0), atomic_xchg(ROLL(tally), 0), atomic_xchg(GONE(tally), 0);
}

// The kernel's body is BEGIN, a STAGE_OF for each stage, and `leave`.
#define BEGIN(room_bytes)                             \
  local float16 room[(room_bytes) / 64];              \
  const Crew crew = muster(tally, (local uint*)room); \
  uint due = 0;
#define STAGE_OF(tiles, call)                        \
  if (crew.rank < min((uint)tiles, crew.size)) call; \
  due += min((uint)tiles, crew.size);
#define STAGE_ARGUMENTS tally, crew.rank, crew.size, due, (local char*)room
