// print.c: graphs as text, for people to read.
#include <inttypes.h>

#include "ir/ir.h"

enum { CONSTANTS_SHOWN = 8 };

const char *tfcl_type_text(tfcl_arena *arena, tfcl_value x) {
  return tfcl_format(arena, "%s%s", tfcl_dtype_name(x->dtype), tfcl_shape_text(arena, &x->shape));
}

const char *tfcl_scalar_text(tfcl_arena *arena, tfcl_dtype dtype, tfcl_scalar value) {
  if (tfcl_dtype_in(dtype, TFCL_FLOATS)) return tfcl_format(arena, "%.9g", value.f);
  return tfcl_format(arena, dtype == TFCL_U64 ? "%" PRIu64 : "%" PRId64, value.i);
}

static void print_list(tfcl_strbuf *out, const char *name, const int64_t *values, int64_t count) {
  tfcl_shape list = TFCL_SCALAR;
  for (int i = 0; i < count; i++) tfcl_shape_add(&list, values[i]);
  tfcl_appendf(out, " %s=%s", name, tfcl_shape_text(out->arena, &list));
}

static void print_constant(tfcl_strbuf *out, tfcl_value x) {
  int64_t count = x->constant.data ? tfcl_size(x) : 1;
  for (int i = 0; i < tfcl_min_i64(count, CONSTANTS_SHOWN); i++) {
    tfcl_scalar value =
        x->constant.data ? tfcl_load_scalar(x->dtype, x->constant.data, i) : x->constant.splat;
    tfcl_appendf(out, " %s", tfcl_scalar_text(out->arena, x->dtype, value));
  }
  if (count > CONSTANTS_SHOWN) tfcl_appendf(out, " ...");
}

static void print_attributes(tfcl_strbuf *out, tfcl_value x) {
  if (x->op == TFCL_PARAM) tfcl_appendf(out, " %" PRId64, x->param);
  if (x->op == TFCL_SIZE) tfcl_appendf(out, " %" PRId64, x->size);
  if (x->op == TFCL_LOAD) print_list(out, "axis", x->load.axis, x->shape.rank);
  if (x->op == TFCL_CONST) print_constant(out, x);
  if (x->op == TFCL_WHILE || x->op == TFCL_COUNTER || x->op == TFCL_CARRIED)
    tfcl_appendf(out, " depth=%" PRId64, x->control.depth);
  if (x->op == TFCL_CARRIED || x->op == TFCL_GET)
    tfcl_appendf(out, " index=%" PRId64, x->control.index);
  if (x->op == TFCL_IOTA || x->op == TFCL_GATHER || x->op == TFCL_DYNAMIC_SLICE ||
      x->op == TFCL_UPDATE_SLICE || x->op == TFCL_PROGRAM_ID)
    tfcl_appendf(out, " axis=%" PRId64, x->axis);
  if (x->op == TFCL_RANDOM && x->random.spacing)
    tfcl_appendf(out, " spacing=%" PRId64, x->random.spacing);
  if (tfcl_is_custom(x->op)) tfcl_appendf(out, " %s", x->custom.source->name);
  if (tfcl_is_custom(x->op) && x->op != TFCL_KERNEL)
    tfcl_appendf(out, ".%s", tfcl_outputs_of(x->custom.source)->at[x->custom.output].name);
  if (x->op == TFCL_VIEW) {
    print_list(out, "axis", x->view.axis, x->shape.rank);
    print_list(out, "step", x->view.step, x->shape.rank);
    print_list(out, "start", x->view.start, x->in[0]->shape.rank);
  }
  if (x->op == TFCL_PAD) {
    print_list(out, "low", x->pad.low, x->shape.rank);
    print_list(out, "interior", x->pad.interior, x->shape.rank);
  }
  if (x->op == TFCL_TO_WINOGRAD || x->op == TFCL_FROM_WINOGRAD || x->op == TFCL_WINOGRAD_CONV) {
    tfcl_appendf(out, " side=%" PRId64, x->winograd.side);
    print_list(out, "low", x->winograd.low, 2);
  }
  if (x->op == TFCL_REDUCE || x->op == TFCL_SCAN || x->op == TFCL_SCATTER)
    tfcl_appendf(out, " %s", tfcl_primitives[x->reduction.combiner].name);
  if (x->op == TFCL_REDUCE) {
    tfcl_shape axes = TFCL_SCALAR;
    for (int d = 0; d < TFCL_MAX_RANK; d++)
      if (tfcl_has_bit(x->reduction.axes, d)) tfcl_shape_add(&axes, d);
    print_list(out, "axes", axes.dims, axes.rank);
  }
  if (x->op == TFCL_DOT)
    tfcl_appendf(out, " batch=%d contracting=%d", x->reduction.batch, x->reduction.contracting);
  if (x->op == TFCL_DOT && x->reduction.panel)
    tfcl_appendf(out, " panel=%" PRId64, x->reduction.panel);
  if (x->op == TFCL_SORT)
    tfcl_appendf(out, " run=%" PRId64 "%s", x->sort.run, x->sort.merges ? " merges" : "");
  if (x->op == TFCL_SCATTER && x->reduction.duplicates)
    tfcl_appendf(out, " duplicates=%s",
                 x->reduction.duplicates == TFCL_NO_DUPLICATES ? "none" : "adjacent");
  if ((x->op == TFCL_REDUCE || x->op == TFCL_DOT || x->op == TFCL_SCAN) && x->reduction.split_size)
    tfcl_appendf(out, " split_size=%" PRId64, x->reduction.split_size);
}

static void print_operand(tfcl_strbuf *out, tfcl_value x) {
  if (x->op != TFCL_TUPLE) {
    tfcl_appendf(out, " %%%" PRId64, x->id);
    return;
  }
  tfcl_values values = tfcl_tuple_values(out->arena, x);
  for (int i = 0; i < values.count; i++)
    tfcl_appendf(out, "%s%%%" PRId64, i ? ", " : " (", values.at[i]->id);
  tfcl_appendf(out, ")");
}

// A loop's nodes are indented by its depth.
const char *tfcl_graph_text(tfcl_arena *arena, const tfcl_graph *graph) {
  tfcl_strbuf out = {.arena = arena};
  for (int i = 0; i < graph->nodes.count; i++) {
    tfcl_value x = graph->nodes.at[i];
    if (x->op == TFCL_TUPLE) continue;
    for (uint64_t loops = x->loops; loops; loops >>= 1) tfcl_appendf(&out, "  ");
    tfcl_appendf(&out, "%%%d = ", i);
    if (x->op != TFCL_WHILE) tfcl_appendf(&out, "%s ", tfcl_type_text(arena, x));
    tfcl_appendf(&out, "%s", tfcl_primitives[x->op].name);
    for (int k = 0; k < tfcl_operands(x); k++) print_operand(&out, x->in[k]);
    print_attributes(&out, x);
    if (graph->origins.at[i]) tfcl_appendf(&out, "  // %s", graph->origins.at[i]);
    tfcl_appendf(&out, "\n");
  }
  for (int i = 0; i < graph->results.count; i++) {
    const tfcl_result *result = &graph->results.at[i];
    tfcl_appendf(&out, "return %%%" PRId64, result->value->id);
    if (result->to == TFCL_TO_HOST) tfcl_appendf(&out, " to host");
    if (result->to == TFCL_TO_PARAM) tfcl_appendf(&out, " to param %d", result->param);
    tfcl_appendf(&out, "\n");
  }
  if (graph->guard) tfcl_appendf(&out, "guard %%%" PRId64 "\n", graph->guard->id);
  return tfcl_string(&out);
}
