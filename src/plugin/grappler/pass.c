// pass.c: the graph pass. TensorFlow runs it after placement and its own optimizers, and again on
// its own output.
#include <stdlib.h>

#include "base/log.h"
#include "base/progress.h"
#include "plugin/api/devices.h"
#include "plugin/grappler/graph.h"
#include "plugin/grappler/pass.h"

typedef struct {
  const TF_Buffer *input;
  TF_Buffer *output;
  tfcl_tf_graph graph;
} request;

static void report(const tfcl_tf_graph *graph) {
  int clustered = 0;
  for (int c = 0; c < graph->clusters.count; c++) clustered += graph->clusters.at[c].members.count;
  if (graph->clusters.count)
    tfcl_log(TFCL_LOG_COMPILES, "a graph of %d nodes has %d in %d clusters%s%s",
             graph->sorted.count, clustered, graph->clusters.count,
             graph->fallbacks.length ? "; on the host: " : "", tfcl_string(&graph->fallbacks));
}

static void free_bytes(void *data, size_t length) {
  (void)length;
  free(data);
}

static tfcl_status write_graph(const request *r) {
  uint8_t *bytes = malloc(tf__graph__get_packed_size(r->graph.message) + 1);
  if (!bytes) return tfcl_out_of_memory();
  *r->output = (TF_Buffer){bytes, tf__graph__pack(r->graph.message, bytes), free_bytes};
  return TFCL_OK;
}

static tfcl_status optimize(tfcl_arena *scratch, void *context) {
  request *r = context;
  tfcl_tf_graph *graph = &r->graph;
  graph->arena = scratch;
  TFCL_RETURN_IF_ERROR(tfcl_read_graph(graph, r->input));
  if (tfcl_is_hidden()) return write_graph(r);
  TFCL_RETURN_IF_ERROR(tfcl_swap_in_kernels(graph));
  TFCL_RETURN_IF_ERROR(tfcl_place_lists(graph));
  tfcl_repair_placement(graph);
  tfcl_find_fallbacks(graph);
  tfcl_find_counters(graph);
  tfcl_find_eligible(graph);
  tfcl_find_contexts(graph);
  tfcl_place_aliases(graph);
  tfcl_form_clusters(graph);
  report(graph);
  tfcl_outline_clusters(graph);
  return write_graph(r);
}

void tfcl_optimize_graph(void *unused, const TF_Buffer *input, const TF_GrapplerItem *item,
                         TF_Buffer *output, TF_Status *status) {
  (void)unused;
  tfcl_watch_for_interrupts();
  request r = {input, output, {.item = item, .status = status}};
  tfcl_give_status(tfcl_with_arena(optimize, &r), status);
  if (r.graph.properties) tf.DeleteGraphProperties(r.graph.properties);
}
