// fuse.c: groups each attention's consumers into kernels, and copies the graph with those in place
// of the scores. It goes level by level, since a kernel needs the inputs of all its consumers.
#include "compiler/rewrite/attention/fuse.h"
#include "compiler/rewrite/attention/attention.h"
#include "ir/shape.h"

typedef TFCL_LIST(tfcl_attention_kernel) kernel_list;

static void plan_kernels(const tfcl_attentions *s, tfcl_attention *a, kernel_list *kernels) {
  tfcl_arena *arena = s->unit->arena;
  int first = kernels->count;
  for (int i = 0; i < a->consumers.count; i++) {
    const tfcl_consumer *c = &a->consumers.at[i];
    int level = s->info[c->node->id].level - 1, k = first;
    if (c->gradient) continue;
    while (k < kernels->count && (kernels->at[k].level != level || kernels->at[k].axis != c->axis))
      k++;
    if (k == kernels->count) TFCL_PUSH(arena, *kernels, (tfcl_attention_kernel){a, level, c->axis});
    TFCL_PUSH(arena, kernels->at[k].consumers, c);
  }
  a->fused = true;
  for (int k = first; k < kernels->count && a->fused; k++)
    a->fused = tfcl_build_attention(s, &kernels->at[k]);
  if (!a->fused) kernels->count = first;
}

static void add_kernel(tfcl_builder *b, const tfcl_attentions *s,
                       const tfcl_attention_kernel *kernel, tfcl_value *copies) {
  tfcl_value outputs[TFCL_MAX_OUTPUTS];
  for (int k = 0; k < kernel->inputs.count; k++)
    kernel->inputs.at[k] = copies[kernel->inputs.at[k]->id];
  b->origin = "Attention";
  tfcl_add_block_kernel(b, kernel->kernel, kernel->inputs, outputs);
  for (int i = 0; i < kernel->consumers.count && !b->error; i++) {
    const tfcl_consumer *c = kernel->consumers.at[i];
    b->origin = s->graph->origins.at[c->node->id];
    tfcl_shape shape = c->node->shape;
    bool transposed = c->values == c->node->in[0];
    if (transposed) {
      shape.dims[shape.rank - 1] = c->node->shape.dims[shape.rank - 2];
      shape.dims[shape.rank - 2] = c->node->shape.dims[shape.rank - 1];
    }
    tfcl_value x = tfcl_reshape(b, outputs[i], shape);
    copies[c->output->id] = x = transposed ? tfcl_swap_last_axes(b, x) : x;
    copies[c->node->id] = tfcl_convert(b, x, c->node->dtype);
  }
}

static tfcl_value sum_gradient(tfcl_builder *b, const tfcl_attentions *s, const tfcl_consumer *c,
                               const tfcl_value *copies) {
  bool transposed = s->info[c->gradient->id].transposed;
  tfcl_value gradient = copies[c->gradient->in[transposed]->id], output = copies[c->forward->id];
  if (transposed) gradient = tfcl_swap_last_axes(b, gradient);
  if (s->info[c->forward->id].consumer->values == c->forward->in[0])
    output = tfcl_swap_last_axes(b, output);
  tfcl_value terms = tfcl_mul(b, gradient, tfcl_reshape(b, output, gradient->shape));
  return tfcl_reshape(b, tfcl_reduce(b, TFCL_ADD, terms, 1U << (gradient->shape.rank - 1)),
                      c->node->shape);
}

static void copy_node(tfcl_builder *b, const tfcl_attentions *s, tfcl_value x, tfcl_value *copies) {
  const tfcl_attention_info *info = &s->info[x->id];
  b->origin = s->graph->origins.at[x->id];
  if (info->attention && info->attention->fused) return;
  if (info->consumer && s->info[info->consumer->scores->id].attention->fused) {
    copies[x->id] = sum_gradient(b, s, info->consumer, copies);
    return;
  }
  tfcl_node node = *x;
  for (int k = 0; k < tfcl_operands(x); k++) node.in[k] = copies[x->in[k]->id];
  copies[x->id] = tfcl_add_node(b, node);
}

bool tfcl_fuse_attention(tfcl_builder *b, const tfcl_unit *unit) {
  const tfcl_graph graph = b->graph;
  bool *live = TFCL_NEW(unit->arena, bool, graph.nodes.count);
  for (int i = 0; i < graph.results.count; i++) live[graph.results.at[i].value->id] = true;
  tfcl_mark_operands(&graph, live);
  tfcl_attentions s = tfcl_find_attention(unit, &graph, live);
  kernel_list kernels = {0};
  if (s.all.count) tfcl_analyze_softmax(&s);
  for (int i = 0; i < s.all.count; i++) plan_kernels(&s, s.all.at[i], &kernels);
  if (!kernels.count) return false;

  *b = tfcl_new_builder(unit->arena);
  tfcl_value *copies = TFCL_NEW(unit->arena, tfcl_value, graph.nodes.count);
  for (int i = 0; i < graph.params.count; i++) {
    tfcl_value x = graph.params.at[i].value;
    copies[x->id] = tfcl_add_param(b, x->dtype, x->shape, graph.params.at[i].on_host);
  }
  for (int level = 0, highest = 0; level <= highest && !b->error; level++) {
    for (int i = 0; i < graph.nodes.count && !b->error; i++) {
      highest = (int)tfcl_max_i64(highest, s.info[i].level);
      if (live[i] && !copies[i] && s.info[i].level == level)
        copy_node(b, &s, graph.nodes.at[i], copies);
    }
    for (int k = 0; k < kernels.count && !b->error; k++)
      if (kernels.at[k].level == level) add_kernel(b, &s, &kernels.at[k], copies);
  }
  for (int i = 0; i < graph.results.count && !b->error; i++) {
    const tfcl_result *result = &graph.results.at[i];
    tfcl_add_result(b, copies[result->value->id], result->to, result->param);
  }
  return true;
}
