// recurrent.c: TensorFlow 1's fused LSTM and GRU cells. The whole-sequence ops are unrolled, and
// stay out of clusters so that all their time steps share the same kernels.
#include "ops/lib/formula.h"

// The outputs of an LSTM step, in the ops' order: the input gate, the cell state, the forget and
// output gates, the cell input and output, and the hidden state.
enum { I, CS, F, O, CI, CO, H, STEP_VALUES };

// The inputs common to all LSTM ops. The gradient ops take a step's outputs after these.
enum { X, CS_PREV, H_PREV, W, WCI, WCF, WCO, BIAS, LSTM_INPUTS };

// The variant: the order of the gates in the weights.
enum { ICFO, IFCO };
static const int gate_orders[][4] = {[ICFO] = {I, CI, F, O}, [IFCO] = {I, F, CI, O}};

static tfcl_value hconcat(tfcl_builder *b, tfcl_value left, tfcl_value right) {
  return tfcl_concat(b, (tfcl_value[]){left, right}, 2, 1);
}

static tfcl_value matmul_transposed(tfcl_builder *b, tfcl_value x, tfcl_value weights) {
  return tfcl_dot(b, x, tfcl_move_axis(b, weights, 0, 1), 0, 1);
}

// The gradients of sigmoid and tanh, given their output `y`.
static tfcl_value sigmoid_grad(tfcl_builder *b, tfcl_value y, tfcl_value dy) {
  return tfcl_mul(b, tfcl_mul(b, y, tfcl_one_minus(b, y)), dy);
}

static tfcl_value tanh_grad(tfcl_builder *b, tfcl_value y, tfcl_value dy) {
  return tfcl_mul(b, tfcl_one_minus(b, tfcl_square(b, y)), dy);
}

// Checks the shapes of a step's input and state, and of the weights and bias for `gates` gates.
static bool check_layer(tfcl_builder *b, tfcl_value x, tfcl_value h, tfcl_value w, tfcl_value bias,
                        int gates) {
  int64_t cells = h->shape.dims[1];
  tfcl_require_rank(b, x, 2, "a step's input");
  tfcl_require_shape(b, h, TFCL_SHAPE(x->shape.dims[0], cells), "h_prev");
  tfcl_require_shape(b, w, TFCL_SHAPE(x->shape.dims[1] + cells, gates * cells), "the weights");
  return tfcl_require_shape(b, bias, TFCL_SHAPE(gates * cells), "the bias");
}

static tfcl_value dense(tfcl_builder *b, tfcl_value x, tfcl_value h, tfcl_value w,
                        tfcl_value bias) {
  return tfcl_add(b, tfcl_dot(b, hconcat(b, x, h), w, 0, 1), bias);
}

static bool check_lstm(tfcl_builder *b, const tfcl_value *in) {
  for (int k = WCI; k <= WCO; k++)
    tfcl_require_shape(b, in[k], TFCL_SHAPE(in[H_PREV]->shape.dims[1]), "a peephole");
  tfcl_require_shape(b, in[CS_PREV], in[H_PREV]->shape, "cs_prev");
  return check_layer(b, in[X], in[H_PREV], in[W], in[BIAS], 4);
}

// Adds x * weights if the op has peepholes.
static tfcl_value add_peephole(tfcl_builder *b, const tfcl_args *args, tfcl_value sum, tfcl_value x,
                               tfcl_value weights) {
  return tfcl_int_attr(args, "use_peephole") ? tfcl_add(b, sum, tfcl_mul(b, x, weights)) : sum;
}

