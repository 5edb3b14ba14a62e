// ir.c: the table of primitives, and queries on nodes and graphs.
#include "ir/ir.h"

#include "base/key.h"

// Half types are widened before a reduction, since every step would round.
enum { BITS = TFCL_INTEGERS | TFCL_BOOLS, REDUCIBLE = TFCL_ANY_TYPE & ~TFCL_HALVES };

enum {
  ELEMENTWISE = TFCL_IS_ELEMENTWISE,
  COMPARISON = ELEMENTWISE | TFCL_IS_COMPARISON,
  COMBINER = ELEMENTWISE | TFCL_IS_COMBINER,
  STRUCTURE = TFCL_IS_CONTROL | TFCL_IS_UNFUSIBLE,
};

const tfcl_primitive tfcl_primitives[TFCL_OPCODE_COUNT] = {
    [TFCL_PARAM] = {"param", 0, TFCL_ANY_TYPE, 0},
    [TFCL_CONST] = {"const", 0, TFCL_ANY_TYPE, 0},
    [TFCL_IOTA] = {"iota", 0, TFCL_NUMBERS, 0},
    [TFCL_RESHAPE] = {"reshape", 1, TFCL_ANY_TYPE, 0, TFCL_IS_VIEW},
    [TFCL_VIEW] = {"view", 1, TFCL_ANY_TYPE, 0, TFCL_IS_VIEW},
    [TFCL_DYNAMIC_SLICE] = {"dynamic_slice", 2, TFCL_INTEGERS, 1, TFCL_IS_VIEW},
    [TFCL_PAD] = {"pad", 2, TFCL_ANY_TYPE, 1, TFCL_IS_VIEW},
    [TFCL_GATHER] = {"gather", 2, TFCL_INTEGERS, 4},
    [TFCL_UPDATE_SLICE] = {"update_slice", 3, TFCL_INTEGERS, 0},
    [TFCL_REDUCE] = {"reduce", 1, REDUCIBLE, 0},
    [TFCL_DOT] = {"dot", 2, TFCL_FLOATS, 0},
    [TFCL_CONDITIONAL] = {"conditional", 3, TFCL_BOOLS, 1},
    [TFCL_SCAN] = {"scan", 1, TFCL_NUMBERS &REDUCIBLE, 0, TFCL_IS_UNFUSIBLE},
    [TFCL_SCATTER] = {"scatter", 3, TFCL_ANY_TYPE, 0, TFCL_IS_UNFUSIBLE},
    [TFCL_SORT] = {"sort", 1, 1 << TFCL_U64, 0, TFCL_IS_UNFUSIBLE},
    [TFCL_RANDOM] = {"random", 2, 1 << TFCL_U64, 24},
    [TFCL_CASE] = {"case", 3, TFCL_ANY_TYPE, 0},
    [TFCL_WHILE] = {"while", 3, TFCL_ANY_TYPE, 0, STRUCTURE},
    [TFCL_COUNTER] = {"counter", 0, 1 << TFCL_I64, 0, TFCL_IS_CONTROL},
    [TFCL_CARRIED] = {"carried", 0, TFCL_ANY_TYPE, 0, TFCL_IS_CONTROL},
    [TFCL_TUPLE] = {"tuple", 1, TFCL_ANY_TYPE, 0, STRUCTURE},
    [TFCL_GET] = {"get", 1, TFCL_ANY_TYPE, 0, STRUCTURE},
    [TFCL_CALL] = {"call", 1, TFCL_ANY_TYPE, 0, STRUCTURE},
    [TFCL_TO_WINOGRAD] = {"to_winograd", 1, 1 << TFCL_F32, 0, TFCL_IS_UNFUSIBLE},
    [TFCL_FROM_WINOGRAD] = {"from_winograd", 1, 1 << TFCL_F32, 0, TFCL_IS_UNFUSIBLE},
    [TFCL_WINOGRAD_CONV] = {"winograd_conv", 2, 1 << TFCL_F32, 0, TFCL_IS_UNFUSIBLE},
    [TFCL_PROGRAM_ID] = {"program_id", 0, 1 << TFCL_I32, 0, TFCL_IS_IN_BLOCK},
    [TFCL_SIZE] = {"size", 0, 1 << TFCL_I32, 0, TFCL_IS_IN_BLOCK},
    [TFCL_LOAD] = {"load", 1, TFCL_ANY_TYPE, 2, TFCL_IS_IN_BLOCK},
    [TFCL_KERNEL] = {"kernel", 0, TFCL_ANY_TYPE, 0, TFCL_IS_CUSTOM | TFCL_IS_UNFUSIBLE},
    [TFCL_OUTPUT] = {"output", 1, TFCL_ANY_TYPE, 0, TFCL_IS_CUSTOM | TFCL_IS_UNFUSIBLE},
    [TFCL_CUSTOM] = {"custom", 0, TFCL_ANY_TYPE, 40, TFCL_IS_CUSTOM},
    [TFCL_CONVERT] = {"convert", 1, TFCL_ANY_TYPE, 1, ELEMENTWISE},
    [TFCL_BITCAST] = {"bitcast", 1, TFCL_NUMBERS, 0, ELEMENTWISE},
    [TFCL_NEG] = {"neg", 1, TFCL_NUMBERS, 1, ELEMENTWISE},
    [TFCL_ABS] = {"abs", 1, TFCL_NUMBERS, 1, ELEMENTWISE},
    [TFCL_NOT] = {"not", 1, BITS, 1, ELEMENTWISE},
    [TFCL_FLOOR] = {"floor", 1, TFCL_FLOATS, 1, ELEMENTWISE},
    [TFCL_CEIL] = {"ceil", 1, TFCL_FLOATS, 1, ELEMENTWISE},
    [TFCL_RINT] = {"rint", 1, TFCL_FLOATS, 1, ELEMENTWISE},
    [TFCL_SQRT] = {"sqrt", 1, TFCL_FLOATS, 8, ELEMENTWISE},
    [TFCL_EXP] = {"exp", 1, TFCL_FLOATS, 16, ELEMENTWISE},
    [TFCL_EXPM1] = {"expm1", 1, TFCL_FLOATS, 32, ELEMENTWISE},
    [TFCL_LOG] = {"log", 1, TFCL_FLOATS, 24, ELEMENTWISE},
    [TFCL_LOG1P] = {"log1p", 1, TFCL_FLOATS, 32, ELEMENTWISE},
    [TFCL_TANH] = {"tanh", 1, TFCL_FLOATS, 32, ELEMENTWISE},
    [TFCL_ERF] = {"erf", 1, TFCL_FLOATS, 40, ELEMENTWISE},
    [TFCL_ERFC] = {"erfc", 1, TFCL_FLOATS, 40, ELEMENTWISE},
    [TFCL_SIN] = {"sin", 1, TFCL_FLOATS, 40, ELEMENTWISE},
    [TFCL_COS] = {"cos", 1, TFCL_FLOATS, 40, ELEMENTWISE},
    [TFCL_TAN] = {"tan", 1, TFCL_FLOATS, 64, ELEMENTWISE},
    [TFCL_ASIN] = {"asin", 1, TFCL_FLOATS, 64, ELEMENTWISE},
    [TFCL_ACOS] = {"acos", 1, TFCL_FLOATS, 64, ELEMENTWISE},
    [TFCL_ATAN] = {"atan", 1, TFCL_FLOATS, 64, ELEMENTWISE},
    [TFCL_SINH] = {"sinh", 1, TFCL_FLOATS, 64, ELEMENTWISE},
    [TFCL_COSH] = {"cosh", 1, TFCL_FLOATS, 64, ELEMENTWISE},
    [TFCL_ASINH] = {"asinh", 1, TFCL_FLOATS, 64, ELEMENTWISE},
    [TFCL_ACOSH] = {"acosh", 1, TFCL_FLOATS, 64, ELEMENTWISE},
    [TFCL_ATANH] = {"atanh", 1, TFCL_FLOATS, 64, ELEMENTWISE},
    [TFCL_LGAMMA] = {"lgamma", 1, TFCL_FLOATS, 64, ELEMENTWISE},
    [TFCL_POPCOUNT] = {"popcount", 1, TFCL_INTEGERS, 4, ELEMENTWISE},
    [TFCL_REPLACE] = {"replace", 2, TFCL_ANY_TYPE, 0, ELEMENTWISE},
    [TFCL_ATAN2] = {"atan2", 2, TFCL_FLOATS, 64, ELEMENTWISE},
    [TFCL_ADD] = {"add", 2, TFCL_NUMBERS, 1, COMBINER},
    [TFCL_SUB] = {"sub", 2, TFCL_NUMBERS, 1, ELEMENTWISE},
    [TFCL_MUL] = {"mul", 2, TFCL_NUMBERS, 1, COMBINER},
    [TFCL_DIV] = {"div", 2, TFCL_NUMBERS, 8, ELEMENTWISE},
    [TFCL_REM] = {"rem", 2, TFCL_NUMBERS, 24, ELEMENTWISE},
    [TFCL_POW] = {"pow", 2, TFCL_FLOATS, 64, ELEMENTWISE},
    [TFCL_MAX] = {"max", 2, TFCL_NUMBERS, 1, COMBINER},
    [TFCL_MIN] = {"min", 2, TFCL_NUMBERS, 1, COMBINER},
    [TFCL_AND] = {"and", 2, BITS, 1, COMBINER},
    [TFCL_OR] = {"or", 2, BITS, 1, COMBINER},
    [TFCL_XOR] = {"xor", 2, BITS, 1, ELEMENTWISE},
    [TFCL_SHL] = {"shl", 2, TFCL_INTEGERS, 1, ELEMENTWISE},
    [TFCL_SHR] = {"shr", 2, TFCL_INTEGERS, 1, ELEMENTWISE},
    [TFCL_EQ] = {"eq", 2, TFCL_ANY_TYPE, 1, COMPARISON},
    [TFCL_NE] = {"ne", 2, TFCL_ANY_TYPE, 1, COMPARISON},
    [TFCL_LT] = {"lt", 2, TFCL_NUMBERS, 1, COMPARISON},
    [TFCL_LE] = {"le", 2, TFCL_NUMBERS, 1, COMPARISON},
    [TFCL_SELECT] = {"select", 3, TFCL_ANY_TYPE, 1, ELEMENTWISE},
};

