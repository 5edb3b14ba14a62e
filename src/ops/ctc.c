// ctc.c: the connectionist temporal classification loss and its gradient, by the forward-backward
// algorithm on logarithms (Graves et al., 2006).
//
// A sequence of n labels has 2n + 1 *states*: its labels, with a blank around each. The states of
// all sequences lie end to end in one vector. So no shape depends on the longest label sequence.
#include <math.h>

#include "ir/block.h"
#include "ops/lib/indexing.h"

// The variant says which class is the blank.
enum { BLANK_LAST, BLANK_FIRST };

static tfcl_value exclusive_sums(tfcl_builder *b, tfcl_value x) {
  return tfcl_sub(b, tfcl_scan(b, TFCL_ADD, x, 0), x);
}

static bool require_arguments(tfcl_builder *b, const tfcl_args *args) {
  const tfcl_shape *logits = &args->in[0]->shape, *indices = &args->in[1]->shape;
  tfcl_require(b, logits->rank == 3, "inputs is not a 3-Tensor");
  tfcl_require(b, indices->rank == 2 && indices->dims[1] == 2,
               "labels_indices is not a matrix with 2 columns");
  tfcl_require_shape(b, args->in[2], TFCL_SHAPE(indices->dims[0]), "labels_values");
  tfcl_require_shape(b, args->in[3], TFCL_SHAPE(logits->dims[1]), "sequence_length");
  tfcl_require(b, logits->dims[0], "Max time or first dimension of input cannot be 0");
  tfcl_require(b, logits->dims[1], "batch_size must not be 0");
  return tfcl_require(b, logits->dims[2], "there must be a class for the blank");
}

// The sparse labels. Each has an entry in these vectors.
typedef struct {
  tfcl_value sequences, classes;
  tfcl_value kept;  // As int32: whether it is neither null nor a collapsed repeat.
} labels;

// A label beyond the classes is null, and may pad the end of a sequence.
static labels read_labels(tfcl_builder *b, const tfcl_args *args) {
  const int64_t *dims = args->in[0]->shape.dims;
  tfcl_value rows = tfcl_index_axis(b, args->in[1], 1, 0), classes = args->in[2];
  tfcl_value columns = tfcl_index_axis(b, args->in[1], 1, 1),
             previous_rows = tfcl_previous(b, rows, -1);
  tfcl_value continues = tfcl_eq(b, previous_rows, rows);
  tfcl_value previous_columns = tfcl_where_else(b, continues, tfcl_previous(b, columns, -1), -1);
  tfcl_value in_order =
      tfcl_and(b, tfcl_le(b, previous_rows, rows), tfcl_lt(b, previous_columns, columns));
  tfcl_assert(
      b, tfcl_and(b, in_order, tfcl_in_range(b, rows, dims[1])), rows, TFCL_INVALID_ARGUMENT,
      "label SparseTensor is not valid: an index in batch {} is out of bounds or out of order");
  int least = args->def->variant == BLANK_FIRST;
  tfcl_assert(b, tfcl_le(b, tfcl_number(b, classes, least), classes), rows, TFCL_INVALID_ARGUMENT,
              "All labels must be %s integers, batch: {}", least ? "positive" : "nonnegative");
  tfcl_value kept = tfcl_lt(b, classes, tfcl_integer(b, TFCL_I32, dims[2] - 1 + least));
  tfcl_value follows_null = tfcl_and(b, continues, tfcl_not(b, tfcl_previous(b, kept, true)));
  tfcl_assert(b, tfcl_not(b, tfcl_and(b, kept, follows_null)), rows, TFCL_INVALID_ARGUMENT,
              "Saw a non-null label following a null label, batch: {}");
  tfcl_value repeats = tfcl_and(b, continues, tfcl_eq(b, classes, tfcl_previous(b, classes, -1)));
  if (tfcl_int_attr(args, "preprocess_collapse_repeated"))
    kept = tfcl_and(b, kept, tfcl_not(b, repeats));
  return (labels){rows, classes, tfcl_convert(b, kept, TFCL_I32)};
}

static tfcl_value sum_by_sequence(tfcl_builder *b, const tfcl_args *args, const labels *l,
                                  tfcl_value x) {
  return tfcl_put(b, TFCL_ADD, tfcl_zeros(b, TFCL_I32, args->in[3]->shape), l->sequences, x);
}

// Each sequence's number of time steps, or 0 if it is ignored.
static tfcl_value read_durations(tfcl_builder *b, const tfcl_args *args, const labels *l) {
  tfcl_value durations = args->in[3], batch = tfcl_iota(b, TFCL_I32, durations->shape, 0);
  tfcl_value counts = sum_by_sequence(b, args, l, tfcl_number(b, durations, 1));
  tfcl_assert(b, tfcl_in_range(b, durations, args->in[0]->shape.dims[0] + 1), batch,
              TFCL_INVALID_ARGUMENT, "sequence_length({}) is negative, or beyond the inputs");
  if (args->def->variant == BLANK_LAST)
    tfcl_assert(b, tfcl_convert(b, counts, TFCL_BOOL), batch, TFCL_INVALID_ARGUMENT,
                "Labels length is zero in batch {}");
  tfcl_value fits = tfcl_le(b, counts, durations);
  if (!tfcl_int_attr(args, "ignore_longer_outputs_than_inputs"))
    tfcl_assert(b, fits, batch, TFCL_INVALID_ARGUMENT,
                "Not enough time for target transition sequence in batch {}; "
                "ignore_longer_outputs_than_inputs skips such a sequence");
  return tfcl_where_else(b, fits, durations, 0);
}

