// Makes a CPU kernel a stage of persistent_cpu.cl, which calls it with a work-item's number.

#define KERNEL(name) NOINLINE void name(ARGUMENTS(restrict), size_t work_item)

#define GLOBAL_ID work_item
#define LOCAL_ID 0
#define GROUP_ID ((uint)work_item)