static void lstm_step(tfcl_builder *b, const tfcl_args *args, const tfcl_value *in,
                      tfcl_value *out) {
  tfcl_value gates = dense(b, in[X], in[H_PREV], in[W], in[BIAS]);
  int64_t cells = in[H_PREV]->shape.dims[1];
  for (int k = 0; k < 4; k++)
    out[gate_orders[args->def->variant][k]] = tfcl_slice(b, gates, 1, k * cells, cells);
  out[I] = tfcl_sigmoid(b, add_peephole(b, args, out[I], in[CS_PREV], in[WCI]));
  out[F] = tfcl_add(b, out[F], tfcl_real_attr(b, args, "forget_bias", gates));
  out[F] = tfcl_sigmoid(b, add_peephole(b, args, out[F], in[CS_PREV], in[WCF]));
  out[CI] = tfcl_unary(b, TFCL_TANH, out[CI]);
  out[CS] = tfcl_add(b, tfcl_mul(b, out[I], out[CI]), tfcl_mul(b, out[F], in[CS_PREV]));
  double limit = tfcl_attr_of(args, "cell_clip")->real;
  if (limit > 0) out[CS] = tfcl_clip(b, out[CS], -limit, limit);
  out[O] = tfcl_sigmoid(b, add_peephole(b, args, out[O], out[CS], in[WCO]));
  out[CO] = tfcl_unary(b, TFCL_TANH, out[CS]);
  out[H] = tfcl_mul(b, out[O], out[CO]);
}

// Returns the gradient of the gates. `grads` is indexed like `in`: this sets its entry for the
// previous cell state, and accumulates into those for the peephole weights.
static tfcl_value lstm_step_grad(tfcl_builder *b, const tfcl_args *args, const tfcl_value *in,
                                 const tfcl_value *step, tfcl_value dcs, tfcl_value dh,
                                 tfcl_value *grads) {
  tfcl_value d[STEP_VALUES], gates[4];
  d[O] = sigmoid_grad(b, step[O], tfcl_mul(b, dh, step[CO]));
  dcs = add_peephole(b, args, tfcl_add(b, tanh_grad(b, step[CO], tfcl_mul(b, dh, step[O])), dcs),
                     d[O], in[WCO]);
  d[CI] = tanh_grad(b, step[CI], tfcl_mul(b, dcs, step[I]));
  d[F] = sigmoid_grad(b, step[F], tfcl_mul(b, dcs, in[CS_PREV]));
  d[I] = sigmoid_grad(b, step[I], tfcl_mul(b, dcs, step[CI]));
  grads[CS_PREV] = add_peephole(
      b, args, add_peephole(b, args, tfcl_mul(b, dcs, step[F]), d[I], in[WCI]), d[F], in[WCF]);
  tfcl_value dw_peephole[] = {tfcl_mul(b, d[I], in[CS_PREV]), tfcl_mul(b, d[F], in[CS_PREV]),
                              tfcl_mul(b, d[O], step[CS])};
  for (int k = 0; k < 3 && tfcl_int_attr(args, "use_peephole"); k++)
    grads[WCI + k] = tfcl_add(b, grads[WCI + k], tfcl_reduce(b, TFCL_ADD, dw_peephole[k], 1));
  for (int k = 0; k < 4; k++) gates[k] = d[gate_orders[args->def->variant][k]];
  return tfcl_concat(b, gates, 4, 1);
}

static void zero_grads(tfcl_builder *b, const tfcl_value *in, tfcl_value *grads) {
  for (int k = 0; k < LSTM_INPUTS; k++) grads[k] = tfcl_zeros(b, in[k]->dtype, in[k]->shape);
}

static tfcl_value lstm_cell(tfcl_builder *b, const tfcl_args *args) {
  if (check_lstm(b, args->in)) lstm_step(b, args, args->in, args->out);
  return args->out[0];
}

static tfcl_value lstm_cell_grad(tfcl_builder *b, const tfcl_args *args) {
  const tfcl_value *in = args->in, *step = in + LSTM_INPUTS;
  tfcl_value grads[LSTM_INPUTS];
  for (int k = LSTM_INPUTS; k < args->inputs; k++)
    tfcl_require_shape(b, in[k], in[H_PREV]->shape, "a gate or state");
  if (!check_lstm(b, in)) return in[X];
  zero_grads(b, in, grads);
  args->out[1] =
      lstm_step_grad(b, args, in, step, in[args->inputs - 2], in[args->inputs - 1], grads);
  for (int k = 0; k < 3; k++) args->out[2 + k] = grads[WCI + k];
  return grads[CS_PREV];
}

