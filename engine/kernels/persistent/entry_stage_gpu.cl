// Makes a GPU kernel a stage of persistent_gpu.cl. Its work-groups become STAGE_TILES tiles of
// TILE_ITEMS work-items. A worker computes SLOTS tiles at once, each with its own barrier and
// SLOT_BYTES of local memory.
// The function that waits has no `restrict`, which would let loads move ahead of the wait.

#define KERNEL(name)                                                                            \
  INLINE void one_tile(ARGUMENTS(restrict), uint stage_tile, local char* stage_local);           \
  NOINLINE void name(ARGUMENTS(), global uint* stage_counters, uint stage_rank, uint stage_workers,      \
                  uint stage_expected, local char* stage_locals) {                                    \
    const uint stage_slot = worker_item() / TILE_ITEMS;                                           \
    wait_for_earlier_stages(stage_counters, stage_expected);                                                              \
    ROLLED (uint stage_tile = stage_slot * stage_workers + stage_rank;                             \
            stage_slot < SLOTS && stage_tile < STAGE_TILES; stage_tile += SLOTS * stage_workers) { \
      one_tile(ARGUMENT_NAMES, stage_tile, stage_locals + stage_slot * SLOT_BYTES);              \
      barrier(CLK_LOCAL_MEM_FENCE);                                                             \
    }                                                                                           \
    finish_stage(stage_counters);                                                                        \
  }                                                                                             \
  INLINE void one_tile(ARGUMENTS(restrict), uint stage_tile, local char* stage_local)
#define KERNEL_IN_GROUPS(name, items) KERNEL(name)

#define GLOBAL_ID (stage_tile * TILE_ITEMS + LOCAL_ID)
#define LOCAL_ID (worker_item() % TILE_ITEMS)
#define GROUP_ID stage_tile

#define barrier(fence) NAMED_BARRIER(1 + worker_item() / TILE_ITEMS, TILE_ITEMS)
#define LOCAL(type, name, first, rest)                     \
  local type(*name) rest = (local type(*) rest)stage_local; \
  stage_local += sizeof(type[first] rest)