typedef struct {
  tfcl_value firsts, sizes;  // Per sequence: its first state, and how many it has.
  // Per state. There are as many as if every label were kept, and the spare ones come last.
  tfcl_value sequences, classes, is_blank;
} states;

static states find_states(tfcl_builder *b, const tfcl_args *args, const labels *l) {
  const int64_t *dims = args->in[0]->shape.dims;
  states s = {.sizes = tfcl_plus(b, tfcl_scaled(b, sum_by_sequence(b, args, l, l->kept), 2), 1)};
  s.firsts = exclusive_sums(b, s.sizes);
  tfcl_value zeros = tfcl_zeros(b, TFCL_I32, TFCL_SHAPE(2 * tfcl_size(l->kept) + dims[1]));
  tfcl_value marks = tfcl_put_with(b, TFCL_REPLACE, zeros, s.firsts,
                                   tfcl_iota(b, TFCL_I32, s.firsts->shape, 0), TFCL_NO_DUPLICATES);
  s.sequences = tfcl_scan(b, TFCL_MAX, marks, 0);
  tfcl_value places = tfcl_add(b, tfcl_plus(b, tfcl_scaled(b, exclusive_sums(b, l->kept), 2), 1),
                               tfcl_convert(b, l->sequences, TFCL_I32));
  places = tfcl_where_else(b, tfcl_convert(b, l->kept, TFCL_BOOL), places, -1);
  tfcl_value blank = tfcl_integer(b, TFCL_I32, args->def->variant == BLANK_FIRST ? 0 : dims[2] - 1);
  s.classes = tfcl_put_with(b, TFCL_REPLACE, tfcl_broadcast(b, blank, zeros->shape), places,
                            l->classes, TFCL_NO_DUPLICATES);
  s.is_blank = tfcl_eq(b, s.classes, blank);
  return s;
}

static tfcl_value log_sum_exp(tfcl_builder *b, const tfcl_value *terms, int count) {
  tfcl_value peak = tfcl_number(b, terms[0], -tfcl_largest_float(terms[0]->dtype));
  for (int k = 0; k < count; k++) peak = tfcl_max(b, peak, terms[k]);
  tfcl_value sum = tfcl_exp(b, tfcl_sub(b, terms[0], peak));
  for (int k = 1; k < count; k++) sum = tfcl_add(b, sum, tfcl_exp(b, tfcl_sub(b, terms[k], peak)));
  return tfcl_add(b, peak, tfcl_ln(b, sum));
}

// The backward pass is a forward pass over reversed states and times. So each vector of a pass has
// the forward one's entries, and then the backward one's in reverse.
static tfcl_value both_ways(tfcl_builder *b, tfcl_value forward, tfcl_value backward) {
  tfcl_value parts[] = {forward, tfcl_reverse(b, backward, tfcl_all_axes(backward))};
  return tfcl_concat(b, parts, 2, forward->shape.rank - 1);
}

typedef struct {
  tfcl_value start_times;
  tfcl_value at_start;    // The logarithm of 1 in the two states where a path may start, or of 0.
  tfcl_value allowed[3];  // Whether a path may stay in the state, or come from one or two before.
} transitions;

static transitions find_transitions(tfcl_builder *b, const tfcl_args *args, const states *s,
                                    tfcl_value durations) {
  tfcl_value before = tfcl_sub(b, tfcl_iota(b, TFCL_I32, s->classes->shape, 0),
                               tfcl_gather(b, s->firsts, s->sequences, 0));
  tfcl_value after =
      tfcl_sub(b, tfcl_plus(b, tfcl_gather(b, s->sizes, s->sequences, 0), -1), before);
  tfcl_value offsets = both_ways(b, before, after), classes = both_ways(b, s->classes, s->classes);
  tfcl_value is_blank = both_ways(b, s->is_blank, s->is_blank);
  tfcl_value merges = tfcl_integer(b, TFCL_BOOL, tfcl_int_attr(args, "ctc_merge_repeated"));
  tfcl_value needs_blank =
      tfcl_and(b, merges, tfcl_eq(b, classes, tfcl_shifted(b, classes, 2, -1)));
  tfcl_value times = tfcl_integer(b, TFCL_I32, args->in[0]->shape.dims[0]);
  tfcl_value padding = tfcl_sub(b, times, tfcl_gather(b, durations, s->sequences, 0));
  return (transitions){
      both_ways(b, tfcl_zeros(b, TFCL_I32, padding->shape), padding),
      tfcl_where_else(b, tfcl_in_range(b, offsets, 2), tfcl_number(b, args->in[0], 0), -INFINITY),
      {tfcl_or(b, merges, is_blank), tfcl_lt(b, tfcl_number(b, offsets, 0), offsets),
       tfcl_and(b, tfcl_lt(b, tfcl_number(b, offsets, 1), offsets),
                tfcl_not(b, tfcl_or(b, is_blank, needs_blank)))}};
}