// Fills `in` with the first step's inputs, and returns the number of time steps.
static int64_t begin_sequence(tfcl_builder *b, const tfcl_args *args, tfcl_value *in) {
  tfcl_value x = args->in[1 + X];
  int64_t steps = tfcl_const_int(b, args->in[0], "seq_len_max");
  for (int k = 0; k < LSTM_INPUTS; k++) in[k] = args->in[1 + k];
  tfcl_require_rank(b, x, 3, "x");
  tfcl_require(b, steps >= 0 && steps <= x->shape.dims[0], "seq_len_max lies outside x");
  in[X] = tfcl_zeros(b, x->dtype, tfcl_without_axis(&x->shape, 0));
  return check_lstm(b, in) ? steps : 0;
}

// Stacks the values of the time steps, and pads with zeros to the length of the sequence.
static tfcl_value stack_steps(tfcl_builder *b, const tfcl_args *args, const tfcl_value *values,
                              int64_t steps, tfcl_value like) {
  tfcl_shape shape = tfcl_with_axis(&like->shape, 0, args->in[1 + X]->shape.dims[0]);
  if (!steps || b->error) return tfcl_zeros(b, like->dtype, shape);
  return tfcl_pad(b, tfcl_stack(b, values, (int)steps, 0), tfcl_number(b, like, 0), shape,
                  (tfcl_pad_attrs){0});
}

static tfcl_value lstm_sequence(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value in[LSTM_INPUTS], step[STEP_VALUES];
  int64_t steps = begin_sequence(b, args, in);
  tfcl_value *history = TFCL_NEW(b->arena, tfcl_value, STEP_VALUES * steps);
  for (int64_t t = 0; t < steps; t++) {
    in[X] = tfcl_index_axis(b, args->in[1 + X], 0, t);
    lstm_step(b, args, in, step);
    in[CS_PREV] = step[CS], in[H_PREV] = step[H];
    for (int k = 0; k < STEP_VALUES; k++) history[k * steps + t] = step[k];
  }
  for (int k = 0; k < STEP_VALUES; k++)
    args->out[k] = stack_steps(b, args, history + k * steps, steps, in[H_PREV]);
  return args->out[0];
}

static tfcl_value lstm_sequence_grad(tfcl_builder *b, const tfcl_args *args) {
  enum { DCS = STEP_VALUES, DH, SEQUENCES };
  const tfcl_value *sequences = args->in + 1 + LSTM_INPUTS;
  tfcl_value in[LSTM_INPUTS], step[SEQUENCES], *grads = args->out;
  int64_t steps = begin_sequence(b, args, in), width = in[X]->shape.dims[1];
  tfcl_value *dx = TFCL_NEW(b->arena, tfcl_value, steps);
  for (int k = 0; k < SEQUENCES; k++)
    tfcl_require_shape(b, sequences[k],
                       tfcl_with_axis(&in[H_PREV]->shape, 0, args->in[1 + X]->shape.dims[0]),
                       "a sequence");
  zero_grads(b, in, grads);
  for (int64_t t = steps - 1; t >= 0 && !b->error; t--) {
    for (int k = 0; k < SEQUENCES; k++) step[k] = tfcl_index_axis(b, sequences[k], 0, t);
    in[CS_PREV] = t ? tfcl_index_axis(b, sequences[CS], 0, t - 1) : args->in[1 + CS_PREV];
    in[H_PREV] = t ? tfcl_index_axis(b, sequences[H], 0, t - 1) : args->in[1 + H_PREV];
    tfcl_value gates = lstm_step_grad(b, args, in, step, tfcl_add(b, step[DCS], grads[CS_PREV]),
                                      tfcl_add(b, step[DH], grads[H_PREV]), grads);
    tfcl_value xh = hconcat(b, tfcl_index_axis(b, args->in[1 + X], 0, t), in[H_PREV]),
               dxh = matmul_transposed(b, gates, in[W]);
    dx[t] = tfcl_slice(b, dxh, 1, 0, width);
    grads[H_PREV] = tfcl_slice(b, dxh, 1, width, in[H_PREV]->shape.dims[1]);
    grads[W] = tfcl_add(b, grads[W], tfcl_dot(b, tfcl_move_axis(b, xh, 0, 1), gates, 0, 1));
    grads[BIAS] = tfcl_add(b, grads[BIAS], tfcl_reduce(b, TFCL_ADD, gates, 1));
  }
  return stack_steps(b, args, dx, steps, in[X]);
}

