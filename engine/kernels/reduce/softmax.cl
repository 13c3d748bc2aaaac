// Softmax over the reduced axes, or its logarithm if LOG.

#include "along_axes.cl"

KERNEL(softmax) {
  EACH_CELL {
    REDUCE(peak, at_least, -FLT_MAX, v)
    REDUCE(total, plus, 0.0f, bounded_exp(v - peak))
    const vec norm = LOG ? log(total) : 1.0f / total;
    EACH_DEPTH(d) GIVE(d, LOG ? TAKE(d) - peak - norm : bounded_exp(TAKE(d) - peak) * norm);
  }
}
