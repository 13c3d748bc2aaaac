// Finds the WANTED largest elements of each row of x, as top_k.cl does, on a CPU. A cell is one row.
// The largest so far form a heap with the smallest on top, so most elements take one comparison.

typedef struct { float key; int index; } Entry;

INLINE bool worse(Entry a, Entry b) { return a.key < b.key || (a.key == b.key && a.index > b.index); }

// Replaces the top of a heap of `count` entries by `entry`.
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
      const int index = heap[0].index;
      WRITE(y, y_row(row) + column * y_across + i * y_stride, 1, (vec)GET(x, start + index * x_stride));
      PUT(indices, indices_row(row) + column * indices_across + i * indices_stride, index);
      replace_top(heap, i, heap[i]);
    }
  }
}
