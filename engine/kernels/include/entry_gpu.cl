// Defines how a GPU kernel is called in a launch of its own.

#define KERNEL_IN_GROUPS(name, items) \
  kernel __attribute__((reqd_work_group_size(items, 1, 1))) void name(ARGUMENTS(restrict))
// A compiler that is not told the work-group size may leave registers for the largest one only.
// A C export builds with ANY_GROUP if the device cannot run the size that was planned.
#if defined(GROUP_ITEMS) && !defined(ANY_GROUP)
#define KERNEL(name) KERNEL_IN_GROUPS(name, GROUP_ITEMS)
#else
#define KERNEL(name) kernel void name(ARGUMENTS(restrict))
#endif

#define GLOBAL_ID get_global_id(0)
#define LOCAL_ID get_local_id(0)
// Long launches are cut into pieces by a global offset, which get_group_id would not see.
#define GROUP_ID ((uint)get_global_id(0) / (uint)get_local_size(0))

// An array in local memory. `rest` has the sizes after the first, each in brackets.
#define LOCAL(type, name, first, rest) local type name[first] rest