// The GRU ops' inputs: x, h, then weights and biases for the reset and update gates and for the
// candidate. The gradient op also takes r, u, c, and the gradient of the new state.
enum { GRU_X, GRU_H, W_RU, W_C, B_RU, B_C, R, U, C, GRU_DH };

static bool check_gru(tfcl_builder *b, const tfcl_args *args) {
  const tfcl_value *in = args->in;
  for (int k = R; k < args->inputs; k++)
    tfcl_require_shape(b, in[k], in[GRU_H]->shape, "a gate or state");
  return check_layer(b, in[GRU_X], in[GRU_H], in[W_RU], in[B_RU], 2) &&
         check_layer(b, in[GRU_X], in[GRU_H], in[W_C], in[B_C], 1);
}

static tfcl_value gru_cell(tfcl_builder *b, const tfcl_args *args) {
  const tfcl_value *in = args->in, x = in[GRU_X], h = in[GRU_H];
  if (!check_gru(b, args)) return x;
  int64_t cells = h->shape.dims[1];
  tfcl_value gates = tfcl_sigmoid(b, dense(b, x, h, in[W_RU], in[B_RU])),
             r = tfcl_slice(b, gates, 1, 0, cells);
  tfcl_value u = args->out[1] = tfcl_slice(b, gates, 1, cells, cells);
  tfcl_value c = args->out[2] =
      tfcl_unary(b, TFCL_TANH, dense(b, x, tfcl_mul(b, h, r), in[W_C], in[B_C]));
  args->out[3] = tfcl_add(b, tfcl_mul(b, u, tfcl_sub(b, h, c)), c);
  return r;
}

static tfcl_value gru_cell_grad(tfcl_builder *b, const tfcl_args *args) {
  const tfcl_value *in = args->in, h = in[GRU_H], dh = in[GRU_DH];
  if (!check_gru(b, args)) return h;
  int64_t width = in[GRU_X]->shape.dims[1], cells = h->shape.dims[1];
  tfcl_value dc = args->out[2] = tanh_grad(b, in[C], tfcl_mul(b, dh, tfcl_one_minus(b, in[U])));
  tfcl_value dxh_c = matmul_transposed(b, dc, in[W_C]), dhr = tfcl_slice(b, dxh_c, 1, width, cells);
  args->out[3] = hconcat(b, sigmoid_grad(b, in[R], tfcl_mul(b, dhr, h)),
                         sigmoid_grad(b, in[U], tfcl_mul(b, dh, tfcl_sub(b, h, in[C]))));
  tfcl_value dxh_ru = matmul_transposed(b, args->out[3], in[W_RU]);
  tfcl_value direct = tfcl_add(b, tfcl_mul(b, dhr, in[R]), tfcl_mul(b, dh, in[U]));
  args->out[1] = tfcl_add(b, tfcl_slice(b, dxh_ru, 1, width, cells), direct);
  return tfcl_slice(b, tfcl_add(b, dxh_ru, dxh_c), 1, 0, width);
}

const tfcl_op_def tfcl_recurrent_ops[] = {
    {"LSTMBlockCell", lstm_cell, TFCL_FLOATS, ICFO},
    {"LSTMBlockCellGrad", lstm_cell_grad, TFCL_FLOATS, ICFO},
    {"BlockLSTM", lstm_sequence, TFCL_FLOATS, ICFO, TFCL_ARG(0), TFCL_NO_CLUSTER},
    {"BlockLSTMV2", lstm_sequence, TFCL_FLOATS, IFCO, TFCL_ARG(0), TFCL_NO_CLUSTER},
    {"BlockLSTMGrad", lstm_sequence_grad, TFCL_FLOATS, ICFO, TFCL_ARG(0), TFCL_NO_CLUSTER},
    {"BlockLSTMGradV2", lstm_sequence_grad, TFCL_FLOATS, IFCO, TFCL_ARG(0), TFCL_NO_CLUSTER},
    {"GRUBlockCell", gru_cell, TFCL_FLOATS},
    {"GRUBlockCellGrad", gru_cell_grad, TFCL_FLOATS},
    {0},
};
