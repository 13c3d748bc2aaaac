// Zero mean and unit variance over the reduced axes' `divisor` elements.
// The variance takes a pass of its own, since a sum of squares would cancel.

#include "along_axes.cl"

KERNEL(standardize) {
  EACH_CELL {
    REDUCE(total, plus, 0.0f, v)
    const vec mean = total / (float)divisor;
    REDUCE(squares, plus, 0.0f, (v - mean) * (v - mean))
    const vec factor = 1.0f / sqrt(squares / (float)divisor + EPS);
    EACH_DEPTH(d) WRITE_AT(d, (READ_AT(d) - mean) * factor);
  }
}
