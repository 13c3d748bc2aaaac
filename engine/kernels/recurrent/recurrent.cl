// Runs an LSTM (GATES 4) or a GRU (GATES 3) over all steps, for any strides.
// A TEAM of work-items, which is one work-group, runs one direction of one item of the batch.
// x holds each gate's product with the step's input. `state` has these rows of whole vectors for
// each team: the hidden state, the cell state, the hidden state after a GRU's reset gate, and each
// gate's product with the hidden state.
// RESETS_PRODUCT: a GRU's reset gate multiplies its candidate's product, and not the hidden state.

#define HIDDEN_ROW 0
#define CELL_ROW 1
#define RESET_ROW 2
#define AT(row, v) (((sequence * (STATE_ROWS + GATES) + (row)) * vectors + (v)) * LANES)
#define EACH_VECTOR(v, first, end) for (int v = (first) + LOCAL_ID; v < (end); v += TEAM)
#define LEFT(v) (hidden - (v) * LANES)
#define GIVEN(gate, v) READ(x, x_start + (gate) * x_gate + (v) * LANES * x_stride, LEFT(v))
#define GATE(gate, v) (GIVEN(gate, v) + LOAD(state, AT(STATE_ROWS + (gate), v)))
#define STATE_OF(t, v) (item * t##_item + direction * t##_direction + (v) * LANES * t##_stride)

#if TEAM > 1
#define SYNCHRONISE barrier(CLK_GLOBAL_MEM_FENCE)
#else
#define SYNCHRONISE
#endif

// Multiplies one row of the state by the weights of some gates. Four sums hide the latency.
#define TERM(sum, i) \
  sum = MAD(LOAD(weights, start + (i) * input_stride), (vec)GET(state, inputs + (i)), sum)
#define MULTIPLY(row, first_gate, end_gate)                                       \
  EACH_VECTOR(v, (first_gate) * vectors, (end_gate) * vectors) {                  \
    const int start = direction * GATES * vectors * LANES * hidden + v * vector_stride; \
    const int inputs = AT(row, 0);                                                \
    vec a = 0.0f, b = 0.0f, c = 0.0f, d = 0.0f;                                   \
    int i = 0;                                                                    \
    for (; i + 4 <= hidden; i += 4) {                                             \
      TERM(a, i); TERM(b, i + 1); TERM(c, i + 2); TERM(d, i + 3);                 \
    }                                                                             \
    for (; i < hidden; i++) TERM(a, i);                                           \
    STORE(state, AT(STATE_ROWS, v), (a + b) + (c + d));                           \
  }                                                                               \
  SYNCHRONISE

INLINE vec gate_sigmoid(vec v) { return times_sigmoid((vec)1.0f, v); }
INLINE vec gate_tanh(vec v) { return times_sigmoid((vec)2.0f, 2.0f * v) - 1.0f; }

#if TEAM > 1
KERNEL_IN_GROUPS(recurrent, TEAM) {
#else
KERNEL(recurrent) {
#endif
  const int sequence = GROUP_ID, item = sequence / directions, direction = sequence % directions;
  EACH_VECTOR(v, 0, vectors) {
    STORE(state, AT(HIDDEN_ROW, v), READ(first_hidden, STATE_OF(first_hidden, v), LEFT(v)));
#if GATES == 4
    STORE(state, AT(CELL_ROW, v), READ(first_cell, STATE_OF(first_cell, v), LEFT(v)));
#endif
  }
  SYNCHRONISE;

  for (int done = 0; done < steps; done++) {
    const int now = backward_bits >> direction & 1 ? steps - 1 - done : done;
    const int x_start = item * x_item + now * x_step + direction * x_direction;
#if GATES == 4 || RESETS_PRODUCT
    MULTIPLY(HIDDEN_ROW, 0, GATES);
#else
    MULTIPLY(HIDDEN_ROW, 0, 2);
    EACH_VECTOR(v, 0, vectors)
      STORE(state, AT(RESET_ROW, v), gate_sigmoid(GATE(1, v)) * LOAD(state, AT(HIDDEN_ROW, v)));
    SYNCHRONISE;
    MULTIPLY(RESET_ROW, 2, 3);
#endif

    EACH_VECTOR(v, 0, vectors) {
#if GATES == 4
      vec cell = gate_sigmoid(GATE(2, v)) * LOAD(state, AT(CELL_ROW, v));
      cell += gate_sigmoid(GATE(0, v)) * gate_tanh(GATE(3, v));
      if (CELL_CLIP > 0.0f) cell = between(cell, (vec)-CELL_CLIP, (vec)CELL_CLIP);
      STORE(state, AT(CELL_ROW, v), cell);
      if (done == steps - 1) WRITE(last_cell, STATE_OF(last_cell, v), LEFT(v), cell);
      const vec next = gate_sigmoid(GATE(1, v)) * gate_tanh(cell);
#else
      vec product = LOAD(state, AT(STATE_ROWS + 2, v));
#if RESETS_PRODUCT
      product = gate_sigmoid(GATE(1, v)) * (product + LOAD(bias, (direction * vectors + v) * LANES));
#endif
      const vec candidate = gate_tanh(GIVEN(2, v) + product);
      const vec update = gate_sigmoid(GATE(0, v));
      const vec next = MAD(update, LOAD(state, AT(HIDDEN_ROW, v)) - candidate, candidate);
#endif
      STORE(state, AT(HIDDEN_ROW, v), next);
      WRITE(y, STATE_OF(y, v) + now * y_step, LEFT(v), next);
    }
    SYNCHRONISE;
  }
}