// For each time and state: the log probability of the paths that arrive there, before its emission.
static tfcl_value sum_paths(tfcl_builder *b, const transitions *rules, tfcl_value emissions) {
  int64_t times = emissions->shape.dims[0];
  tfcl_value time, terms[3];
  tfcl_loop loop = tfcl_begin_tile_loop(b, tfcl_integer(b, TFCL_I32, times), &time);
  int paths = tfcl_carry(b, &loop, rules->at_start);
  for (int k = 0; k < 3; k++)
    terms[k] = tfcl_where_else(b, rules->allowed[k],
                               tfcl_shifted(b, loop.carried.at[paths].current, k, 0), -INFINITY);
  tfcl_value arrivals = tfcl_select(b, tfcl_eq(b, time, rules->start_times), rules->at_start,
                                    log_sum_exp(b, terms, 3));
  loop.carried.at[paths].next =
      tfcl_add(b, arrivals, tfcl_flatten(b, tfcl_slice_at(b, emissions, 0, time, 1)));
  int stack = tfcl_carry_stack(b, &loop, arrivals, times);
  tfcl_end_tile_loop(b, &loop);
  return loop.carried.at[stack].final;
}

// Per sequence: the log probability of its labels, from that of the paths through each state at
// the first time.
static tfcl_value log_likelihood(tfcl_builder *b, const states *s, tfcl_value through) {
  through = tfcl_index_axis(b, through, 0, 0);
  tfcl_value has_labels = tfcl_lt(b, tfcl_number(b, s->sizes, 1), s->sizes);
  tfcl_value second = tfcl_gather(b, through, tfcl_plus(b, s->firsts, 1), 0);
  tfcl_value terms[] = {tfcl_gather(b, through, s->firsts, 0),
                        tfcl_where_else(b, has_labels, second, -INFINITY)};
  return log_sum_exp(b, terms, 2);
}

// The gradient is each class's probability less the posteriors of its states. Without any path, the
// loss is infinite and the posteriors are 0.
static tfcl_value ctc_loss(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value logits = args->in[0];
  if (!require_arguments(b, args)) return logits;
  const int64_t *dims = logits->shape.dims;
  labels l = read_labels(b, args);
  tfcl_value durations = read_durations(b, args, &l);
  states s = find_states(b, args, &l);
  transitions rules = find_transitions(b, args, &s, durations);
  if (b->error) return logits;

  logits = tfcl_sub(b, logits, tfcl_reduce_keep(b, TFCL_MAX, logits, 4));
  logits = tfcl_sub(b, logits, tfcl_ln(b, tfcl_reduce_keep(b, TFCL_ADD, tfcl_exp(b, logits), 4)));
  tfcl_value columns =
      tfcl_add(b, tfcl_mul(b, s.sequences, tfcl_integer(b, TFCL_I32, dims[2])), s.classes);
  int64_t count = tfcl_size(columns);
  tfcl_value emissions =
      tfcl_gather(b, tfcl_reshape(b, logits, tfcl_collapse(&logits->shape, 1, 3)),
                  tfcl_broadcast(b, columns, TFCL_SHAPE(dims[0], count)), 1);
  tfcl_value arrivals = sum_paths(b, &rules, both_ways(b, emissions, emissions));
  if (b->error) return logits;
  tfcl_value backward = tfcl_reverse(b, tfcl_slice(b, arrivals, 1, count, count), 3);
  tfcl_value through =
      tfcl_add(b, tfcl_add(b, tfcl_slice(b, arrivals, 1, 0, count), emissions), backward);

  tfcl_value totals = log_likelihood(b, &s, through),
             total = tfcl_gather(b, totals, s.sequences, 0);
  tfcl_value posteriors = tfcl_where_else(b, tfcl_ne(b, total, tfcl_number(b, total, -INFINITY)),
                                          tfcl_exp(b, tfcl_sub(b, through, total)), 0);
  posteriors =
      tfcl_reshape(b, tfcl_take_grad(b, posteriors, columns, 1, dims[1] * dims[2]), logits->shape);
  tfcl_value in_time = tfcl_lt(b, tfcl_iota(b, TFCL_I32, logits->shape, 0),
                               tfcl_broadcast_along(b, durations, logits->shape, 1));
  args->out[1] = tfcl_where_else(b, in_time, tfcl_sub(b, tfcl_exp(b, logits), posteriors), 0);
  return tfcl_where_else(b, tfcl_convert(b, durations, TFCL_BOOL), tfcl_neg(b, totals), 0);
}

const tfcl_op_def tfcl_ctc_ops[] = {
    {"CTCLoss", ctc_loss, TFCL_FLOATS, BLANK_LAST},
    {"CTCLossV2", ctc_loss, 1 << TFCL_F32, BLANK_FIRST},
    {0},
};
