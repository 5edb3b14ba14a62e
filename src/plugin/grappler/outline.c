// outline.c: replaces each cluster with one TfclCluster node.
//
// That node's inputs are the variables, then device, host and compile-time constant tensors; its
// outputs are device and then host tensors. The attribute `computation` is a serialized GraphDef of
// the steps in order, whose inputs are written "step:output", with step -1 for the cluster's
// inputs. `results` holds a step and an output for each of the cluster's outputs. The first
// cluster's `fallbacks` and `loops` are the graph's `host_ops` and `host_loops`. tfcl.compile()
// sets `dynamic` if shapes will change. This format is never saved, so it may change freely.
#include <inttypes.h>
#include <string.h>

#include "ops/lib/computation.h"
#include "plugin/grappler/graph.h"
#include "plugin/lowering/steps.h"

enum { KINDS = TFCL_CONST_INPUT + 1 };

// A tensor that crosses a cluster's boundary.
typedef struct {
  tfcl_edge edge;
  int type;
  int kind;      // A tfcl_input_kind; for an output, device or host.
  int position;  // Among the node's inputs or outputs.
} boundary_tensor;

typedef struct {
  TFCL_LIST(boundary_tensor) list;
  tfcl_map by_edge;
} boundary;

typedef struct {
  boundary inputs, outputs;
  Tf__NodeDef *node;
} cluster;

typedef TFCL_LIST(char *) strings;

// Finds or adds the entry for an edge. Its kind only increases: device, host, constant.
static boundary_tensor *find_or_add(boundary *b, tfcl_edge edge, int type, int kind) {
  intptr_t key[] = {(intptr_t)edge.src, edge.output};
  int at = tfcl_map_add(&b->by_edge, key, sizeof key, b->list.count);
  if (at == b->list.count)
    TFCL_PUSH(b->by_edge.arena, b->list, (boundary_tensor){edge, type, kind, 0});
  b->list.at[at].kind = (int)tfcl_max_i64(b->list.at[at].kind, kind);
  return &b->list.at[at];
}

static int position_of(boundary *b, tfcl_edge edge) { return find_or_add(b, edge, 0, 0)->position; }

// Whether the tensor is produced on the CPU, and this cluster is its only consumer on a device.
static bool is_only_device_consumer(int number, tfcl_edge edge) {
  if (!tfcl_is_placed_on_cpu(edge.src->node_def)) return false;
  for (int j = 0; j < edge.src->consumers.count; j++) {
    const tfcl_tf_node *consumer = edge.src->consumers.at[j];
    if (consumer->cluster == number || tfcl_is_placed_on_cpu(consumer->node_def)) continue;
    for (int k = 0; k < consumer->inputs.count; k++)
      if (consumer->inputs.at[k].src == edge.src && consumer->inputs.at[k].output == edge.output)
        return false;
  }
  return true;
}

// A cluster uploads its own inputs, since each of TensorFlow's copies passes between three threads.
// Between clusters, an int32 that the device computes stays on the device.
static bool is_host_input(int number, tfcl_edge edge, tfcl_node_arg arg) {
  return edge.src->host_memory || is_only_device_consumer(number, edge) ||
         (arg.type == TF_INT32 && (edge.src->cluster < 0 || tfcl_is_host_computable(edge)));
}

static void find_inputs(tfcl_tf_graph *graph, int number, boundary *inputs) {
  const tfcl_tf_nodes *members = &graph->clusters.at[number].members;
  bool *const_needed = TFCL_NEW(graph->arena, bool, members->count);
  for (int i = 0; i < members->count; i++) members->at[i]->index = i;
  for (int i = members->count - 1; i >= 0; i--) {
    const tfcl_tf_node *n = members->at[i];
    for (int k = 0; k < n->op.inputs.count; k++) {
      tfcl_edge edge = n->inputs.at[k];
      tfcl_node_arg arg = n->op.inputs.at[k];
      bool is_const = arg.is_const ||
                      (const_needed[i] && !(n->op.def->flags & (TFCL_SHAPE_ONLY | TFCL_OPAQUE)));
      if (edge.src->cluster == number)
        const_needed[edge.src->index] = const_needed[edge.src->index] || is_const;
      else if (!edge.inlined)
        find_or_add(inputs, edge, arg.type,
                    arg.type == TF_RESOURCE            ? TFCL_VARIABLE_INPUT
                    : is_const                         ? TFCL_CONST_INPUT
                    : is_host_input(number, edge, arg) ? TFCL_HOST_INPUT
                                                       : TFCL_DEVICE_INPUT);
    }
  }
}

