// schema.c: op definitions, and the types and attributes of nodes.
#include "plugin/api/node_def.h"

#include <string.h>

#include "ir/interpret.h"
#include "plugin/api/devices.h"
#include "runtime/exec/offload.h"

static struct {
  tfcl_arena arena;  // Kept for the life of the process.
  const Tf__Ops *all;
  tfcl_map by_name;
  const tfcl_added_op *_Atomic newest;
} schemas;

static void *allocate(void *arena, size_t size) { return tfcl_arena_alloc(arena, size, 1); }
static void keep(void *arena, void *memory) { (void)arena, (void)memory; }

void *tfcl_parse(tfcl_arena *arena, const ProtobufCMessageDescriptor *type, const void *bytes,
                 size_t length) {
  return protobuf_c_message_unpack(type, &(ProtobufCAllocator){allocate, keep, arena}, length,
                                   bytes);
}

void *tfcl_parse_buffer(tfcl_arena *arena, const ProtobufCMessageDescriptor *type,
                        TF_Buffer *buffer) {
  if (!buffer) return NULL;
  void *message = tfcl_parse(arena, type, buffer->data, buffer->length);
  tf.DeleteBuffer(buffer);
  return message;
}

tfcl_status tfcl_load_schemas(tfcl_arena *scratch, void *unused) {
  (void)scratch, (void)unused;
  schemas.all = tfcl_parse_buffer(&schemas.arena, &tf__ops__descriptor, tf.GetAllOpList());
  if (!schemas.all) return tfcl_error(TFCL_INTERNAL, "TensorFlow's list of ops cannot be read");
  schemas.by_name.arena = &schemas.arena;
  for (size_t i = 0; i < schemas.all->n_ops; i++)
    tfcl_map_add(&schemas.by_name, schemas.all->ops[i]->name, strlen(schemas.all->ops[i]->name),
                 (int)i);
  return TFCL_OK;
}

const Tf__Ops *tfcl_all_schemas(void) { return schemas.all; }

void tfcl_add_op(tfcl_added_op *op) { op->older = schemas.newest, schemas.newest = op; }
const tfcl_added_op *tfcl_newest_added_op(void) { return schemas.newest; }

const Tf__Op *tfcl_implemented_schema(const char *op) {
  for (const tfcl_added_op *i = schemas.newest; i; i = i->older)
    if (tfcl_equal(i->def.name, op)) return i->schema;
  return NULL;
}

const Tf__Op *tfcl_schema_of(const char *op) {
  int found = tfcl_map_get(&schemas.by_name, op, strlen(op));
  return found < 0 ? tfcl_implemented_schema(op) : schemas.all->ops[found];
}

const Tf__Value *tfcl_node_attr(const Tf__Node *node, const char *name) {
  for (size_t i = 0; i < node->n_attrs; i++)
    if (tfcl_equal(node->attrs[i]->name, name)) return node->attrs[i]->value;
  const Tf__Op *schema = tfcl_schema_of(node->op);
  for (size_t i = 0; schema && i < schema->n_attrs; i++)
    if (tfcl_equal(schema->attrs[i]->name, name)) return schema->attrs[i]->preset;
  return NULL;
}

const char *tfcl_string_attr(tfcl_arena *arena, const Tf__Node *node, const char *name) {
  const Tf__Value *value = tfcl_node_attr(node, name);
  if (!value || !value->string.len) return NULL;
  return tfcl_format(arena, "%.*s", (int)value->string.len, (char *)value->string.data);
}

const Tf__Value__List *tfcl_list_attr(const Tf__Node *node, const char *name) {
  static const Tf__Value__List empty = TF__VALUE__LIST__INIT;
  const Tf__Value *value = tfcl_node_attr(node, name);
  return value && value->list ? value->list : &empty;
}

bool tfcl_lists_type(const Tf__Value *list, int tf_type) {
  for (size_t i = 0; list && list->list && i < list->list->n_types; i++)
    if (list->list->types[i] == tf_type) return true;
  return false;
}

Tf__Value *tfcl_add_attr(tfcl_arena *arena, Tf__Node *node, const char *name) {
  int count = (int)node->n_attrs;
  TFCL_LIST(Tf__Attr *) attrs = {node->attrs, count, count};
  Tf__Attr *attr = tfcl_arena_copy(arena, &(Tf__Attr)TF__ATTR__INIT, sizeof *attr);
  TFCL_PUSH(arena, attrs, attr);
  node->attrs = attrs.at, node->n_attrs = attrs.count;
  attr->name = (char *)name;
  return attr->value = tfcl_arena_copy(arena, &(Tf__Value)TF__VALUE__INIT, sizeof(Tf__Value));
}

Tf__Value__List *tfcl_add_list_attr(tfcl_arena *arena, Tf__Node *node, const char *name) {
  Tf__Value *value = tfcl_add_attr(arena, node, name);
  return value->list =
             tfcl_arena_copy(arena, &(Tf__Value__List)TF__VALUE__LIST__INIT, sizeof *value->list);
}

