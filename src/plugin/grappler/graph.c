// graph.c: parses a GraphDef, resolves its edges, and sorts it topologically.
#include "plugin/grappler/graph.h"
#include "plugin/lowering/lowering.h"

#include <stdlib.h>
#include <string.h>

const char *tfcl_on_device(const Tf__NodeDef *node) {
  // Before placement a device name may be partial, and the node could still go elsewhere.
  const char *found = strstr(node->device, "/device:" TFCL_DEVICE_TYPE ":");
  return found && tfcl_starts_with(node->device, "/job:") ? found + strlen("/device:") : NULL;
}

bool tfcl_is_placed_on_cpu(const Tf__NodeDef *node) { return strstr(node->device, "/device:CPU:"); }

// An input is "name", "name:output" or "^name".
static tfcl_status add_edge(tfcl_tf_graph *graph, tfcl_tf_node *all, tfcl_tf_node *n,
                            const char *input) {
  const char *name = input + (*input == '^');
  size_t length = strcspn(name, ":");
  int source = tfcl_map_get(&graph->by_name, name, length);
  if (source < 0)
    return tfcl_error(TFCL_NOT_FOUND, "%s reads the unknown %s", n->node_def->name, input);
  int output = name[length] ? (int)strtol(name + length + 1, NULL, 10) : 0;
  TFCL_PUSH(graph->arena, n->inputs,
            (tfcl_edge){&all[source], *input == '^' ? TFCL_CONTROL_SLOT : output});
  if (!tfcl_op_is(&all[source], "NextIteration RefNextIteration"))
    TFCL_PUSH(graph->arena, all[source].consumers, n);
  return TFCL_OK;
}

// Keeps the GraphDef's order where possible: a node that precedes an input moves to just after it.
static tfcl_status topological_sort(tfcl_tf_graph *graph, tfcl_tf_node *all, size_t count) {
  int *in_degree = TFCL_NEW(graph->arena, int, count);
  tfcl_tf_nodes ready = {0};
  for (size_t i = 0; i < count; i++)
    for (int j = 0; j < all[i].consumers.count; j++) in_degree[all[i].consumers.at[j] - all]++;
  for (size_t next = 0; next < count; next++) {
    if (in_degree[next] == 0) TFCL_PUSH(graph->arena, ready, &all[next]);
    while (ready.count) {
      tfcl_tf_node *n = ready.at[--ready.count];
      TFCL_PUSH(graph->arena, graph->nodes, n);
      for (int j = n->consumers.count - 1; j >= 0; j--) {
        size_t consumer = n->consumers.at[j] - all;
        if (--in_degree[consumer] == 0 && consumer < next)
          TFCL_PUSH(graph->arena, ready, &all[consumer]);
      }
    }
  }
  if ((size_t)graph->nodes.count == count) return TFCL_OK;
  return tfcl_error(TFCL_INVALID_ARGUMENT, "the graph has a cycle");
}

// Appends the GrapplerItem's fetch nodes, or all its nodes to preserve.
static tfcl_status get_item_nodes(tfcl_tf_graph *graph, tfcl_tf_node *all, bool fetch,
                                  tfcl_tf_nodes *out) {
  int count;
  size_t bytes;
  (fetch ? tf.GetFetchNodesListSize : tf.GetNodesToPreserveListSize)(graph->item, &count, &bytes,
                                                                     graph->status);
  TFCL_RETURN_IF_ERROR(tfcl_status_from_tf(graph->status));
  char **names = TFCL_NEW(graph->arena, char *, count);
  size_t *lengths = TFCL_NEW(graph->arena, size_t, count);
  (fetch ? tf.GetFetchNodesList : tf.GetNodesToPreserveList)(graph->item, names, lengths, count,
                                                             TFCL_NEW(graph->arena, char, bytes),
                                                             bytes, graph->status);
  TFCL_RETURN_IF_ERROR(tfcl_status_from_tf(graph->status));
  for (int i = 0; i < count; i++) {
    const char *colon = memchr(names[i], ':', lengths[i]);
    int found =
        tfcl_map_get(&graph->by_name, names[i], colon ? (size_t)(colon - names[i]) : lengths[i]);
    if (found >= 0) TFCL_PUSH(graph->arena, *out, &all[found]);
  }
  return TFCL_OK;
}

// A Session's graph may contain nodes that this run does not need, such as those before a feed.
// They must not join a cluster with needed nodes, since they would then run too.
static tfcl_status mark_preserved_and_needed(tfcl_tf_graph *graph, tfcl_tf_node *all) {
  tfcl_tf_nodes pending = {0};
  TFCL_RETURN_IF_ERROR(get_item_nodes(graph, all, false, &pending));
  for (int i = 0; i < pending.count; i++) pending.at[i]->preserved = true;
  if (!graph->is_function) {
    pending.count = 0;
    TFCL_RETURN_IF_ERROR(get_item_nodes(graph, all, true, &pending));
  }
  for (int i = 0; i < pending.count; i++) pending.at[i]->needed = true;
  while (pending.count) {
    const tfcl_tf_node *n = pending.at[--pending.count];
    for (int k = 0; k < n->inputs.count; k++) {
      tfcl_tf_node *src = n->inputs.at[k].src;
      if (src->needed || src->preserved) continue;
      src->needed = true;
      TFCL_PUSH(graph->arena, pending, src);
    }
  }
  return TFCL_OK;
}

