// pass.c: the graph pass. TensorFlow runs it after placement and its own optimizers, and again on
// its own output.
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "plugin/graph.h"
#include "plugin/plugin.h"

typedef struct {
  const TF_Buffer *input;
  const TF_GrapplerItem *item;
  TF_Buffer *output;
  TF_Status *status;
} request;

static void report(const tfcl_tf_graph *graph) {
  tfcl_text on_cpu = {.arena = graph->arena};
  tfcl_map seen = {.arena = graph->arena};
  int clustered = 0;
  for (int i = 0; i < graph->sorted.count; i++) {
    const tfcl_vertex *v = graph->sorted.at[i];
    if (tfcl_op_is(v, TFCL_CLUSTER_OP)) return;  // It has been reported.
    clustered += v->cluster >= 0;
    if (strstr(v->node->device, "/device:CPU:") && !tfcl_op_is(v, "_Arg _Retval Const Identity NoOp") &&
        tfcl_map_add(&seen, v->node->op, strlen(v->node->op), i) == i)
      tfcl_print(&on_cpu, "%s%s", on_cpu.length ? ", " : "; on the CPU: ", v->node->op);
  }
  tfcl_log(TFCL_LOG_COMPILES, "a graph of %d nodes has %d in %d clusters%s", graph->sorted.count,
           clustered, graph->clusters.count, tfcl_string(&on_cpu));
}

static void free_bytes(void *data, size_t length) {
  (void)length;
  free(data);
}

static tfcl_status optimize(tfcl_arena *scratch, void *context) {
  const request *r = context;
  tfcl_tf_graph graph = {scratch};
  TFCL_PASS(tfcl_read_graph(&graph, r->input, r->item, r->status));
  tfcl_repair_placement(&graph, r->status);
  tfcl_find_eligible(&graph, r->item, r->status);
  tfcl_find_contexts(&graph);
  tfcl_form_clusters(&graph);
  if (tfcl_logging(TFCL_LOG_COMPILES)) report(&graph);
  tfcl_outline_clusters(&graph);
  uint8_t *bytes = malloc(tf__graph__get_packed_size(graph.message) + 1);
  if (!bytes) return tfcl_out_of_memory();
  *r->output = (TF_Buffer){bytes, tf__graph__pack(graph.message, bytes), free_bytes};
  return TFCL_OK;
}

void tfcl_optimize_graph(void *unused, const TF_Buffer *input, const TF_GrapplerItem *item,
                         TF_Buffer *output, TF_Status *status) {
  (void)unused;
  tfcl_give_status(tfcl_guard(optimize, &(request){input, item, output, status}), status);
}
