// Runs many launches on a CPU as the stages of one, because PoCL's threads take long to wake.
//
// Each stage's work-items are divided into QUEUES queues. A thread empties its own queue, which keeps
// its data in its cache, and then steals what is left in the others. It waits only for work-items
// that another thread has begun, so any number of threads finishes. A thread that has spun MAX_SPINS
// times returns: the thread that it waited for goes on, and no result depends on it.
//
// `table` has ROW_WORDS for each stage: its program, its work-items, and where its arguments start.
// `counters` has a cache line for the finished work-items, one for the threads that have returned,
// and one for each queue, with its stage and the number of work-items taken. All start as zero.

#define ROW_WORDS 3
#define LINE_WORDS 32
#define TAKEN_BITS 20
#define MAX_SPINS (1 << 24)

static void run_stage(int program, global char** buffers, global const int* words, int work_item);

// Takes the next work-item from a queue of `length`. Returns -1 if the queue is empty.
static int take(volatile global uint* state, uint stage, uint length) {
  const uint fresh = stage << TAKEN_BITS;
  for (uint seen = *state, now; (now = max(seen, fresh)) < fresh + length;) {
    const uint before = __sync_val_compare_and_swap(state, seen, now + 1);
    if (before == seen) return now - fresh;
    seen = before;
  }
  return -1;
}

kernel void persistent_cpu(global const int* table, volatile global uint* counters, int stages,
                           PARAMETERS) {
  global char* buffers[] = {BUFFERS};
  const int own = get_global_id(0) % QUEUES;
  uint expected = 0;
  for (int stage = 0, spin = 0; stage < stages && spin < MAX_SPINS; stage++) {
    const int program = table[ROW_WORDS * stage], items = table[ROW_WORDS * stage + 1];
    global const int* words = table + table[ROW_WORDS * stage + 2];
    expected += items;
    for (int other = 0; other < QUEUES && *counters < expected; other++) {
      const int queue = (own + other) % QUEUES;
      const int first = (long)items * queue / QUEUES, end = (long)items * (queue + 1) / QUEUES;
      uint done = 0;
      for (int item; (item = take(counters + (2 + queue) * LINE_WORDS, stage, end - first)) >= 0; done++)
        run_stage(program, buffers, words, first + item);
      if (done) __sync_fetch_and_add(counters, done);
    }
    for (spin = 0; *counters < expected && spin < MAX_SPINS; spin++) continue;
    __sync_synchronize();
  }
  if (__sync_add_and_fetch(counters + LINE_WORDS, 1) == get_global_size(0))
    for (int line = 0; line < 2 + QUEUES; line++) counters[line * LINE_WORDS] = 0;
}
