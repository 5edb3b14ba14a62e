// graph.c: parses a graph, resolves its edges, and sorts it.
#include "plugin/grappler/graph.h"
#include "plugin/lowering/lowering.h"

#include <stdlib.h>
#include <string.h>

const char *tfcl_on_device(const Tf__Node *node) {
  // Before placement a name may be partial, and the node could still go elsewhere.
  const char *found = strstr(node->device, "/device:" TFCL_DEVICE_TYPE ":");
  return found && tfcl_starts_with(node->device, "/job:") ? found + strlen("/device:") : NULL;
}

bool tfcl_on_cpu(const Tf__Node *node) { return strstr(node->device, "/device:CPU:"); }

// An input is "name", "name:output" or "^name".
static tfcl_status connect(tfcl_tf_graph *graph, tfcl_vertex *all, tfcl_vertex *v,
                           const char *input) {
  const char *name = input + (*input == '^');
  size_t length = strcspn(name, ":");
  int source = tfcl_map_get(&graph->by_name, name, length);
  if (source < 0)
    return tfcl_error(TFCL_NOT_FOUND, "%s reads the unknown %s", v->node->name, input);
  int output = name[length] ? (int)strtol(name + length + 1, NULL, 10) : 0;
  TFCL_PUSH(graph->arena, v->inputs,
            (tfcl_edge){&all[source], *input == '^' ? TFCL_CONTROL : output});
  if (!tfcl_op_is(&all[source], "NextIteration RefNextIteration"))
    TFCL_PUSH(graph->arena, all[source].readers, v);
  return TFCL_OK;
}

// Keeps the given order as far as it can: a node that must wait follows its last input at once.
static tfcl_status sort(tfcl_tf_graph *graph, tfcl_vertex *all, size_t count) {
  int *waiting = TFCL_NEW(graph->arena, int, count);
  tfcl_vertices ready = {0};
  for (size_t i = 0; i < count; i++)
    for (int r = 0; r < all[i].readers.count; r++) waiting[all[i].readers.at[r] - all]++;
  for (size_t next = 0; next < count; next++) {
    if (waiting[next] == 0) TFCL_PUSH(graph->arena, ready, &all[next]);
    while (ready.count) {
      tfcl_vertex *v = ready.at[--ready.count];
      TFCL_PUSH(graph->arena, graph->sorted, v);
      for (int r = v->readers.count - 1; r >= 0; r--) {
        size_t reader = v->readers.at[r] - all;
        if (--waiting[reader] == 0 && reader < next) TFCL_PUSH(graph->arena, ready, &all[reader]);
      }
    }
  }
  return (size_t)graph->sorted.count == count
             ? TFCL_OK
             : tfcl_error(TFCL_INVALID_ARGUMENT, "the graph has a cycle");
}

// The nodes that TensorFlow fetches, or all that it preserves.
static tfcl_status find_listed(tfcl_tf_graph *graph, tfcl_vertex *all, bool fetched,
                               tfcl_vertices *listed) {
  int count;
  size_t bytes;
  (fetched ? tf.GetFetchNodesListSize : tf.GetNodesToPreserveListSize)(graph->item, &count, &bytes,
                                                                       graph->status);
  TFCL_RETURN_IF_ERROR(tfcl_take_status(graph->status));
  char **names = TFCL_NEW(graph->arena, char *, count);
  size_t *lengths = TFCL_NEW(graph->arena, size_t, count);
  (fetched ? tf.GetFetchNodesList : tf.GetNodesToPreserveList)(graph->item, names, lengths, count,
                                                               TFCL_NEW(graph->arena, char, bytes),
                                                               bytes, graph->status);
  TFCL_RETURN_IF_ERROR(tfcl_take_status(graph->status));
  for (int i = 0; i < count; i++) {
    const char *colon = memchr(names[i], ':', lengths[i]);
    int found =
        tfcl_map_get(&graph->by_name, names[i], colon ? (size_t)(colon - names[i]) : lengths[i]);
    if (found >= 0) TFCL_PUSH(graph->arena, *listed, &all[found]);
  }
  return TFCL_OK;
}

