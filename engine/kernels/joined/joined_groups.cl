// Runs many short launches of a GPU as the stages of one, since the host takes longer to queue them.
//
// A stage's own work-groups become tiles. They are dealt out to the crew: those of this launch's
// work-groups that are running at its start. So none ever waits for one that has no place on the
// device. A work-group of CREW_ITEMS makes several small tiles at once, each in a slot with its own
// barrier and local memory. A wait of MOST_TURNS is a fault, and ends the launch with an error.
//
// `tally` has three counters, which start and end as zero.
#include "signals.cl"

#define DONE(tally) (tally)         // One for each stage that a work-group has done its part of.
#define ROLL(tally) ((tally) + 32)  // Those that have started; above 16 bits, the crew if it is fewer.
#define LEFT(tally) ((tally) + 64)
#define MUSTER_TURNS 64
#define MOST_TURNS (1 << 21)

typedef struct { global uint* counters; uint own_rank, crew_size; } Crew;

static inline uint crew_item() { return get_local_id(0); }

// One that comes too late gets a rank past the crew's size.
static inline Crew muster(global uint* tally, local uint* news) {
  if (crew_item() == 0) {
    const uint all = get_num_groups(0);
    uint roll = (news[0] = atomic_inc(ROLL(tally))) + 1;
    for (int turn = 0; roll < all; turn++) {
      if (turn >= MUSTER_TURNS) atomic_cmpxchg(ROLL(tally), roll, roll | roll << 16);
      ACQUIRE(roll, ROLL(tally));
    }
    news[1] = roll >> 16 ? roll >> 16 : all;
  }
  MEET(0, CREW_ITEMS);
  return (Crew){tally, news[0] & 0xFFFF, news[1]};
}

static inline void await(Crew crew, uint due) {
  for (uint turn = 0, done = 0; crew_item() == 0 && done < due; turn++) {
    if (turn == MOST_TURNS) GIVE_UP;
    ACQUIRE(done, DONE(crew.counters));
  }
  MEET(0, CREW_ITEMS);
}

static inline void report(Crew crew) {
  MEET(0, CREW_ITEMS);
  if (crew_item() == 0) RELEASE(DONE(crew.counters));
}

static inline void leave(global uint* tally) {
  if (crew_item() > 0) return;
  FENCE;
  if (atomic_inc(LEFT(tally)) < get_num_groups(0) - 1) return;
  atomic_xchg(DONE(tally), 0), atomic_xchg(ROLL(tally), 0), atomic_xchg(LEFT(tally), 0);
}

// The kernel's body is BEGIN, a STAGE for each, and `leave`.
#define BEGIN(room_bytes)                                \
  local float16 room[(room_bytes) / 64];                 \
  const Crew crew = muster(tally, (local uint*)room);    \
  uint due = 0;
#define STAGE_OF(tiles, call)                                \
  if (crew.own_rank < min((uint)tiles, crew.crew_size)) call; \
  due += min((uint)tiles, crew.crew_size);

// A stage's function has these parameters after its kernel's, and this body.
#define STAGE_ARGUMENTS tally, crew.own_rank, crew.crew_size, due, (local char*)room
#define STAGE_PARAMETERS \
  global uint* stage_tally, uint stage_rank, uint stage_size, uint stage_due, local char* stage_rooms
#define RUN_TILES(stage_tiles, stage_slots, stage_bytes, call)                              \
  const Crew stage_crew = {stage_tally, stage_rank, stage_size};                            \
  await(stage_crew, stage_due);                                                             \
  const uint stage_slot = crew_item() / TILE_ITEMS;                                         \
  local char* stage_room = stage_rooms + stage_slot * stage_bytes;                          \
  ROLLED (uint stage_tile = stage_slot * stage_size + stage_rank;                           \
          stage_slot < stage_slots && stage_tile < stage_tiles;                             \
          stage_tile += stage_slots * stage_size) {                                         \
    call;                                                                                   \
    barrier(CLK_LOCAL_MEM_FENCE);                                                           \
  }                                                                                         \
  report(stage_crew);

// From here on, each kernel is a function of its tile's number.
#define JOINED
#define kernel INLINE
#define reqd_work_group_size(x, y, z)
#define barrier(fence) MEET(1 + crew_item() / TILE_ITEMS, TILE_ITEMS)
#define get_global_id(axis) (stage_tile * TILE_ITEMS + get_local_id(0))
#define get_local_id(axis) (crew_item() % TILE_ITEMS)
#define get_local_size(axis) TILE_ITEMS
