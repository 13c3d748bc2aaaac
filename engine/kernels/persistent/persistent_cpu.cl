// Runs many launches of a CPU as the stages of one, since PoCL's threads take long to wake.
//
// Each stage's work-items are dealt into SHARES runs. A thread works through its own run, which
// keeps its data in its cache, and then through what is left of the others. It waits only for
// work-items that another thread has begun, so any number of threads gets through. One that has
// waited MOST_TURNS leaves: the thread that it waited for goes on, and no result depends on it.
//
// `table` has ROW words for each stage: its kind, its work-items, and where its arguments start.
// `tally` has a cache line for the work-items that are done, one for the threads that have left,
// and one for each run: its stage, and how many of its work-items are taken. All start as zero.

#define ROW 3
#define LINE 32
#define TAKEN_BITS 20
#define MOST_TURNS (1 << 24)

static void run_stage(int kind, global char** buffers, global const int* words, int work_item);

// The next work-item of a run of `length`, or -1.
static int take(volatile global uint* state, uint stage, uint length) {
  const uint fresh = stage << TAKEN_BITS;
  for (uint seen = *state, now; (now = max(seen, fresh)) < fresh + length;) {
    const uint before = __sync_val_compare_and_swap(state, seen, now + 1);
    if (before == seen) return now - fresh;
    seen = before;
  }
  return -1;
}

kernel void persistent_cpu(global const int* table, volatile global uint* tally, int stages,
                           PARAMETERS) {
  global char* buffers[] = {BUFFERS};
  const int own = get_global_id(0) % SHARES;
  uint due = 0;
  for (int stage = 0, turn = 0; stage < stages && turn < MOST_TURNS; stage++) {
    const int kind = table[ROW * stage], items = table[ROW * stage + 1];
    global const int* words = table + table[ROW * stage + 2];
    due += items;
    for (int other = 0; other < SHARES && *tally < due; other++) {
      const int share = (own + other) % SHARES;
      const int first = (long)items * share / SHARES, end = (long)items * (share + 1) / SHARES;
      uint done = 0;
      for (int item; (item = take(tally + (2 + share) * LINE, stage, end - first)) >= 0; done++)
        run_stage(kind, buffers, words, first + item);
      if (done) __sync_fetch_and_add(tally, done);
    }
    for (turn = 0; *tally < due && turn < MOST_TURNS; turn++) continue;
    __sync_synchronize();
  }
  if (__sync_add_and_fetch(tally + LINE, 1) == get_global_size(0))
    for (int line = 0; line < 2 + SHARES; line++) tally[line * LINE] = 0;
}