void tfcl_set_type_attr(tfcl_arena *arena, Tf__Node *node, const char *name, int tf_type) {
  tfcl_drop_attr(node, name);
  Tf__Value *value = tfcl_add_attr(arena, node, name);
  value->has_type = true, value->type = tf_type;
}

void tfcl_drop_attr(Tf__Node *node, const char *name) {
  for (size_t i = 0; i < node->n_attrs; i++)
    if (tfcl_equal(node->attrs[i]->name, name)) node->attrs[i] = node->attrs[--node->n_attrs];
}

Tf__Node *tfcl_new_node(tfcl_arena *arena, const char *name, const char *op, char *device) {
  Tf__Node *node = tfcl_arena_copy(arena, &(Tf__Node)TF__NODE__INIT, sizeof *node);
  node->name = (char *)name, node->op = (char *)op;
  if (device) node->device = device;
  return node;
}

const Tf__Op__Attr *tfcl_main_type_attr(const Tf__Op *schema) {
  const char *names[] = {"dtype", "Tout", "T",
                         schema->n_inputs ? schema->inputs[0]->type_attr : NULL};
  for (size_t n = 0; n < TFCL_COUNT(names) && names[n]; n++)
    for (size_t i = 0; i < schema->n_attrs; i++)
      if (tfcl_equal(schema->attrs[i]->name, names[n])) return schema->attrs[i];
  return NULL;
}

uint32_t tfcl_allowed_types(const tfcl_op_def *def, const Tf__Op *schema,
                            const Tf__Op__Attr *attr) {
  // TensorFlow puts a reference variable of any other type on the CPU.
  enum { REFERABLE = TFCL_FLOATS | TFCL_BOOLS | 1 << TFCL_I64 | 1 << TFCL_U32 };
  uint32_t types = TFCL_ANY_TYPE;
  if (attr == tfcl_main_type_attr(schema))
    types = def->types & (schema->n_inputs && schema->inputs[0]->is_reference ? REFERABLE : types);
  tfcl_device *devices;
  if (tfcl_offered_devices(&devices) && !tfcl_device_with_float64())
    types &= def->flags & TFCL_USES_FLOAT64 ? 0 : ~(1U << TFCL_F64);
  for (tfcl_dtype dtype = 0; dtype < TFCL_DTYPE_COUNT && attr->allowed; dtype++)
    if (!tfcl_lists_type(attr->allowed, tfcl_tf_type(dtype))) types &= ~(1U << dtype);
  return types;
}

static bool is_among(int tf_type, uint32_t types) {
  tfcl_dtype dtype;
  return tfcl_dtype_from(tf_type, &dtype) && tfcl_dtype_in(dtype, types);
}

static bool is_supported(const tfcl_op_def *def, const Tf__Op *schema, const Tf__Node *node) {
  for (size_t i = 0; i < schema->n_attrs; i++) {
    const Tf__Op__Attr *attr = schema->attrs[i];
    const Tf__Value *value = tfcl_node_attr(node, attr->name);
    if (!value) return false;
    if (tfcl_equal(attr->kind, "type") &&
        !is_among(value->type, tfcl_allowed_types(def, schema, attr)))
      return false;
    for (size_t k = 0; value->list && k < value->list->n_types; k++)
      if (!is_among(value->list->types[k], tfcl_allowed_types(def, schema, attr))) return false;
  }
  return true;
}

static void add_ports(tfcl_arena *arena, const Tf__Node *node, const Tf__Op__Arg *arg, bool fixed,
                      tfcl_ports *ports) {
  if (arg->types_attr) {
    const Tf__Value__List *list = tfcl_list_attr(node, arg->types_attr);
    for (size_t k = 0; k < list->n_types; k++)
      TFCL_PUSH(arena, *ports,
                (tfcl_port){list->types[k], fixed,
                            .on_device = !fixed && tfcl_equal(node->op, TFCL_CUSTOM_OP)});
    return;
  }
  int type = arg->type_attr ? tfcl_node_attr(node, arg->type_attr)->type : arg->type;
  int64_t count = arg->count_attr ? tfcl_node_attr(node, arg->count_attr)->integer : 1;
  for (int64_t k = 0; k < count; k++)
    TFCL_PUSH(arena, *ports, (tfcl_port){type, fixed, arg->is_reference});
}

tfcl_interface tfcl_interface_with(tfcl_arena *arena, const Tf__Node *node,
                                   const tfcl_op_def *def) {
  tfcl_interface found = {def};
  const Tf__Op *schema = def ? tfcl_schema_of(node->op) : NULL;
  if (!schema || !is_supported(found.def, schema, node)) return (tfcl_interface){0};
  for (size_t i = 0; i < schema->n_inputs; i++)
    add_ports(arena, node, schema->inputs[i], tfcl_has_bit(found.def->const_args, (int)i),
              &found.inputs);
  for (size_t i = 0; i < schema->n_outputs; i++)
    add_ports(arena, node, schema->outputs[i], false, &found.outputs);
  return found;
}

