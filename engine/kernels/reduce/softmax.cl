// Softmax over the reduced axes, or its logarithm if LOG.

#include "along_axes.cl"

KERNEL(softmax) {
  EACH_CELL {
    REDUCE(peak, at_least, -FLT_MAX, v)
    REDUCE(total, plus, 0.0f, bounded_exp(v - peak))
    const vec norm = LOG ? log(total) : 1.0f / total;
    EACH_DEPTH(d) WRITE_AT(d, LOG ? READ_AT(d) - peak - norm : bounded_exp(READ_AT(d) - peak) * norm);
  }
}
