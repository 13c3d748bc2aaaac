// Lists the indices of the elements of each row of x that are not 0, and pads the list with zeros.
// A TEAM of work-items, which is one work-group, takes one row. Each member counts a `run` of its
// elements, and then writes their indices after those of the members before it.

#if TEAM > 1
KERNEL_IN_GROUPS(non_zero, TEAM) {
#else
KERNEL(non_zero) {
#endif
  const int item = GROUP_ID, member = LOCAL_ID;
  const int first = min(member * run, length), end = min(first + run, length);
  int own = 0;
  for (int i = first; i < end; i++) own += GET(x, item * x_0 + i * x_1) != 0.0f;
  counts[counts_offset + item * TEAM + member] = own;
#if TEAM > 1
  barrier(CLK_GLOBAL_MEM_FENCE);
#endif

  int next = 0, found = 0;
  for (int other = 0; other < TEAM; other++) {
    const int count = counts[counts_offset + item * TEAM + other];
    next += other < member ? count : 0;
    found += count;
  }
  for (int i = first; i < end; i++)
    if (GET(x, item * x_0 + i * x_1) != 0.0f) PUT(y, item * y_0 + next++ * y_1, i);
  for (int i = found + member; i < length; i += TEAM) PUT(y, item * y_0 + i * y_1, 0);
  if (member == 0) PUT(total, item * total_0, found);
}
