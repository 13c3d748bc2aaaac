// The second of attention's three launches: the softmax of each row of scores in x, which are
// already multiplied by log2(e). The padding of y's rows gets zeros. A cell is one row. LANES is 4.

#define EACH_VECTOR(key) ROLLED (int key = 0; key < key_count; key += 4)
#define IS_KEY(key) (LANE < key_count - (key))
#define SCORES(key) LOAD(x, row * score_pitch + (key))
#define WEIGHTS(key) (IS_KEY(key) ? power_of_two(at_least(SCORES(key) - peak, -100.0f)) : 0.0f)

KERNEL(attention_softmax) {
  EACH_ROW(row) {
    vec peak = -FLT_MAX, totals = 0.0f;
    EACH_VECTOR(key) peak = IS_KEY(key) ? at_least(SCORES(key), peak) : peak;
    peak = at_least(peak, peak.zwxy);
    peak = at_least(peak, peak.yxwz);
    EACH_VECTOR(key) totals += WEIGHTS(key);
    const float factor = 1.0f / lane_sum(totals);
    EACH_VECTOR(key) STORE(y, row * score_pitch + key, WEIGHTS(key) * factor);
  }
}
