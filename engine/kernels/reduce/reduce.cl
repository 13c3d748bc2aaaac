// y = the COMBINE of x over the reduced axes, divided by `divisor`.

#include "along_axes.cl"

KERNEL(reduce) {
  EACH_CELL {
    REDUCE(total, COMBINE, NEUTRAL, v)
    if (member == 0) WRITE(y, PLACE(y, 0), ALONG ? 1 : length - START(0), total / (float)divisor);
  }
}
