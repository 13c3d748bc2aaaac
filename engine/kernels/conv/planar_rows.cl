// A first layer copies the rows of its image, so that its register tiles find them at fixed offsets.
// INTERLEAVED is the number of channels that alternate within a row, which is 1 for planes.

#ifdef INTERLEAVED
// Without volatile, the compiler keeps inputs for the next tap, and spills all but the smallest tile.
#if KEEPS_INPUTS
#define STAGED_FLOAT const float
#else
#define STAGED_FLOAT volatile const float
#endif

// Fills `count` vectors with a row from column `left` on, and with zeros outside `width`.
INLINE void stage_row(vec* to, global const x_type* row, int across, int left, int count, int width) {
  const int step = across / INTERLEAVED, end = width * INTERLEAVED;
  ROLLED (int v = 0, start = left * INTERLEAVED; v < count; v++, start += LANES) {
    if (start >= 0 && start + LANES <= end) {
      to[v] = CONCAT(read_, x_type)(row + start * step, step, LANES, 0);
    } else {
      to[v] = 0.0f;
      ROLLED (int i = max(start, 0); i < min(start + LANES, end); i++)
        ((float*)(to + v))[i - start] = CONCAT(get_, x_type)(row + i * step);
    }
  }
}
#endif
