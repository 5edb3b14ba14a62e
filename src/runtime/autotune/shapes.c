// shapes.c: records each dot of a user's program as a graph of its own, and tunes those.
#include <stdlib.h>

#include "base/system.h"
#include "base/threads.h"
#include "compiler/gpu/tile_config.h"
#include "ir/builder.h"
#include "runtime/autotune/search.h"
#include "runtime/exec/executable.h"

typedef struct {
  tfcl_device *device;
  tfcl_tuning tuning;
  tfcl_graph graph;
  double work;  // Multiplications, over all dots of this shape.
} shape;

static tfcl_mutex lock;
static tfcl_arena kept;
static TFCL_LIST(shape) shapes;

// Copies the views that make an operand. Whatever they are views of becomes a parameter.
static tfcl_value copy_operand(tfcl_builder *b, tfcl_value x) {
  if (tfcl_is_splat(x)) return tfcl_splat(b, x->dtype, x->shape, x->constant.splat);
  if (!tfcl_is_view(x->op) || x->op == TFCL_DYNAMIC_SLICE)
    return tfcl_add_param(b, x->dtype, x->shape, false);
  tfcl_node node = *x;
  for (int k = 0; k < tfcl_operands(x); k++) node.in[k] = copy_operand(b, x->in[k]);
  return tfcl_add_node(b, node);
}

static void record_dot(tfcl_device *device, const tfcl_target *target, tfcl_value dot) {
  shape s = {device, tfcl_tuning_for(target, dot, true),
             .work = (double)tfcl_size(dot) * (double)tfcl_reduction_length(dot)};
  for (int i = 0; i < shapes.count; i++) {
    if (shapes.at[i].device != device || !tfcl_equal(shapes.at[i].tuning.name, s.tuning.name))
      continue;
    shapes.at[i].work += s.work;
    return;
  }
  tfcl_builder b = tfcl_new_builder(&kept);
  tfcl_node node = *dot;
  for (int k = 0; k < 2; k++) node.in[k] = copy_operand(&b, dot->in[k]);
  tfcl_add_result(&b, tfcl_add_node(&b, node), TFCL_TO_DEVICE, 0);
  s.graph = b.graph;
  TFCL_PUSH(&kept, shapes, s);
}

// A conditional's replacement seldom runs, and so is left out.
static tfcl_status record_graph(tfcl_arena *scratch, tfcl_device *device, const tfcl_target *target,
                                const tfcl_graph *graph) {
  bool *runs = TFCL_NEW(scratch, bool, graph->nodes.count);
  for (int i = 0; i < graph->results.count; i++) runs[graph->results.at[i].value->id] = true;
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    tfcl_value x = graph->nodes.at[i];
    if (runs[i] && x->op == TFCL_DOT) record_dot(device, target, x);
    for (int k = 0; runs[i] && k < tfcl_operands(x); k++)
      runs[x->in[k]->id] |= x->op != TFCL_CONDITIONAL || k != 1;
  }
  return TFCL_OK;
}

static void record(tfcl_device *device, const tfcl_target *target, const tfcl_graph *graph) {
  tfcl_lock(&lock);
  tfcl_status_free(TFCL_WITH_ARENA(record_graph, device, target, graph));
  tfcl_unlock(&lock);
}

void tfcl_record_shapes(tfcl_device *device) { device->on_compile = record; }

static int by_work(const void *first, const void *second) {
  double a = ((const shape *)first)->work, b = ((const shape *)second)->work;
  return (a < b) - (a > b);
}

// Each shape gets time in proportion to its work. Once that is used up, the rest are left.
tfcl_status tfcl_tune_shapes(tfcl_device *device, const tfcl_autotune_options *options) {
  double end = tfcl_now() + options->seconds, work = 0;
  device->on_compile = NULL;
  for (int i = 0; i < shapes.count; i++)
    work += shapes.at[i].device == device ? shapes.at[i].work : 0;
  if (!work) {
    options->show("the program ran no matmul or convolution here", false);
    return TFCL_OK;
  }
  qsort(shapes.at, shapes.count, sizeof *shapes.at, by_work);
  device->target.paths &= ~tfcl_rejected_paths(device, device->target.paths);
  bool first = true;
  for (const shape *s = shapes.at; s < shapes.at + shapes.count && (first || tfcl_now() < end);
       s++) {
    if (s->device != device) continue;
    tfcl_search search = {{&s->graph}, s->graph.results.at[0].value, true};
    TFCL_RETURN_IF_ERROR(TFCL_WITH_ARENA(
        tfcl_run_search, device, &search,
        &(tfcl_autotune_options){(end - tfcl_now()) * s->work / work, options->show}));
    work -= s->work, first = false;
  }
  return TFCL_OK;
}