int64_t tfcl_reduction_length(tfcl_value x) {
  const tfcl_shape *source = &x->in[0]->shape;
  if (x->op == TFCL_DOT)
    return tfcl_extent(source, source->rank - x->reduction.contracting, source->rank);
  tfcl_shape reduced = TFCL_SCALAR;
  for (int d = 0; d < source->rank; d++)
    if (tfcl_has_bit(x->reduction.axes, d)) tfcl_shape_add(&reduced, source->dims[d]);
  return tfcl_elements(&reduced);
}

int64_t tfcl_source_position(tfcl_value x, int64_t position) {
  const tfcl_shape *source = &x->in[0]->shape;
  tfcl_shape index = tfcl_unravel_index(&x->shape, position), from = *source;
  for (int d = 0; d < source->rank; d++) {
    if (x->op == TFCL_VIEW) {
      from.dims[d] = x->view.start[d];
      continue;
    }
    int64_t offset = index.dims[d] - x->pad.low[d], period = x->pad.interior[d] + 1;
    from.dims[d] = offset / period;
    if (offset < 0 || offset % period || from.dims[d] >= source->dims[d]) return -1;
  }
  for (int d = 0; d < x->shape.rank && x->op == TFCL_VIEW; d++)
    if (x->view.axis[d] >= 0) from.dims[x->view.axis[d]] += x->view.step[d] * index.dims[d];
  return tfcl_ravel_index(source, &from);
}

