// Defines how a CPU kernel is called in a launch of its own. Its work-items share nothing.

// PoCL takes twice as long to build a kernel that holds its body. Elsewhere the call costs up to 4%.
#ifdef POCL_DEVICE_ADDRESS_BITS
#define BODY NOINLINE void one_work_item(ARGUMENTS(restrict), size_t work_item, int work_items)
#else
// Once inlined, the body has the kernel's `restrict`. Oclgrind cannot run a body that has its own.
#define BODY INLINE void one_work_item(ARGUMENTS(), size_t work_item, int work_items)
#endif

// The kernels are vectorised already. Without the hint, Intel's compiler is slow to do that again.
#define KERNEL(name)                                                          \
  BODY;                                                                       \
  kernel __attribute__((vec_type_hint(vec))) void name(ARGUMENTS(restrict)) { \
    one_work_item(ARGUMENT_NAMES, get_global_id(0), get_global_size(0));      \
  }                                                                           \
  BODY

#define GLOBAL_ID work_item
#define LOCAL_ID 0
#define GROUP_ID ((uint)work_item)
#define ALL_ITEMS work_items
