// node_def.h: reads and edits NodeDefs with the help of TensorFlow's OpDefs, so that the op table
// need not repeat argument names, attribute defaults or type lists. Throughout the plugin, `tf_op`
// is TensorFlow's OpDef and `def` is the row of tfcl's op table.
#pragma once

#include "messages.pb-c.h"
#include "ops/lib/lists.h"
#include "ops/table.h"
#include "plugin/api/tf.h"

#define TFCL_CLUSTER_OP "TfclCluster"
#define TFCL_CUSTOM_OP "TfclCustom"

// Loops and branches that are compiled whole. Such a node exists only as a step of a cluster.
#define TFCL_REGION_OP "TfclRegion"

// Call once, under TFCL_WITH_ARENA(). After that any thread may call the other functions.
tfcl_status tfcl_load_tf_ops(tfcl_arena *scratch);

const Tf__OpList *tfcl_all_tf_ops(void);

// An op registered by tfcl.implement(). These form a list, newest first, and are never freed. A
// newer entry overrides older ones of the same op, for the types that it supports.
typedef struct tfcl_implemented_op {
  const struct tfcl_implemented_op *next;
  tfcl_op_def def;
  const Tf__OpDef *tf_op;
} tfcl_implemented_op;

void tfcl_add_implemented_op(tfcl_implemented_op *op);  // One thread at a time.
void tfcl_forget_implemented_ops(void);
const tfcl_implemented_op *tfcl_implemented_ops(void);
const Tf__OpDef *tfcl_find_implemented_op(const char *op);

// Returns null for a function name, and for an op that was registered after the plugin loaded and
// has not been passed to tfcl.implement().
const Tf__OpDef *tfcl_find_tf_op(const char *op);

// Parses a protocol buffer into the arena. Returns null if the bytes are malformed.
void *tfcl_parse_proto(tfcl_arena *arena, const ProtobufCMessageDescriptor *type, const void *bytes,
                       size_t length);
#define TFCL_PARSE(arena, type, ...) tfcl_parse_proto(arena, &tf__##type##__descriptor, __VA_ARGS__)

// The same for a TF_Buffer, which may be null. Deletes the buffer.
void *tfcl_parse_tf_buffer(tfcl_arena *arena, const ProtobufCMessageDescriptor *type,
                           TF_Buffer *buffer);

ProtobufCBinaryData tfcl_serialize(tfcl_arena *arena, const ProtobufCMessage *message);

// Returns the node's attribute, else the OpDef's default for it, else null.
const Tf__AttrValue *tfcl_node_attr(const Tf__NodeDef *node, const char *name);

// Returns an empty list if the attribute is missing or is not a list.
const Tf__ListValue *tfcl_list_attr(const Tf__NodeDef *node, const char *name);

// Returns null if the attribute is missing or empty.
const char *tfcl_string_attr(tfcl_arena *arena, const Tf__NodeDef *node, const char *name);

// The TF_DataType of a TfclCluster node's output.
int tfcl_cluster_output_type(const Tf__NodeDef *node, size_t index);

bool tfcl_list_has_type(const Tf__AttrValue *list, int tf_type);

// The attribute that the op table's `types` constrains: `dtype`, `Tout`, `T`, or else the first
// input's type attribute. May be null.
const Tf__AttrDef *tfcl_main_type_attr(const Tf__OpDef *tf_op);

// Whether TensorFlow's CPU kernel runs the op in all its types: see `host_types`.
bool tfcl_leaves_to_host(const tfcl_op_def *def);

// Whether it runs the op on a first input whose last axis has this length: see `host_above`.
bool tfcl_is_faster_on_host(const tfcl_op_def *def, int64_t length);

// The bit set of tfcl_op_types that a type attribute of the op may have on the visible devices.
uint32_t tfcl_allowed_types(const tfcl_op_def *def, const Tf__OpDef *tf_op,
                            const Tf__AttrDef *attr);

// These append an attribute.
void tfcl_add_int_attr(tfcl_arena *arena, Tf__NodeDef *node, const char *name, int64_t value);
void tfcl_add_bytes_attr(tfcl_arena *arena, Tf__NodeDef *node, const char *name,
                         ProtobufCBinaryData bytes);

// The first two append an attribute and return its value, for the caller to fill in.
Tf__AttrValue *tfcl_add_attr(tfcl_arena *arena, Tf__NodeDef *node, const char *name);
Tf__ListValue *tfcl_add_list_attr(tfcl_arena *arena, Tf__NodeDef *node, const char *name);
void tfcl_set_type_attr(tfcl_arena *arena, Tf__NodeDef *node, const char *name, int tf_type);
void tfcl_remove_attr(Tf__NodeDef *node, const char *name);

// `device` may be null.
Tf__NodeDef *tfcl_new_node_def(tfcl_arena *arena, const char *name, const char *op, char *device);

// One input or output tensor of a node.
typedef struct {
  int type;        // A TF_DataType.
  bool is_const;   // A compile-time constant: the formula needs its value, or gives one.
  bool is_ref;     // A TensorFlow 1 reference variable.
  bool on_device;  // Even if int32: it is in a mixed-type list, which has one memory type.
  bool is_list;    // A compiled list, of elements of that type.
} tfcl_node_arg;

typedef TFCL_LIST(tfcl_node_arg) tfcl_node_args;

// A node's formula and argument types.
typedef struct {
  const tfcl_op_def *def;  // Null unless the device can run the op in the node's types.
  tfcl_node_args inputs, outputs;
} tfcl_resolved_op;

// Resolves the node against `def`, which may be null. The result may point into the node.
tfcl_resolved_op tfcl_resolve_with(tfcl_arena *arena, const Tf__NodeDef *node,
                                   const tfcl_op_def *def);

// Likewise for an op on lists whose elements have the TF_DataType `type`.
tfcl_resolved_op tfcl_resolve_list_op(tfcl_arena *arena, const Tf__NodeDef *node, int type);

// Whether a single-op OpKernel has the argument in host memory. TensorFlow expects int32 there. A
// bool computed from int32 alone is there too, since it is usually a loop's condition.
bool tfcl_input_on_host(tfcl_node_arg arg);
bool tfcl_output_on_host(const tfcl_node_args *inputs, tfcl_node_arg arg);

// Whether the tensor is small or repeats one element, and so can be compiled in as a constant.
bool tfcl_is_small_or_splat(const Tf__TensorProto *tensor);

// Reads one element of an integer tensor. Returns false if it is not small, or has no such element.
bool tfcl_read_integer(tfcl_arena *arena, const Tf__TensorProto *tensor, int index, int64_t *value);

// -1 is an unknown size, and a count of -1 an unknown rank.
tfcl_int_list tfcl_read_shape(tfcl_arena *arena, const Tf__TensorShapeProto *shape);

// Converts the attributes of a supported node. The result points into the node.
tfcl_attrs tfcl_attrs_of(tfcl_arena *arena, const Tf__NodeDef *node);
