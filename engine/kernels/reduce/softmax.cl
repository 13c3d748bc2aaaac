// Softmax over the folded axes, or its logarithm if LOG.

#include "along_axes.cl"

VECTORISED kernel void softmax(ARGUMENTS) {
  BEGIN_FOLD {
    FOLD(peak, at_least, -FLT_MAX, v)
    FOLD(total, plus, 0.0f, bounded_exp(v - peak))
    const vec norm = LOG ? log(total) : 1.0f / total;
    EACH_DEPTH(d) GIVE(d, LOG ? TAKE(d) - peak - norm : bounded_exp(TAKE(d) - peak) * norm);
  }
}
