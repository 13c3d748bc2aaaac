// y = the COMBINE of x over the reduced axes, divided by `divisor`.

#include "along_axes.cl"

KERNEL(reduce) {
  EACH_CELL {
    REDUCE(total, COMBINE, NEUTRAL, v)
    if (member == 0) WRITE(y, OFFSET(y, 0), LANES_ARE_REDUCED ? 1 : length - START(0), total / (float)divisor);
  }
}