tfcl_status tfcl_parse_graph(tfcl_tf_graph *graph, const TF_Buffer *bytes) {
  graph->graph_def = TFCL_PARSE(graph->arena, graph_def, bytes->data, bytes->length);
  if (!graph->graph_def) return tfcl_error(TFCL_INVALID_ARGUMENT, "the graph cannot be read");
  return tfcl_index_graph(graph);
}

tfcl_status tfcl_index_graph(tfcl_tf_graph *graph) {
  size_t count = graph->graph_def->n_node;
  tfcl_tf_node *all = TFCL_NEW(graph->arena, tfcl_tf_node, count);
  graph->by_name = (tfcl_map){.arena = graph->arena};
  graph->nodes.count = 0;
  for (size_t i = 0; i < count; i++) {
    Tf__NodeDef *node = graph->graph_def->node[i];
    all[i] = (tfcl_tf_node){node, .op = tfcl_resolve_op(graph->arena, node), .cluster = -1};
    tfcl_map_add(&graph->by_name, node->name, strlen(node->name), (int)i);
    graph->is_function |= tfcl_op_is(&all[i], "_Arg _Retval");
    graph->is_clustered |= tfcl_op_is(&all[i], TFCL_CLUSTER_OP);
    graph->has_ref_variables |= tfcl_op_is(&all[i], "Variable VariableV2");
  }
  for (size_t i = 0; i < count; i++)
    for (size_t k = 0; k < all[i].node_def->n_input; k++)
      TFCL_RETURN_IF_ERROR(add_edge(graph, all, &all[i], all[i].node_def->input[k]));
  if (graph->item) TFCL_RETURN_IF_ERROR(mark_preserved_and_needed(graph, all));
  return topological_sort(graph, all, count);
}

tfcl_status tfcl_reindex_graph(tfcl_tf_graph *graph, tfcl_node_defs added) {
  Tf__GraphDef *def = graph->graph_def;
  for (size_t i = 0; i < def->n_node; i++)
    if (*def->node[i]->op) TFCL_PUSH(graph->arena, added, def->node[i]);
  def->node = added.at, def->n_node = added.count;
  return tfcl_index_graph(graph);
}

tfcl_properties tfcl_infer_shapes(tfcl_tf_graph *graph, const tfcl_tf_node *n, tfcl_side side) {
  if (!graph->properties) {
    graph->properties = tf.NewGraphProperties(graph->item);
    tf.InferStatically(graph->properties, true, false, false, false, graph->status);
  }
  int count = 0;
  (side == TFCL_INPUTS ? tf.GetInputPropertiesListSize : tf.GetOutputPropertiesListSize)(
      graph->properties, n->node_def->name, &count, graph->status);
  TF_Buffer **buffers = TFCL_NEW(graph->arena, TF_Buffer *, count);
  for (int i = 0; i < count; i++) buffers[i] = tf.NewBuffer();
  (side == TFCL_INPUTS ? tf.GetInputPropertiesList : tf.GetOutputPropertiesList)(
      graph->properties, n->node_def->name, buffers, count, graph->status);
  tfcl_status_free(tfcl_status_from_tf(graph->status));  // On failure nothing is known.
  tfcl_properties found = {0};
  for (int i = 0; i < count; i++) {
    static Tf__TensorShapeProto scalar = TF__TENSOR_SHAPE_PROTO__INIT;
    Tf__TensorProperties *tensor =
        tfcl_parse_tf_buffer(graph->arena, &tf__tensor_properties__descriptor, buffers[i]);
    if (tensor && !tensor->shape) tensor->shape = &scalar;  // An empty message may be omitted.
    if (tensor) TFCL_PUSH(graph->arena, found, tensor);
  }
  return found;
}

void tfcl_use_host_memory(tfcl_arena *arena, Tf__NodeDef *node, tfcl_side side, uint32_t mask) {
  const char *name = side == TFCL_INPUTS ? "_input_hostmem" : "_output_hostmem";
  TFCL_LIST(int64_t) positions = {0};
  for (int k = 0; mask >> k; k++)
    if (tfcl_has_bit(mask, k)) TFCL_PUSH(arena, positions, k);
  tfcl_remove_attr(node, name);
  Tf__ListValue *list = tfcl_add_list_attr(arena, node, name);
  list->i = positions.at, list->n_i = positions.count;
}