int64_t tfcl_byte_magnitude(tfcl_value x) {
  if (x->dtype == TFCL_I8 || x->dtype == TFCL_U8) return x->dtype == TFCL_I8 ? 128 : 255;
  if (x->op == TFCL_PAD && (!tfcl_is_splat(x->in[1]) || x->in[1]->constant.splat.i)) return 0;
  bool widens = x->op == TFCL_CONVERT && tfcl_dtype_in(x->dtype, TFCL_SIGNED | TFCL_FLOATS);
  return widens || tfcl_is_view(x->op) ? tfcl_byte_magnitude(x->in[0]) : 0;
}

int64_t tfcl_update_stride(tfcl_value x) {
  return tfcl_extent(&x->shape, x->axis + 1, x->shape.rank);
}

int64_t tfcl_last_update_start(tfcl_value x) {
  int64_t last = 0;
  for (int d = 0; d <= x->axis; d++)
    last = last * x->shape.dims[d] + x->shape.dims[d] - x->in[1]->shape.dims[d];
  return last;
}

void tfcl_mark_operands(const tfcl_graph *graph, bool *needed) {
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    tfcl_value x = graph->nodes.at[i];
    if (!needed[i]) continue;
    for (int k = 0; k < tfcl_operands(x); k++) needed[x->in[k]->id] = true;
    int64_t outputs = x->op == TFCL_KERNEL ? tfcl_outputs_of(x->custom.source)->count
                      : x->op == TFCL_CALL ? x->control.outputs
                                           : 0;
    for (int k = 1; k <= outputs; k++) needed[i + k] = true;
  }
}

