// PoCL's threads sleep as soon as they find no work, and waking one for the next launch takes as
// long as a small layer. So once every work-item has started, those that end wait for the others.
// A kernel opens with SPIN_WAIT_BEGIN and ends in SPIN_WAIT_END. The wait is bounded, and no result depends on it.

#if defined(tally_type) && defined(ALL_ITEMS)
#define MOST_TURNS 200000

// `tally` counts the work-items that have started, and those that have ended.
INLINE void linger(volatile global int* tally, int total) {
  if (atomic_inc(tally + 1) == total - 1) tally[0] = tally[1] = 0;
  for (int turn = 0; turn < MOST_TURNS && tally[0] == total; turn++) continue;
}

#define SPIN_WAIT_BEGIN atomic_inc(tally)
#define SPIN_WAIT_END linger(tally, ALL_ITEMS)
#else
#define SPIN_WAIT_BEGIN
#define SPIN_WAIT_END
#endif
