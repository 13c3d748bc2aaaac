// y = the COMBINE of x over the folded axes, divided by `divisor`.

#include "along_axes.cl"

VECTORISED kernel void reduce(ARGUMENTS) {
  BEGIN_FOLD {
    FOLD(total, COMBINE, NEUTRAL, v)
    if (member == 0) WRITE(y, PLACE(y, 0), ALONG ? 1 : length - START(0), total / (float)divisor);
  }
}