// An output is in host memory if a consumer wants it there. Then values that the host can compute,
// such as conditions and shapes, need not wait for the device.
static bool is_host_output(cluster *clusters, const tfcl_tf_node *consumer, int k, int type) {
  tfcl_edge edge = consumer->inputs.at[k];
  if (consumer->cluster >= 0)
    return find_or_add(&clusters[consumer->cluster].inputs, edge, 0, 0)->kind >= TFCL_HOST_INPUT;
  if (type == TF_INT32 || !tfcl_is_host_computable(edge)) return type == TF_INT32;
  if (consumer->host_memory ||
      (k < consumer->op.inputs.count && consumer->op.inputs.at[k].is_const))
    return true;
  return k == 0 ? tfcl_op_is(consumer, "LoopCond Assert If StatelessIf")
                : k == 1 && tfcl_op_is(consumer, "Switch RefSwitch");
}

static void find_outputs(const tfcl_tf_graph *graph, cluster *clusters) {
  for (int i = 0; i < graph->nodes.count; i++) {
    const tfcl_tf_node *n = graph->nodes.at[i];
    for (int k = 0; k < n->inputs.count; k++) {
      tfcl_edge edge = n->inputs.at[k];
      int src = edge.src->cluster;
      if (src < 0 || src == n->cluster || edge.output == TFCL_CONTROL_SLOT) continue;
      int type = edge.src->op.outputs.at[edge.output].type;
      bool on_host = is_host_output(clusters, n, k, type);
      find_or_add(&clusters[src].outputs, edge, type,
                  on_host ? TFCL_HOST_INPUT : TFCL_DEVICE_INPUT);
    }
  }
}

// Assigns positions kind by kind, and writes the types of each kind to its attribute, if any.
static void write_types(tfcl_arena *arena, Tf__NodeDef *node, boundary *b,
                        const char *const attrs[KINDS]) {
  for (int kind = 0, position = 0; kind < KINDS; kind++) {
    TFCL_LIST(int32_t) types = {0};
    for (int i = 0; i < b->list.count; i++) {
      if (b->list.at[i].kind != kind) continue;
      b->list.at[i].position = position++;
      TFCL_PUSH(arena, types, b->list.at[i].type);
    }
    if (!attrs[kind]) continue;
    if (kind == TFCL_VARIABLE_INPUT) {
      tfcl_add_int_attr(arena, node, attrs[kind], types.count);
    } else {
      Tf__ListValue *list = tfcl_add_list_attr(arena, node, attrs[kind]);
      list->n_type = types.count, list->type = types.at;
    }
  }
}

static ProtobufCBinaryData serialize_steps(tfcl_tf_graph *graph, int number, boundary *inputs) {
  tfcl_arena *arena = graph->arena;
  const tfcl_tf_nodes *members = &graph->clusters.at[number].members;
  tfcl_step_writer steps = {arena};
  tfcl_map constants = {.arena = arena};
  for (int i = 0; i < members->count; i++) {
    tfcl_tf_node *n = members->at[i];
    tfcl_wires wires = {0};
    for (int k = 0; k < n->op.inputs.count; k++) {
      tfcl_edge edge = n->inputs.at[k];
      tfcl_wire wire = {edge.src->index, edge.output};
      if (edge.inlined) {
        wire.step = tfcl_map_add(&constants, &edge.src, sizeof(void *), steps.nodes.count);
        if (wire.step == steps.nodes.count)
          tfcl_write_step(&steps, edge.src->node_def, (tfcl_wires){0}, -1);
      } else if (edge.src->cluster != number) {
        wire = (tfcl_wire){-1, position_of(inputs, edge)};
      }
      TFCL_PUSH(arena, wires, wire);
    }
    n->index = tfcl_write_step(&steps, n->node_def, wires, -1);
  }
  return tfcl_serialize_steps(&steps);
}

static void create_cluster_node(tfcl_tf_graph *graph, int number, cluster *c) {
  tfcl_arena *arena = graph->arena;
  Tf__NodeDef *node = c->node =
      tfcl_new_node_def(arena, "", TFCL_CLUSTER_OP, graph->clusters.at[number].device);
  write_types(arena, node, &c->inputs, (const char *[KINDS]){"N", "Tdevice", "Thost", "Tconst"});
  write_types(arena, node, &c->outputs, (const char *[KINDS]){NULL, "Tdevice_out", "Thost_out"});
  tfcl_add_bytes_attr(arena, node, "computation", serialize_steps(graph, number, &c->inputs));
  for (int i = 0; i < 2; i++) {
    const tfcl_strbuf *text = i ? &graph->host_loops : &graph->host_ops;
    tfcl_add_bytes_attr(
        arena, node, i ? "loops" : "fallbacks",
        (ProtobufCBinaryData){number ? 0 : text->length, (uint8_t *)tfcl_string(text)});
  }
  Tf__ListValue *results = tfcl_add_list_attr(arena, node, "results");
  results->n_i = 2L * c->outputs.list.count;
  results->i = TFCL_NEW(arena, int64_t, results->n_i);
  for (int i = 0; i < c->outputs.list.count; i++) {
    const boundary_tensor *output = &c->outputs.list.at[i];
    results->i[2L * output->position] = output->edge.src->index;
    results->i[2L * output->position + 1] = output->edge.output;
  }
  // A Session shares the OpKernels of stateful nodes by name, so the name hashes the contents.
  ProtobufCBinaryData bytes = tfcl_serialize(arena, &node->base);
  uint64_t hash = tfcl_fingerprint_of(bytes.data, bytes.len).low;
  node->name = tfcl_format(arena, "cluster_%016" PRIx64, hash);
}

