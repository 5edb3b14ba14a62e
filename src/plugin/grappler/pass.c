// pass.c: runs the stages of the graph pass. Grappler calls it after placement and the built-in
// optimizers, and then again on its own output.
#include <stdlib.h>

#include "base/log.h"
#include "base/progress.h"
#include "plugin/api/devices.h"
#include "plugin/grappler/graph.h"
#include "plugin/grappler/pass.h"

static void log_clusters(const tfcl_tf_graph *graph) {
  int clustered = 0;
  for (int c = 0; c < graph->clusters.count; c++) clustered += graph->clusters.at[c].members.count;
  if (graph->clusters.count)
    tfcl_log(TFCL_LOG_COMPILES, "a graph of %d nodes has %d in %d clusters%s%s", graph->nodes.count,
             clustered, graph->clusters.count, graph->host_ops.length ? "; on the host: " : "",
             tfcl_string(&graph->host_ops));
  if (graph->host_loops.length)
    tfcl_log(TFCL_LOG_COMPILES, "TensorFlow runs these loops:\n%.*s",
             (int)graph->host_loops.length - 1, graph->host_loops.data);
}

static void free_bytes(void *data, size_t length) {
  (void)length;
  free(data);
}

static tfcl_status serialize_graph(const tfcl_tf_graph *graph, TF_Buffer *output) {
  uint8_t *bytes = malloc(tf__graph_def__get_packed_size(graph->graph_def) + 1);
  if (!bytes) return tfcl_out_of_memory();
  *output = (TF_Buffer){bytes, tf__graph_def__pack(graph->graph_def, bytes), free_bytes};
  return TFCL_OK;
}

static tfcl_status optimize(tfcl_arena *scratch, tfcl_tf_graph *graph, const TF_Buffer *input,
                            TF_Buffer *output) {
  graph->arena = scratch;
  TFCL_RETURN_IF_ERROR(tfcl_parse_graph(graph, input));
  if (tfcl_is_hidden()) return serialize_graph(graph, output);
  TFCL_RETURN_IF_ERROR(tfcl_substitute_custom_ops(graph));
  TFCL_RETURN_IF_ERROR(tfcl_restore_sums(graph));
  TFCL_RETURN_IF_ERROR(tfcl_outline_regions(graph));
  TFCL_RETURN_IF_ERROR(tfcl_place_tensor_lists(graph));
  tfcl_repair_placement(graph);
  tfcl_find_host_ops(graph);
  tfcl_place_loop_counters(graph);
  tfcl_find_candidates(graph);
  tfcl_analyze_deadness(graph);
  tfcl_place_aliases(graph);
  tfcl_form_clusters(graph);
  log_clusters(graph);
  tfcl_outline_clusters(graph);
  return serialize_graph(graph, output);
}

void tfcl_optimize_graph(void *unused, const TF_Buffer *input, const TF_GrapplerItem *item,
                         TF_Buffer *output, TF_Status *status) {
  (void)unused;
  tfcl_watch_for_interrupts();
  tfcl_tf_graph graph = {.item = item, .status = status};
  tfcl_status_to_tf(TFCL_WITH_ARENA(optimize, &graph, input, output), status);
  if (graph.properties) tf.DeleteGraphProperties(graph.properties);
}
