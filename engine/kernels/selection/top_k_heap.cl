// The WANTED best of each row of x, as top_k.cl gives them, for CPUs. A cell is one row.
// The best so far are a heap with the worst on top, which most elements do not get past.

typedef struct { float key; int place; } Entry;

INLINE bool worse(Entry a, Entry b) { return a.key < b.key || (a.key == b.key && a.place > b.place); }

// `entry` takes the place of the top one of `count`.
INLINE void replace_top(Entry* heap, int count, Entry entry) {
  int at = 0;
  for (int child = 1; child < count; at = child, child = 2 * at + 1) {
    child += child + 1 < count && worse(heap[child + 1], heap[child]);
    if (!worse(heap[child], entry)) break;
    heap[at] = heap[child];
  }
  heap[at] = entry;
}

KERNEL(top_k_heap) {
  Entry heap[WANTED];
  EACH_ROW(row) EACH_COLUMN(column, row) {
    const int start = x_row(row) + column * x_across;
    for (int i = 0; i < WANTED; i++) heap[i] = (Entry){-INFINITY, INT_MAX};
    for (int i = 0; i < length; i++) {
      const float value = SIGN * GET(x, start + i * x_stride);
      const Entry entry = {isnan(value) ? -INFINITY : value, i};
      if (worse(heap[0], entry)) replace_top(heap, WANTED, entry);
    }
    for (int i = WANTED - 1; i >= 0; i--) {
      const int place = heap[0].place;
      WRITE(y, y_row(row) + column * y_across + i * y_stride, 1, (vec)GET(x, start + place * x_stride));
      PUT(indices, indices_row(row) + column * indices_across + i * indices_stride, place);
      replace_top(heap, i, heap[i]);
    }
  }
}
