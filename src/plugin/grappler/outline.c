// outline.c: replaces each cluster with one TfclCluster node.
//
// That node's inputs are the variables, then device, host and fixed tensors; its outputs are device
// and then host tensors. Its attribute `computation` is a serialized graph of the steps, in order,
// whose inputs are written "step:output", with step -1 for the node's own inputs. `results` holds a
// step and an output for each of the node's outputs. The first cluster's `fallbacks` names the
// graph's host math. tfcl.compile() sets `dynamic` if sizes will change. All this is made anew in
// each process, and never saved.
#include <inttypes.h>
#include <string.h>

#include "ops/lib/computation.h"
#include "plugin/grappler/graph.h"

enum { KINDS = TFCL_CONST_INPUT + 1 };

// A tensor that crosses a cluster's boundary.
typedef struct {
  tfcl_edge edge;
  int type;
  int kind;      // A tfcl_input_kind; for an output, device or host.
  int position;  // Among the node's inputs or outputs.
} crossing;

typedef struct {
  TFCL_LIST(crossing) list;
  tfcl_map by_edge;
} boundary;

typedef struct {
  boundary inputs, outputs;
  Tf__Node *node;
} cluster;

typedef TFCL_LIST(char *) names;
typedef TFCL_LIST(Tf__Node *) nodes;

// The entry for an edge, added if need be. Its kind only ever moves towards the host.
static crossing *cross(boundary *b, tfcl_edge edge, int type, int kind) {
  intptr_t key[] = {(intptr_t)edge.from, edge.output};
  int at = tfcl_map_add(&b->by_edge, key, sizeof key, b->list.count);
  if (at == b->list.count) TFCL_PUSH(b->by_edge.arena, b->list, (crossing){edge, type, kind, 0});
  b->list.at[at].kind = (int)tfcl_max_i64(b->list.at[at].kind, kind);
  return &b->list.at[at];
}

static int position_of(boundary *b, tfcl_edge edge) { return cross(b, edge, 0, 0)->position; }

// Whether the CPU makes the tensor, and nothing on a device reads it but this cluster.
static bool is_sent_for(int number, tfcl_edge edge) {
  if (!tfcl_on_cpu(edge.from->node)) return false;
  for (int r = 0; r < edge.from->readers.count; r++) {
    const tfcl_vertex *reader = edge.from->readers.at[r];
    if (reader->cluster == number || tfcl_on_cpu(reader->node)) continue;
    for (int k = 0; k < reader->inputs.count; k++)
      if (reader->inputs.at[k].from == edge.from && reader->inputs.at[k].output == edge.output)
        return false;
  }
  return true;
}

// A cluster uploads its own inputs, since each of TensorFlow's copies passes between three threads.
// Between clusters, an int32 that the device computes stays there.
static bool comes_from_host(int number, tfcl_edge edge, tfcl_port port) {
  return edge.from->on_host || is_sent_for(number, edge) ||
         (port.type == TF_INT32 && (edge.from->cluster < 0 || edge.from->known));
}

static void find_inputs(tfcl_tf_graph *graph, int number, boundary *inputs) {
  const tfcl_vertices *members = &graph->clusters.at[number].members;
  bool *needed = TFCL_NEW(graph->arena, bool, members->count);  // At compile time.
  for (int i = 0; i < members->count; i++) members->at[i]->step = i;
  for (int i = members->count - 1; i >= 0; i--) {
    const tfcl_vertex *v = members->at[i];
    for (int k = 0; k < v->ports.inputs.count; k++) {
      tfcl_edge edge = v->inputs.at[k];
      tfcl_port port = v->ports.inputs.at[k];
      bool fixed = port.is_const || (needed[i] && !(v->ports.def->flags & TFCL_SHAPE_ONLY));
      if (edge.from->cluster == number)
        needed[edge.from->step] = needed[edge.from->step] || fixed;
      else if (!edge.inlined)
        cross(inputs, edge, port.type,
              port.type == TF_RESOURCE              ? TFCL_VARIABLE_INPUT
              : fixed                               ? TFCL_CONST_INPUT
              : comes_from_host(number, edge, port) ? TFCL_HOST_INPUT
                                                    : TFCL_DEVICE_INPUT);
    }
  }
}

