// PoCL's threads sleep as soon as they find no work, and waking one for the next launch takes as
// long as a small layer. So once every work-item has started, those that finish spin until the
// others do. A kernel opens with SPIN_WAIT_BEGIN and closes with SPIN_WAIT_END.
// The wait is bounded, and no result depends on it.

#if defined(spin_counters_type) && defined(ALL_ITEMS)
#define MAX_SPINS 200000

// counters[0] counts the work-items that have started, and counters[1] those that have finished.
INLINE void spin_wait(volatile global int* counters, int total) {
  if (atomic_inc(counters + 1) == total - 1) counters[0] = counters[1] = 0;
  for (int spin = 0; spin < MAX_SPINS && counters[0] == total; spin++) continue;
}

#define SPIN_WAIT_BEGIN atomic_inc(spin_counters)
#define SPIN_WAIT_END spin_wait(spin_counters, ALL_ITEMS)
#else
#define SPIN_WAIT_BEGIN
#define SPIN_WAIT_END
#endif
