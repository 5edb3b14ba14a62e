// schema.h: reading TensorFlow's nodes with the help of its op definitions. So the op table need
// not repeat argument names, attribute defaults or type lists.
#pragma once

#include "messages.pb-c.h"
#include "ops/table.h"
#include "plugin/api/tf.h"

#define TFCL_CLUSTER_OP "TfclCluster"
#define TFCL_CUSTOM_OP "TfclCustom"

// Call once, under tfcl_with_arena(). After that any thread may call the rest.
tfcl_status tfcl_load_schemas(tfcl_arena *scratch, void *unused);

const Tf__Ops *tfcl_all_schemas(void);

// An op that was given to tfcl.implement(). It lasts as long as the process. A newer one for an op
// hides the older ones, for its types.
typedef struct tfcl_added_op {
  const struct tfcl_added_op *older;
  tfcl_op_def def;
  const Tf__Op *schema;
} tfcl_added_op;

void tfcl_add_op(tfcl_added_op *op);  // One thread at a time.
const tfcl_added_op *tfcl_newest_added_op(void);
const Tf__Op *tfcl_implemented_schema(const char *op);  // Null unless the op was added.

// Null for a function, and for an op that was registered after the plugin loaded, unless it has
// been given to tfcl.implement().
const Tf__Op *tfcl_schema_of(const char *op);

// Parses a message into the arena. Null if the bytes are malformed.
void *tfcl_parse(tfcl_arena *arena, const ProtobufCMessageDescriptor *type, const void *bytes,
                 size_t length);

// The same for a buffer from TensorFlow, which it deletes. The buffer may be null.
void *tfcl_parse_buffer(tfcl_arena *arena, const ProtobufCMessageDescriptor *type,
                        TF_Buffer *buffer);

// The node's attribute, else the op's default for it, else null.
const Tf__Value *tfcl_node_attr(const Tf__Node *node, const char *name);

// Empty if the attribute is no list.
const Tf__Value__List *tfcl_list_attr(const Tf__Node *node, const char *name);

// Null if it is empty.
const char *tfcl_string_attr(tfcl_arena *arena, const Tf__Node *node, const char *name);

bool tfcl_lists_type(const Tf__Value *list, int tf_type);

// The attribute that the table's types are for: `dtype`, `Tout`, `T` or the first input's. May be
// null.
const Tf__Op__Attr *tfcl_main_type_attr(const Tf__Op *schema);

// The types that a type attribute of the op may have on the offered devices.
uint32_t tfcl_allowed_types(const tfcl_op_def *def, const Tf__Op *schema, const Tf__Op__Attr *attr);

// Gives the node a new attribute, which is empty.
Tf__Value *tfcl_add_attr(tfcl_arena *arena, Tf__Node *node, const char *name);
Tf__Value__List *tfcl_add_list_attr(tfcl_arena *arena, Tf__Node *node, const char *name);
void tfcl_set_type_attr(tfcl_arena *arena, Tf__Node *node, const char *name, int tf_type);
void tfcl_drop_attr(Tf__Node *node, const char *name);

// `device` may be null.
Tf__Node *tfcl_new_node(tfcl_arena *arena, const char *name, const char *op, char *device);

// One input or output tensor of a node.
typedef struct {
  int type;           // A TF_DataType.
  bool is_const;      // The formula needs its value.
  bool is_reference;  // To a variable of TensorFlow 1.
  bool on_device;     // Whatever its type: it is in a list of mixed types, which has one kind of
                      // memory.
} tfcl_port;

typedef TFCL_LIST(tfcl_port) tfcl_ports;

typedef struct {
  const tfcl_op_def *def;  // Null unless the device can run the op in the node's types.
  tfcl_ports inputs, outputs;
} tfcl_interface;

// The interface of a node for a given formula, or null. The result may point to the node.
tfcl_interface tfcl_interface_with(tfcl_arena *arena, const Tf__Node *node, const tfcl_op_def *def);

// Whether a kernel for one op takes a tensor in host memory. int32 is there, as TensorFlow expects.
// So is a bool that is computed from int32 alone, since it is usually a loop's condition.
bool tfcl_input_on_host(tfcl_port port);
bool tfcl_output_on_host(const tfcl_ports *inputs, tfcl_port port);

// Whether the tensor is small, or one element repeated, and so worth compiling in.
bool tfcl_is_compact(const Tf__Tensor *tensor);

// The attributes of a node whose interface has a `def`. They point into the node.
tfcl_attrs tfcl_attrs_of(tfcl_arena *arena, const Tf__Node *node);