// A tensor leaves in host memory if a reader wants it there. Then what the host can work out, such
// as conditions and shapes, need not wait for the device.
static bool leaves_on_host(cluster *clusters, const tfcl_vertex *reader, int k, int type) {
  tfcl_edge edge = reader->inputs.at[k];
  if (reader->cluster >= 0)
    return cross(&clusters[reader->cluster].inputs, edge, 0, 0)->kind >= TFCL_HOST_INPUT;
  if (type == TF_INT32 || !edge.from->known) return type == TF_INT32;
  if (reader->on_host || (k < reader->ports.inputs.count && reader->ports.inputs.at[k].is_const))
    return true;
  return k == 0 ? tfcl_op_is(reader, "LoopCond Assert If StatelessIf")
                : k == 1 && tfcl_op_is(reader, "Switch RefSwitch");
}

static void find_outputs(const tfcl_tf_graph *graph, cluster *clusters) {
  for (int i = 0; i < graph->sorted.count; i++) {
    const tfcl_vertex *v = graph->sorted.at[i];
    for (int k = 0; k < v->inputs.count; k++) {
      tfcl_edge edge = v->inputs.at[k];
      int from = edge.from->cluster;
      if (from < 0 || from == v->cluster || edge.output == TFCL_CONTROL) continue;
      int type = edge.from->ports.outputs.at[edge.output].type;
      bool on_host = leaves_on_host(clusters, v, k, type);
      cross(&clusters[from].outputs, edge, type, on_host ? TFCL_HOST_INPUT : TFCL_DEVICE_INPUT);
    }
  }
}

// Numbers the crossings kind by kind, and lists the types of each kind that has an attribute.
static void describe(tfcl_arena *arena, Tf__Node *node, boundary *b,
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
      Tf__Value *count = tfcl_add_attr(arena, node, attrs[kind]);
      count->has_integer = true, count->integer = types.count;
    } else {
      Tf__Value__List *list = tfcl_add_list_attr(arena, node, attrs[kind]);
      list->n_types = types.count, list->types = types.at;
    }
  }
}

static int add_step(tfcl_arena *arena, nodes *steps, const Tf__Node *original, names inputs) {
  Tf__Node *step = tfcl_new_node(arena, original->name, original->op, NULL);
  step->n_inputs = inputs.count, step->inputs = inputs.at;
  step->attrs = TFCL_NEW(arena, Tf__Attr *, original->n_attrs);
  for (size_t i = 0; i < original->n_attrs; i++)
    if (original->attrs[i]->name[0] != '_' ||
        tfcl_equal(original->attrs[i]->name, TFCL_UNCHECKED_ATTR))
      step->attrs[step->n_attrs++] = original->attrs[i];
  return TFCL_PUSH(arena, *steps, step);
}

static ProtobufCBinaryData write_steps(tfcl_tf_graph *graph, int number, boundary *inputs) {
  tfcl_arena *arena = graph->arena;
  const tfcl_vertices *members = &graph->clusters.at[number].members;
  nodes steps = {0};
  tfcl_map constants = {.arena = arena};
  for (int i = 0; i < members->count; i++) {
    tfcl_vertex *v = members->at[i];
    names wires = {0};
    for (int k = 0; k < v->ports.inputs.count; k++) {
      tfcl_edge edge = v->inputs.at[k];
      tfcl_wire wire = {edge.from->step, edge.output};
      if (edge.inlined) {
        wire.step = tfcl_map_add(&constants, &edge.from, sizeof(void *), steps.count);
        if (wire.step == steps.count) add_step(arena, &steps, edge.from->node, (names){0});
      } else if (edge.from->cluster != number) {
        wire = (tfcl_wire){-1, position_of(inputs, edge)};
      }
      TFCL_PUSH(arena, wires, tfcl_format(arena, "%d:%d", wire.step, wire.output));
    }
    v->step = add_step(arena, &steps, v->node, wires);
  }
  Tf__Graph body = TF__GRAPH__INIT;
  body.n_nodes = steps.count, body.nodes = steps.at;
  ProtobufCBinaryData bytes = {tf__graph__get_packed_size(&body), NULL};
  tf__graph__pack(&body, bytes.data = TFCL_NEW(arena, uint8_t, bytes.len));
  return bytes;
}