tfcl_values tfcl_tuple_values(tfcl_arena *arena, tfcl_value tuple) {
  int count = (int)tuple->control.index + 1;
  tfcl_values values = {TFCL_NEW(arena, tfcl_value, count), count, count};
  for (; count--; tuple = tuple->in[1]) values.at[count] = tuple->in[0];
  return values;
}

int64_t tfcl_dot_first_n_axis(tfcl_value x) {
  return (x->reduction.split_size != 0) + x->in[0]->shape.rank - x->reduction.contracting;
}

int64_t tfcl_dot_m(tfcl_value x) {
  const tfcl_shape *lhs = &x->in[0]->shape;
  return tfcl_extent(lhs, x->reduction.batch, lhs->rank - x->reduction.contracting);
}

int64_t tfcl_dot_n(tfcl_value x) {
  return tfcl_extent(&x->shape, tfcl_dot_first_n_axis(x), x->shape.rank);
}

tfcl_fingerprint tfcl_graph_fingerprint(tfcl_arena *scratch, const tfcl_graph *graph) {
  tfcl_strbuf key = {.arena = scratch};
  for (int i = 0; i < graph->nodes.count; i++) {
    tfcl_node x = *graph->nodes.at[i];
    for (int k = tfcl_operands(&x); k--;) {
      tfcl_key_number(&key, x.in[k]->id);
      x.in[k] = NULL;
    }
    if (x.op == TFCL_CONST && x.constant.data) {
      tfcl_key_bytes(&key, x.constant.data, tfcl_bytes_of(&x));
      x.constant.data = NULL;
    }
    if (tfcl_is_custom(x.op)) {
      tfcl_fingerprint source = tfcl_custom_fingerprint(scratch, x.custom.source, false);
      tfcl_key_bytes(&key, &source, sizeof source);
      for (int c = 0; x.op == TFCL_KERNEL && c < x.custom.source->configurations.count; c++) {
        const tfcl_tile_program *program = x.custom.source->configurations.at[c].program;
        if (!program) continue;
        source = tfcl_graph_fingerprint(scratch, &program->body);
        tfcl_key_bytes(&key, &source, sizeof source);
      }
      x.custom.source = NULL;
    }
    tfcl_key_bytes(&key, &x, sizeof x);
  }
  for (int i = 0; i < graph->params.count; i++)
    tfcl_key_number(&key, graph->params.at[i].on_host + 2 * graph->params.at[i].constant);
  for (int i = 0; i < graph->results.count; i++) {
    const tfcl_result *r = &graph->results.at[i];
    tfcl_key_bytes(&key, (int64_t[]){r->value->id, r->to, r->param}, 3 * sizeof(int64_t));
  }
  tfcl_key_number(&key, graph->guard ? graph->guard->id : -1);
  return tfcl_key_fingerprint(&key);
}
