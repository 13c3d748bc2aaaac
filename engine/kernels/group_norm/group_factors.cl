// The second launch of a group norm. x holds the moments from group_moments.cl.
// y is [image][2][width]: for each channel, its group's mean, and gamma over its group's deviation.
// A cell is one group of one image. A team of TEAM work-items takes `span` cells.

#define MEMBERS (channels / groups)
#define RUN_LENGTH(run) (float)min(run_pixels, area - (run) * run_pixels)
#define MOMENT(run, order) GET(x, (2 * (image * runs + (run)) + order) * width + channel)

#if TEAM > 1
// Neighbouring work-items read neighbouring channels.
#define EACH_MOMENT                                                                      \
  for (int i = member, run, channel;                                                     \
       run = i / MEMBERS, channel = first_channel + i % MEMBERS, run < runs; i += TEAM)
#define ADD_UP_TEAM(total, pass)        \
  partial_sums[pass][member] = total;   \
  barrier(CLK_LOCAL_MEM_FENCE);         \
  total = 0.0f;                         \
  _Pragma("unroll 8") for (int i = 0; i < TEAM; i++) total += partial_sums[pass][i];
// There is a work-group for each cell. PoCL is very slow to compile a barrier in a loop.
#define EACH_CELL const int cell = first;
#else
#define EACH_MOMENT                    \
  for (int run = 0; run < runs; run++) \
    for (int channel = first_channel; channel < first_channel + MEMBERS; channel++)
#define ADD_UP_TEAM(total, pass)
#define EACH_CELL for (int cell = first; cell < min(first + span, cells); cell++)
#endif

KERNEL(group_factors) {
#if TEAM > 1
  LOCAL(float, partial_sums, 2, [TEAM]);
#endif
  const int member = GLOBAL_ID % TEAM, first = GLOBAL_ID / TEAM * span;
  const float count = (float)area * MEMBERS;
  EACH_CELL {
    const int image = cell / groups, first_channel = (cell - image * groups) * MEMBERS;
    const float pivot = GET(x, 2 * image * runs * width + first_channel);
    float sum = 0.0f, squares = 0.0f;
    EACH_MOMENT sum += (MOMENT(run, 0) - pivot) * RUN_LENGTH(run);
    ADD_UP_TEAM(sum, 0)
    const float mean = pivot + sum / count;
    EACH_MOMENT {
      const float distance = MOMENT(run, 0) - mean;
      squares += MOMENT(run, 1) + distance * distance * RUN_LENGTH(run);
    }
    ADD_UP_TEAM(squares, 1)
    const float factor = rsqrt(squares / count + EPS);
    for (int channel = first_channel + member; channel < first_channel + MEMBERS; channel += TEAM) {
      PUT(y, 2 * image * width + channel, mean);
      PUT(y, (2 * image + 1) * width + channel, factor * gamma[channel]);
    }
  }
}