static void make_node(tfcl_tf_graph *graph, int number, cluster *c) {
  tfcl_arena *arena = graph->arena;
  Tf__Node *node = c->node =
      tfcl_new_node(arena, "", TFCL_CLUSTER_OP, graph->clusters.at[number].device);
  describe(arena, node, &c->inputs, (const char *[KINDS]){"N", "Tdevice", "Thost", "Tfixed"});
  describe(arena, node, &c->outputs, (const char *[KINDS]){NULL, "Tdevice_out", "Thost_out"});
  Tf__Value *computation = tfcl_add_attr(arena, node, "computation");
  computation->has_string = true, computation->string = write_steps(graph, number, &c->inputs);
  Tf__Value *fallbacks = tfcl_add_attr(arena, node, "fallbacks");
  fallbacks->has_string = true;
  fallbacks->string = (ProtobufCBinaryData){number ? 0 : graph->fallbacks.length,
                                            (uint8_t *)tfcl_string(&graph->fallbacks)};
  Tf__Value__List *results = tfcl_add_list_attr(arena, node, "results");
  results->n_integers = 2L * c->outputs.list.count;
  results->integers = TFCL_NEW(arena, int64_t, results->n_integers);
  for (int i = 0; i < c->outputs.list.count; i++) {
    const crossing *output = &c->outputs.list.at[i];
    results->integers[2L * output->position] = output->edge.from->step;
    results->integers[2L * output->position + 1] = output->edge.output;
  }
  // A Session shares the kernels of stateful nodes by name, so the name must tell contents apart.
  uint8_t *packed = TFCL_NEW(arena, uint8_t, tf__node__get_packed_size(node));
  node->name = tfcl_format(arena, "cluster_%016" PRIx64,
                           tfcl_fingerprint_of(packed, tf__node__pack(node, packed)).low);
}

// How to write an edge once the clusters are nodes.
static char *input_name(tfcl_arena *arena, cluster *clusters, tfcl_edge edge) {
  cluster *from = edge.from->cluster < 0 ? NULL : &clusters[edge.from->cluster];
  const char *name = from ? from->node->name : edge.from->node->name;
  if (edge.output == TFCL_CONTROL) return tfcl_format(arena, "^%s", name);
  int output = from ? position_of(&from->outputs, edge) : edge.output;
  return output ? tfcl_format(arena, "%s:%d", name, output) : tfcl_format(arena, "%s", name);
}

static void add_control(tfcl_map *seen, names *inputs, char *name) {
  if (tfcl_map_add(seen, name, strlen(name), inputs->count) == inputs->count)
    TFCL_PUSH(seen->arena, *inputs, name);
}

static void connect_cluster(tfcl_tf_graph *graph, cluster *clusters, int number) {
  tfcl_arena *arena = graph->arena;
  cluster *c = &clusters[number];
  int count = c->inputs.list.count;
  names inputs = {TFCL_NEW(arena, char *, count), count, count};
  for (int i = 0; i < count; i++)
    inputs.at[c->inputs.list.at[i].position] =
        input_name(arena, clusters, c->inputs.list.at[i].edge);
  tfcl_map seen = {.arena = arena};
  const tfcl_vertices *members = &graph->clusters.at[number].members;
  for (int i = 0; i < members->count; i++) {
    const tfcl_vertex *v = members->at[i];
    for (int k = v->ports.inputs.count; k < v->inputs.count; k++)
      if (v->inputs.at[k].from->cluster != number)
        add_control(&seen, &inputs, input_name(arena, clusters, v->inputs.at[k]));
  }
  c->node->n_inputs = inputs.count, c->node->inputs = inputs.at;
}

// What remains of a node: itself with its inputs renamed, a NoOp if only its name is needed, or
// null.
static Tf__Node *remainder_of(tfcl_arena *arena, cluster *clusters, tfcl_vertex *v) {
  Tf__Node *node = v->node;
  names inputs = {0};
  tfcl_map seen = {.arena = arena};
  if (v->cluster >= 0) {
    if (!v->preserved) return NULL;
    node = tfcl_new_node(arena, node->name, "NoOp", node->device);
    TFCL_PUSH(arena, inputs, input_name(arena, clusters, (tfcl_edge){v, TFCL_CONTROL}));
  }
  for (size_t k = 0; k < node->n_inputs; k++) {
    char *name = input_name(arena, clusters, v->inputs.at[k]);
    if (*name == '^')
      add_control(&seen, &inputs, name);
    else
      TFCL_PUSH(arena, inputs, name);
  }
  node->n_inputs = inputs.count, node->inputs = inputs.at;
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
  for (int c = 0; c < count; c++) make_node(graph, c, &clusters[c]);
  nodes kept = {0};
  for (int c = 0; c < count; c++) {
    connect_cluster(graph, clusters, c);
    TFCL_PUSH(arena, kept, clusters[c].node);
  }
  for (int i = 0; i < graph->sorted.count; i++) {
    Tf__Node *node = remainder_of(arena, clusters, graph->sorted.at[i]);
    if (node) TFCL_PUSH(arena, kept, node);
  }
  graph->message->n_nodes = kept.count;
  graph->message->nodes = kept.at;
}
