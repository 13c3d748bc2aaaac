// A GPU's kernel as a stage of persistent_gpu.cl. Its own work-groups become STAGE_TILES tiles of
// TILE_ITEMS. A work-group makes SLOTS at once, each with a barrier and SLOT_BYTES of local memory.
// The function that waits has no `restrict`, which would let loads move ahead of the wait.

#define KERNEL(name)                                                                            \
  INLINE void one_tile(ARGUMENTS(restrict), uint stage_tile, local char* stage_room);           \
  NOINLINE void name(ARGUMENTS(), global uint* stage_tally, uint stage_rank, uint stage_size,      \
                  uint stage_due, local char* stage_rooms) {                                    \
    const uint stage_slot = crew_item() / TILE_ITEMS;                                           \
    await(stage_tally, stage_due);                                                              \
    ROLLED (uint stage_tile = stage_slot * stage_size + stage_rank;                             \
            stage_slot < SLOTS && stage_tile < STAGE_TILES; stage_tile += SLOTS * stage_size) { \
      one_tile(ARGUMENT_NAMES, stage_tile, stage_rooms + stage_slot * SLOT_BYTES);              \
      barrier(CLK_LOCAL_MEM_FENCE);                                                             \
    }                                                                                           \
    report(stage_tally);                                                                        \
  }                                                                                             \
  INLINE void one_tile(ARGUMENTS(restrict), uint stage_tile, local char* stage_room)
#define KERNEL_IN_GROUPS(name, items) KERNEL(name)

#define GLOBAL_ID (stage_tile * TILE_ITEMS + LOCAL_ID)
#define LOCAL_ID (crew_item() % TILE_ITEMS)
#define GROUP_ID stage_tile

#define barrier(fence) MEET(1 + crew_item() / TILE_ITEMS, TILE_ITEMS)
#define LOCAL(type, name, first, rest)                     \
  local type(*name) rest = (local type(*) rest)stage_room; \
  stage_room += sizeof(type[first] rest)