// A Session's graph may still have nodes that this run does not ask for, such as those before a
// feed. In a cluster with needed nodes they would run too.
static tfcl_status mark_preserved_and_needed(tfcl_tf_graph *graph, tfcl_vertex *all) {
  tfcl_vertices pending = {0};
  TFCL_RETURN_IF_ERROR(find_listed(graph, all, false, &pending));
  for (int i = 0; i < pending.count; i++) pending.at[i]->preserved = true;
  if (!graph->is_function) {
    pending.count = 0;
    TFCL_RETURN_IF_ERROR(find_listed(graph, all, true, &pending));
  }
  for (int i = 0; i < pending.count; i++) pending.at[i]->needed = true;
  while (pending.count) {
    const tfcl_vertex *v = pending.at[--pending.count];
    for (int k = 0; k < v->inputs.count; k++) {
      tfcl_vertex *from = v->inputs.at[k].from;
      if (from->needed || from->preserved) continue;
      from->needed = true;
      TFCL_PUSH(graph->arena, pending, from);
    }
  }
  return TFCL_OK;
}

tfcl_status tfcl_read_graph(tfcl_tf_graph *graph, const TF_Buffer *bytes) {
  graph->message = tfcl_parse(graph->arena, &tf__graph__descriptor, bytes->data, bytes->length);
  if (!graph->message) return tfcl_error(TFCL_INVALID_ARGUMENT, "the graph cannot be read");
  return tfcl_index_graph(graph);
}

tfcl_status tfcl_index_graph(tfcl_tf_graph *graph) {
  size_t count = graph->message->n_nodes;
  tfcl_vertex *all = TFCL_NEW(graph->arena, tfcl_vertex, count);
  graph->by_name = (tfcl_map){.arena = graph->arena};
  graph->sorted.count = 0;
  for (size_t i = 0; i < count; i++) {
    Tf__Node *node = graph->message->nodes[i];
    all[i] = (tfcl_vertex){node, .ports = tfcl_interface_of(graph->arena, node), .cluster = -1};
    tfcl_map_add(&graph->by_name, node->name, strlen(node->name), (int)i);
    graph->is_function = graph->is_function || tfcl_op_is(&all[i], "_Arg _Retval");
    graph->has_references = graph->has_references || tfcl_op_is(&all[i], "Variable VariableV2");
  }
  for (size_t i = 0; i < count; i++)
    for (size_t k = 0; k < all[i].node->n_inputs; k++)
      TFCL_RETURN_IF_ERROR(connect(graph, all, &all[i], all[i].node->inputs[k]));
  TFCL_RETURN_IF_ERROR(mark_preserved_and_needed(graph, all));
  return sort(graph, all, count);
}

tfcl_inferred tfcl_infer(tfcl_tf_graph *graph, const tfcl_vertex *v, tfcl_side side) {
  if (!graph->properties) {
    graph->properties = tf.NewGraphProperties(graph->item);
    tf.InferStatically(graph->properties, true, false, false, false, graph->status);
  }
  int count = 0;
  (side == TFCL_OF_INPUTS ? tf.GetInputPropertiesListSize : tf.GetOutputPropertiesListSize)(
      graph->properties, v->node->name, &count, graph->status);
  TF_Buffer **buffers = TFCL_NEW(graph->arena, TF_Buffer *, count);
  for (int i = 0; i < count; i++) buffers[i] = tf.NewBuffer();
  (side == TFCL_OF_INPUTS ? tf.GetInputPropertiesList : tf.GetOutputPropertiesList)(
      graph->properties, v->node->name, buffers, count, graph->status);
  tfcl_status_free(tfcl_take_status(graph->status));  // Then nothing is known.
  tfcl_inferred found = {0};
  for (int i = 0; i < count; i++) {
    static Tf__Shape scalar = TF__SHAPE__INIT;  // An empty message may be left out.
    Tf__TensorProperties *one =
        tfcl_parse_buffer(graph->arena, &tf__tensor_properties__descriptor, buffers[i]);
    if (one && !one->shape) one->shape = &scalar;
    if (one) TFCL_PUSH(graph->arena, found, one);
  }
  return found;
}

void tfcl_use_host_memory(tfcl_arena *arena, Tf__Node *node, tfcl_side side, uint32_t which) {
  const char *name = side == TFCL_OF_INPUTS ? "_input_hostmem" : "_output_hostmem";
  TFCL_LIST(int64_t) positions = {0};
  for (int k = 0; which >> k; k++)
    if (tfcl_has_bit(which, k)) TFCL_PUSH(arena, positions, k);
  tfcl_drop_attr(node, name);
  Tf__Value__List *list = tfcl_add_list_attr(arena, node, name);
  list->integers = positions.at, list->n_integers = positions.count;
}
