// Non-maximum suppression of one class, for any strides. x holds any two opposite corners of each box.
// A TEAM of work-items, which is one work-group, takes one item of the batch. Each member keeps a
// list of its boxes that still compete, in every TEAM-th entry of `rivals`. In each round it drops
// those that the last winner overlaps by more than MAX_OVERLAP, and offers the best of the rest.
// The best offer wins, and of equal scores the lowest index.

#if TEAM > 1
#define SYNCHRONISE barrier(CLK_GLOBAL_MEM_FENCE)
#else
#define SYNCHRONISE
#endif
#define EDGE(box, edge) GET(x, item * x_0 + (box) * x_1 + (edge) * x_2)
#define CORNERS(box) (float4)(EDGE(box, 0), EDGE(box, 1), EDGE(box, 2), EDGE(box, 3))
#define SCORE(box) GET(scores, item * scores_0 + (box) * scores_2)
#define RIVAL(n) rivals[rivals_offset + item * length + member + (n) * TEAM]

INLINE float4 ordered(float4 box) { return (float4)(fmin(box.lo, box.hi), fmax(box.lo, box.hi)); }

INLINE bool overlaps_too_much(float4 a, float4 b) {
  const float2 common = fmin(a.hi, b.hi) - fmax(a.lo, b.lo), a_size = a.hi - a.lo, b_size = b.hi - b.lo;
  if (!(common.x > 0.0f && common.y > 0.0f)) return false;
  const float shared = common.x * common.y;
  return shared / (a_size.x * a_size.y + b_size.x * b_size.y - shared) > MAX_OVERLAP;
}

#if TEAM > 1
KERNEL_IN_GROUPS(suppress, TEAM) {
#else
KERNEL(suppress) {
#endif
  const int item = GROUP_ID, member = LOCAL_ID, offers = item * TEAM;
  int alive = 0;
  for (int box = member; box < length; box += TEAM)
    if (SCORE(box) > MIN_SCORE) RIVAL(alive++) = box;

  // The loop has a fixed length, so that all members plainly meet the same barriers.
  int kept = 0, winner = -1;
  float4 winning_box = 0.0f;
  for (int turn = 0; turn < wanted; turn++) {
    int leader = -1, survivors = 0;
    float best = MIN_SCORE;
    for (int n = 0; n < alive; n++) {
      const int box = RIVAL(n);
      if (box == winner || overlaps_too_much(winning_box, ordered(CORNERS(box)))) continue;
      RIVAL(survivors++) = box;
      const float score = SCORE(box);
      leader = score > best ? box : leader;
      best = fmax(score, best);
    }
    alive = survivors;
    leaders[leaders_offset + offers + member] = leader;
    best_scores[best_scores_offset + offers + member] = best;
    SYNCHRONISE;

    for (int other = 0; other < TEAM && kept == turn; other++) {
      const int box = leaders[leaders_offset + offers + other];
      const float score = best_scores[best_scores_offset + offers + other];
      leader = score > best || (score == best && box < leader) ? box : leader;
      best = fmax(score, best);
    }
    SYNCHRONISE;
    if (leader >= 0) {
      winner = leader;
      winning_box = ordered(CORNERS(winner));
      if (member == 0) {
        UNROLLED (int edge = 0; edge < 4; edge++) PUT(y, item * y_0 + kept * y_1 + edge * y_2, EDGE(winner, edge));
        PUT(kept_scores, item * kept_scores_0 + kept * kept_scores_1, best);
        PUT(kept_indices, item * kept_indices_0 + kept * kept_indices_1, winner);
      }
      kept++;
    }
  }

  for (int row = member; row < room; row += TEAM) {
    PUT(kept_classes, item * kept_classes_0 + row * kept_classes_1, 0);
    if (row < kept) continue;
    UNROLLED (int edge = 0; edge < 4; edge++) PUT(y, item * y_0 + row * y_1 + edge * y_2, 0);
    PUT(kept_scores, item * kept_scores_0 + row * kept_scores_1, 0);
    PUT(kept_indices, item * kept_indices_0 + row * kept_indices_1, 0);
  }
  if (member == 0) PUT(total, item * total_0, kept);
}