// The NodeDef input string for an edge, after outlining.
static char *input_name(tfcl_arena *arena, cluster *clusters, tfcl_edge edge) {
  cluster *src = edge.src->cluster < 0 ? NULL : &clusters[edge.src->cluster];
  const char *name = src ? src->node->name : edge.src->node_def->name;
  if (edge.output == TFCL_CONTROL_SLOT) return tfcl_format(arena, "^%s", name);
  int output = src ? position_of(&src->outputs, edge) : edge.output;
  return output ? tfcl_format(arena, "%s:%d", name, output) : tfcl_format(arena, "%s", name);
}

static void add_control(tfcl_map *seen, strings *inputs, char *name) {
  if (tfcl_map_add(seen, name, strlen(name), inputs->count) == inputs->count)
    TFCL_PUSH(seen->arena, *inputs, name);
}

static void connect_cluster(tfcl_tf_graph *graph, cluster *clusters, int number) {
  tfcl_arena *arena = graph->arena;
  cluster *c = &clusters[number];
  int count = c->inputs.list.count;
  strings inputs = {TFCL_NEW(arena, char *, count), count, count};
  for (int i = 0; i < count; i++)
    inputs.at[c->inputs.list.at[i].position] =
        input_name(arena, clusters, c->inputs.list.at[i].edge);
  tfcl_map seen = {.arena = arena};
  const tfcl_tf_nodes *members = &graph->clusters.at[number].members;
  for (int i = 0; i < members->count; i++) {
    const tfcl_tf_node *n = members->at[i];
    for (int k = n->op.inputs.count; k < n->inputs.count; k++)
      if (n->inputs.at[k].src->cluster != number)
        add_control(&seen, &inputs, input_name(arena, clusters, n->inputs.at[k]));
  }
  c->node->n_input = inputs.count, c->node->input = inputs.at;
}

// Returns an unclustered node with its inputs renamed. A clustered node becomes a NoOp if it must
// be preserved, and otherwise null.
static Tf__NodeDef *rewrite_node(tfcl_arena *arena, cluster *clusters, tfcl_tf_node *n) {
  Tf__NodeDef *node = n->node_def;
  strings inputs = {0};
  tfcl_map seen = {.arena = arena};
  if (n->cluster >= 0) {
    if (!n->preserved) return NULL;
    node = tfcl_new_node_def(arena, node->name, "NoOp", node->device);
    TFCL_PUSH(arena, inputs, input_name(arena, clusters, (tfcl_edge){n, TFCL_CONTROL_SLOT}));
  }
  for (size_t k = 0; k < node->n_input; k++) {
    char *name = input_name(arena, clusters, n->inputs.at[k]);
    if (*name == '^')
      add_control(&seen, &inputs, name);
    else
      TFCL_PUSH(arena, inputs, name);
  }
  node->n_input = inputs.count, node->input = inputs.at;
  return node;
}

void tfcl_outline_clusters(tfcl_tf_graph *graph) {
  tfcl_arena *arena = graph->arena;
  int count = graph->clusters.count;
  cluster *clusters = TFCL_NEW(arena, cluster, count);
  for (int c = 0; c < count; c++) {
    clusters[c].inputs.by_edge.arena = clusters[c].outputs.by_edge.arena = arena;
    find_inputs(graph, c, &clusters[c].inputs);
  }
  find_outputs(graph, clusters);
  for (int c = 0; c < count; c++) create_cluster_node(graph, c, &clusters[c]);
  tfcl_node_defs kept = {0};
  for (int c = 0; c < count; c++) {
    connect_cluster(graph, clusters, c);
    TFCL_PUSH(arena, kept, clusters[c].node);
  }
  for (int i = 0; i < graph->nodes.count; i++) {
    Tf__NodeDef *node = rewrite_node(arena, clusters, graph->nodes.at[i]);
    if (node) TFCL_PUSH(arena, kept, node);
  }
  graph->graph_def->n_node = kept.count;
  graph->graph_def->node = kept.at;
}