bool tfcl_input_on_host(tfcl_port port) {
  return port.is_const || (port.type == TF_INT32 && !port.on_device) || port.type == TF_RESOURCE;
}

bool tfcl_output_on_host(const tfcl_ports *inputs, tfcl_port port) {
  if (port.on_device) return false;
  if (port.type != TF_BOOL) return port.type == TF_INT32;
  for (int k = 0; k < inputs->count; k++)
    if (inputs->at[k].type != TF_INT32) return false;
  return true;
}

static size_t listed_count(const Tf__Tensor *t) {
  return t->n_floats + t->n_doubles + t->n_ints + t->n_longs + t->n_bools + t->n_uints +
         t->n_ulongs + t->n_halves;
}

static tfcl_scalar listed_element(const Tf__Tensor *t, tfcl_dtype dtype, size_t i) {
  if (i < t->n_halves) return tfcl_load_scalar(dtype, &t->halves[i], 0);
  if (i < t->n_floats) return (tfcl_scalar){.f = t->floats[i]};
  if (i < t->n_doubles) return (tfcl_scalar){.f = t->doubles[i]};
  if (i < t->n_ints) return (tfcl_scalar){.i = t->ints[i]};
  if (i < t->n_longs) return (tfcl_scalar){.i = t->longs[i]};
  if (i < t->n_bools) return (tfcl_scalar){.i = t->bools[i] != 0};
  if (i < t->n_uints) return (tfcl_scalar){.i = t->uints[i]};
  return (tfcl_scalar){.i = i < t->n_ulongs ? (int64_t)t->ulongs[i] : 0};
}

static tfcl_tensor type_of(const Tf__Tensor *t) {
  tfcl_tensor tensor = {0};
  tfcl_dtype_from(t->type, &tensor.dtype);
  for (size_t d = 0; t->shape && d < t->shape->n_axes; d++)
    tfcl_shape_add(&tensor.shape, t->shape->axes[d]->size);
  return tensor;
}

static bool is_splat(const Tf__Tensor *t) { return !t->content.len && listed_count(t) <= 1; }

bool tfcl_is_compact(const Tf__Tensor *tensor) {
  tfcl_tensor type = type_of(tensor);
  if (tensor->shape && tensor->shape->n_axes > TFCL_MAX_RANK) return false;
  if (tensor->content.len && (int64_t)tensor->content.len != tfcl_bytes(type.dtype, &type.shape))
    return false;
  return is_splat(tensor) || tfcl_elements(&type.shape) <= TFCL_SMALL;
}

static void read_tensor(tfcl_arena *arena, const Tf__Tensor *t, tfcl_attr *attr) {
  attr->tensor = type_of(t);
  attr->tensor.data = t->content.data;
  attr->splat = is_splat(t);
  if (t->content.len) return;
  int64_t count = attr->splat ? 1 : tfcl_elements(&attr->tensor.shape);
  attr->tensor.data = tfcl_arena_alloc(arena, count, tfcl_dtype_size(attr->tensor.dtype));
  for (int64_t i = 0; i < count; i++)
    tfcl_store_scalar(
        attr->tensor.dtype, attr->tensor.data, i,
        listed_element(t, attr->tensor.dtype, tfcl_clamp((int64_t)listed_count(t) - 1, 0, i)));
}

static tfcl_int_list read_shape(tfcl_arena *arena, const Tf__Shape *shape) {
  int64_t *sizes = TFCL_NEW(arena, int64_t, shape->n_axes);
  for (size_t d = 0; d < shape->n_axes; d++) sizes[d] = shape->axes[d]->size;
  return (tfcl_int_list){shape->unknown_rank ? -1 : (int64_t)shape->n_axes, sizes};
}

tfcl_attrs tfcl_attrs_of(tfcl_arena *arena, const Tf__Node *node) {
  const Tf__Op *schema = tfcl_schema_of(node->op);
  tfcl_attrs attrs = {0};
  for (size_t i = 0; i < schema->n_attrs; i++) {
    const Tf__Value *value = tfcl_node_attr(node, schema->attrs[i]->name);
    tfcl_attr attr = {schema->attrs[i]->name, value->has_flag ? value->flag : value->integer,
                      value->real};
    tfcl_dtype dtype;
    if (value->has_type && tfcl_dtype_from(value->type, &dtype)) attr.integer = dtype;
    attr.string = tfcl_string_attr(arena, node, attr.name);
    if (value->list)
      attr.list = (tfcl_int_list){(int64_t)value->list->n_integers, value->list->integers};
    if (value->list && value->list->n_reals)
      attr.tensor = (tfcl_tensor){TFCL_F32, TFCL_SHAPE(value->list->n_reals), value->list->reals};
    if (value->shape) attr.list = read_shape(arena, value->shape);
    if (value->tensor) read_tensor(arena, value->tensor, &attr);
    TFCL_PUSH(arena, attrs, attr);
  }
  return attrs;
}
