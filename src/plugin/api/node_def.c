// node_def.c: the registry of OpDefs, and the attributes and argument types of NodeDefs.
#include "plugin/api/node_def.h"

#include <string.h>

#include "base/settings.h"
#include "device/device.h"
#include "ir/interpret.h"
#include "plugin/api/devices.h"

static struct {
  tfcl_arena arena;  // Kept for the life of the process.
  const Tf__OpList *all;
  tfcl_map by_name;
  const tfcl_implemented_op *_Atomic implemented;
} registry;

static void *allocate(void *arena, size_t size) { return tfcl_arena_alloc(arena, size, 1); }
static void free_nothing(void *arena, void *memory) { (void)arena, (void)memory; }

void *tfcl_parse_proto(tfcl_arena *arena, const ProtobufCMessageDescriptor *type, const void *bytes,
                       size_t length) {
  return protobuf_c_message_unpack(type, &(ProtobufCAllocator){allocate, free_nothing, arena},
                                   length, bytes);
}

void *tfcl_parse_tf_buffer(tfcl_arena *arena, const ProtobufCMessageDescriptor *type,
                           TF_Buffer *buffer) {
  if (!buffer) return NULL;
  void *message = tfcl_parse_proto(arena, type, buffer->data, buffer->length);
  tf.DeleteBuffer(buffer);
  return message;
}

ProtobufCBinaryData tfcl_serialize(tfcl_arena *arena, const ProtobufCMessage *message) {
  uint8_t *bytes = TFCL_NEW(arena, uint8_t, protobuf_c_message_get_packed_size(message));
  return (ProtobufCBinaryData){protobuf_c_message_pack(message, bytes), bytes};
}

tfcl_status tfcl_load_tf_ops(tfcl_arena *scratch) {
  (void)scratch;
  registry.all = tfcl_parse_tf_buffer(&registry.arena, &tf__op_list__descriptor, tf.GetAllOpList());
  if (!registry.all) return tfcl_error(TFCL_INTERNAL, "TensorFlow's list of ops cannot be read");
  registry.by_name.arena = &registry.arena;
  for (size_t i = 0; i < registry.all->n_op; i++)
    tfcl_map_add(&registry.by_name, registry.all->op[i]->name, strlen(registry.all->op[i]->name),
                 (int)i);
  return TFCL_OK;
}

const Tf__OpList *tfcl_all_tf_ops(void) { return registry.all; }

void tfcl_add_implemented_op(tfcl_implemented_op *op) {
  op->next = registry.implemented, registry.implemented = op;
}

void tfcl_forget_implemented_ops(void) { registry.implemented = NULL; }
const tfcl_implemented_op *tfcl_implemented_ops(void) { return registry.implemented; }

const Tf__OpDef *tfcl_find_implemented_op(const char *op) {
  for (const tfcl_implemented_op *i = registry.implemented; i; i = i->next)
    if (tfcl_equal(i->def.name, op)) return i->tf_op;
  return NULL;
}

const Tf__OpDef *tfcl_find_tf_op(const char *op) {
  int at = tfcl_map_get(&registry.by_name, op, strlen(op));
  return at < 0 ? tfcl_find_implemented_op(op) : registry.all->op[at];
}

const Tf__AttrValue *tfcl_node_attr(const Tf__NodeDef *node, const char *name) {
  for (size_t i = 0; i < node->n_attr; i++)
    if (tfcl_equal(node->attr[i]->name, name)) return node->attr[i]->value;
  const Tf__OpDef *tf_op = tfcl_find_tf_op(node->op);
  for (size_t i = 0; tf_op && i < tf_op->n_attr; i++)
    if (tfcl_equal(tf_op->attr[i]->name, name)) return tf_op->attr[i]->default_value;
  return NULL;
}

const char *tfcl_string_attr(tfcl_arena *arena, const Tf__NodeDef *node, const char *name) {
  const Tf__AttrValue *value = tfcl_node_attr(node, name);
  if (!value || !value->s.len) return NULL;
  return tfcl_format(arena, "%.*s", (int)value->s.len, (char *)value->s.data);
}

const Tf__ListValue *tfcl_list_attr(const Tf__NodeDef *node, const char *name) {
  static const Tf__ListValue empty = TF__LIST_VALUE__INIT;
  const Tf__AttrValue *value = tfcl_node_attr(node, name);
  return value && value->list ? value->list : &empty;
}

int tfcl_cluster_output_type(const Tf__NodeDef *node, size_t index) {
  const Tf__ListValue *on_device = tfcl_list_attr(node, "Tdevice_out");
  const Tf__ListValue *on_host = tfcl_list_attr(node, "Thost_out");
  if (index < on_device->n_type) return on_device->type[index];
  index -= on_device->n_type;
  return index < on_host->n_type ? on_host->type[index] : 0;
}

bool tfcl_list_has_type(const Tf__AttrValue *list, int tf_type) {
  for (size_t i = 0; list && list->list && i < list->list->n_type; i++)
    if (list->list->type[i] == tf_type) return true;
  return false;
}

Tf__AttrValue *tfcl_add_attr(tfcl_arena *arena, Tf__NodeDef *node, const char *name) {
  TFCL_LIST(Tf__NamedAttr *) attrs = {node->attr, (int)node->n_attr, (int)node->n_attr};
  Tf__NamedAttr *attr = tfcl_arena_copy(arena, &(Tf__NamedAttr)TF__NAMED_ATTR__INIT, sizeof *attr);
  TFCL_PUSH(arena, attrs, attr);
  node->attr = attrs.at, node->n_attr = attrs.count;
  attr->name = (char *)name;
  return attr->value =
             tfcl_arena_copy(arena, &(Tf__AttrValue)TF__ATTR_VALUE__INIT, sizeof(Tf__AttrValue));
}

Tf__ListValue *tfcl_add_list_attr(tfcl_arena *arena, Tf__NodeDef *node, const char *name) {
  Tf__AttrValue *value = tfcl_add_attr(arena, node, name);
  return value->list =
             tfcl_arena_copy(arena, &(Tf__ListValue)TF__LIST_VALUE__INIT, sizeof *value->list);
}

void tfcl_add_int_attr(tfcl_arena *arena, Tf__NodeDef *node, const char *name, int64_t value) {
  Tf__AttrValue *attr = tfcl_add_attr(arena, node, name);
  attr->has_i = true, attr->i = value;
}

void tfcl_add_bytes_attr(tfcl_arena *arena, Tf__NodeDef *node, const char *name,
                         ProtobufCBinaryData bytes) {
  Tf__AttrValue *attr = tfcl_add_attr(arena, node, name);
  attr->has_s = true, attr->s = bytes;
}

void tfcl_set_type_attr(tfcl_arena *arena, Tf__NodeDef *node, const char *name, int tf_type) {
  tfcl_remove_attr(node, name);
  Tf__AttrValue *value = tfcl_add_attr(arena, node, name);
  value->has_type = true, value->type = tf_type;
}

void tfcl_remove_attr(Tf__NodeDef *node, const char *name) {
  for (size_t i = 0; i < node->n_attr; i++)
    if (tfcl_equal(node->attr[i]->name, name)) node->attr[i] = node->attr[--node->n_attr];
}

Tf__NodeDef *tfcl_new_node_def(tfcl_arena *arena, const char *name, const char *op, char *device) {
  Tf__NodeDef *node = tfcl_arena_copy(arena, &(Tf__NodeDef)TF__NODE_DEF__INIT, sizeof *node);
  node->name = (char *)name, node->op = (char *)op;
  if (device) node->device = device;
  return node;
}

const Tf__AttrDef *tfcl_main_type_attr(const Tf__OpDef *tf_op) {
  const char *names[] = {"dtype", "Tout", "T",
                         tf_op->n_input_arg ? tf_op->input_arg[0]->type_attr : NULL};
  for (size_t n = 0; n < TFCL_COUNT(names) && names[n]; n++)
    for (size_t i = 0; i < tf_op->n_attr; i++)
      if (tfcl_equal(tf_op->attr[i]->name, names[n])) return tf_op->attr[i];
  return NULL;
}

static bool prefers_host_kernels(void) {
  for (int i = 0; tfcl_visible_device(i); i++)
    if (!tfcl_on_cpu(&tfcl_visible_device(i)->target)) return false;
  return tfcl_get_settings()->host_kernels;
}

static uint32_t types_on_host(const tfcl_op_def *def) {
  return def->host_types && prefers_host_kernels() ? def->host_types : 0;
}

bool tfcl_is_faster_on_host(const tfcl_op_def *def, int64_t length) {
  return def->host_above && length > def->host_above && prefers_host_kernels();
}

bool tfcl_leaves_to_host(const tfcl_op_def *def) {
  return types_on_host(def) && !(def->types & ~def->host_types & (TFCL_ANY_TYPE | TFCL_ENCODED));
}

uint32_t tfcl_allowed_types(const tfcl_op_def *def, const Tf__OpDef *tf_op,
                            const Tf__AttrDef *attr) {
  // TensorFlow puts a reference variable of any other type on the CPU.
  enum { REF_TYPES = TFCL_INEXACT | TFCL_BOOLS | 1 << TFCL_I64 | 1 << TFCL_U32 };
  uint32_t types = TFCL_ANY_TYPE | (def->types & TFCL_ENCODED);
  if (attr == tfcl_main_type_attr(tf_op))
    types &= def->types & ~types_on_host(def) &
             (tf_op->n_input_arg && tf_op->input_arg[0]->is_ref ? REF_TYPES : types);
  if (tfcl_visible_device(0) && !tfcl_device_with_float64())
    types &= def->flags & TFCL_USES_FLOAT64 ? 0 : ~TFCL_NEEDS_FLOAT64;
  for (tfcl_op_type type = 0; type < TFCL_OP_TYPE_COUNT && attr->allowed_values; type++)
    if (!tfcl_list_has_type(attr->allowed_values, tfcl_tf_type(type))) types &= ~(1U << type);
  return types;
}

static bool tf_type_in(int tf_type, uint32_t types) {
  tfcl_op_type type;
  return tfcl_op_type_from(tf_type, &type) && tfcl_type_in(type, types);
}

static bool is_supported(const tfcl_op_def *def, const Tf__OpDef *tf_op, const Tf__NodeDef *node) {
  for (size_t i = 0; i < tf_op->n_attr; i++) {
    const Tf__AttrDef *attr = tf_op->attr[i];
    const Tf__AttrValue *value = tfcl_node_attr(node, attr->name);
    if (!value) return false;
    if (tfcl_equal(attr->type, "type") &&
        !tf_type_in(value->type, tfcl_allowed_types(def, tf_op, attr)))
      return false;
    for (size_t k = 0; value->list && k < value->list->n_type; k++)
      if (!tf_type_in(value->list->type[k], tfcl_allowed_types(def, tf_op, attr))) return false;
  }
  return !tfcl_leaves_to_host(def);
}

static void add_args(tfcl_arena *arena, const Tf__NodeDef *node, const Tf__ArgDef *arg,
                     bool is_const, tfcl_node_args *args) {
  if (arg->type_list_attr) {
    const Tf__ListValue *list = tfcl_list_attr(node, arg->type_list_attr);
    for (size_t k = 0; k < list->n_type; k++)
      TFCL_PUSH(arena, *args,
                (tfcl_node_arg){list->type[k], is_const,
                                .on_device = !is_const && tfcl_equal(node->op, TFCL_CUSTOM_OP)});
    return;
  }
  int type = arg->type_attr ? tfcl_node_attr(node, arg->type_attr)->type : arg->type;
  int64_t count = arg->number_attr ? tfcl_node_attr(node, arg->number_attr)->i : 1;
  for (int64_t k = 0; k < count; k++)
    TFCL_PUSH(arena, *args, (tfcl_node_arg){type, is_const, arg->is_ref});
}

static tfcl_resolved_op resolve_args(tfcl_arena *arena, const Tf__NodeDef *node,
                                     const tfcl_op_def *def, const Tf__OpDef *tf_op) {
  tfcl_resolved_op result = {def};
  for (size_t i = 0; i < tf_op->n_input_arg; i++)
    add_args(arena, node, tf_op->input_arg[i], tfcl_has_bit(result.def->const_args, (int)i),
             &result.inputs);
  for (size_t i = 0; i < tf_op->n_output_arg; i++)
    add_args(arena, node, tf_op->output_arg[i], false, &result.outputs);
  return result;
}

tfcl_resolved_op tfcl_resolve_with(tfcl_arena *arena, const Tf__NodeDef *node,
                                   const tfcl_op_def *def) {
  const Tf__OpDef *tf_op = def ? tfcl_find_tf_op(node->op) : NULL;
  if (!tf_op || !is_supported(def, tf_op, node)) return (tfcl_resolved_op){0};
  return resolve_args(arena, node, def, tf_op);
}

tfcl_resolved_op tfcl_resolve_list_op(tfcl_arena *arena, const Tf__NodeDef *node, int type) {
  const tfcl_op_def *def = tfcl_find_list_op(node->op);
  const Tf__AttrValue *resizes = tfcl_node_attr(node, "resize_if_index_out_of_bounds");
  uint32_t lacking = tfcl_device_with_float64() ? 0 : TFCL_NEEDS_FLOAT64;
  if (!def || (resizes && resizes->b) || !tf_type_in(type, def->types & ~lacking))
    return (tfcl_resolved_op){0};
  tfcl_resolved_op result = resolve_args(arena, node, def, tfcl_find_tf_op(node->op));
  for (int side = 0; side < 2; side++) {
    const tfcl_node_args *args = side ? &result.outputs : &result.inputs;
    for (int k = 0; k < args->count; k++)
      if (args->at[k].type == TF_VARIANT) args->at[k].type = type, args->at[k].is_list = true;
  }
  return result;
}

bool tfcl_input_on_host(tfcl_node_arg arg) {
  return arg.is_const || (arg.type == TF_INT32 && !arg.on_device) || arg.type == TF_RESOURCE;
}

bool tfcl_output_on_host(const tfcl_node_args *inputs, tfcl_node_arg arg) {
  if (arg.on_device) return false;
  if (arg.type != TF_BOOL) return arg.type == TF_INT32;
  for (int k = 0; k < inputs->count; k++)
    if (inputs->at[k].type != TF_INT32) return false;
  return true;
}

static size_t value_count(const Tf__TensorProto *t) {
  return t->n_float_val + t->n_double_val + t->n_int_val + t->n_int64_val + t->n_bool_val +
         t->n_uint32_val + t->n_uint64_val + t->n_half_val +
         (t->n_scomplex_val + t->n_dcomplex_val) / 2;
}

static tfcl_scalar value_at(const Tf__TensorProto *t, tfcl_dtype dtype, size_t i) {
  if (i < t->n_half_val) return tfcl_load_scalar(dtype, &t->half_val[i], 0);
  if (i < t->n_float_val) return (tfcl_scalar){.f = t->float_val[i]};
  if (i < t->n_double_val) return (tfcl_scalar){.f = t->double_val[i]};
  if (i < t->n_scomplex_val) return (tfcl_scalar){.f = t->scomplex_val[i]};
  if (i < t->n_dcomplex_val) return (tfcl_scalar){.f = t->dcomplex_val[i]};
  if (i < t->n_int_val) return (tfcl_scalar){.i = t->int_val[i]};
  if (i < t->n_int64_val) return (tfcl_scalar){.i = t->int64_val[i]};
  if (i < t->n_bool_val) return (tfcl_scalar){.i = t->bool_val[i] != 0};
  if (i < t->n_uint32_val) return (tfcl_scalar){.i = t->uint32_val[i]};
  return (tfcl_scalar){.i = i < t->n_uint64_val ? (int64_t)t->uint64_val[i] : 0};
}

static tfcl_tensor tensor_type(const Tf__TensorProto *t) {
  tfcl_op_type type;
  tfcl_op_type_from(t->dtype, &type);
  tfcl_tensor tensor = {tfcl_encoded_dtype(type)};
  for (size_t d = 0; t->tensor_shape && d < t->tensor_shape->n_dim; d++)
    tfcl_shape_add(&tensor.shape, t->tensor_shape->dim[d]->size);
  tensor.shape = tfcl_encoded_shape(type, tensor.shape);
  return tensor;
}

static bool is_splat(const Tf__TensorProto *t) {
  return !t->tensor_content.len && value_count(t) <= 1;
}

bool tfcl_is_small_or_splat(const Tf__TensorProto *tensor) {
  tfcl_tensor type = tensor_type(tensor);
  for (int d = 0; d < type.shape.rank; d++)
    if (type.shape.dims[d] < 0) return false;
  int64_t bytes = (int64_t)tensor->tensor_content.len;
  if (bytes && bytes != tfcl_bytes(type.dtype, &type.shape)) return false;
  return is_splat(tensor) || tfcl_elements(&type.shape) <= TFCL_SMALL;
}

static void read_tensor(tfcl_arena *arena, const Tf__TensorProto *t, tfcl_attr *attr) {
  attr->tensor = tensor_type(t);
  attr->tensor.data = t->tensor_content.data;
  attr->splat = is_splat(t);
  tfcl_op_type_from(t->dtype, &attr->type);
  if (t->tensor_content.len) return;
  tfcl_op_type type = attr->type;
  tfcl_shape shape = tfcl_decoded_shape(type, attr->tensor.shape);
  int64_t count = attr->splat ? 1 : tfcl_elements(&shape), last = (int64_t)value_count(t) - 1;
  int parts = 1 + tfcl_type_in(type, TFCL_COMPLEX);
  tfcl_dtype dtype = tfcl_decoded_dtype(type);
  attr->tensor.data = tfcl_arena_alloc(arena, count * parts, tfcl_dtype_size(dtype));
  for (int64_t i = 0; i < count * parts; i++)
    tfcl_store_scalar(dtype, attr->tensor.data, i,
                      value_at(t, dtype, tfcl_clamp(last, 0, i / parts) * parts + i % parts));
}

bool tfcl_read_integer(tfcl_arena *arena, const Tf__TensorProto *tensor, int index,
                       int64_t *value) {
  if (!tf_type_in(tensor->dtype, TFCL_INTEGERS) || !tfcl_is_small_or_splat(tensor)) return false;
  tfcl_attr attr;
  read_tensor(arena, tensor, &attr);
  if (index >= tfcl_elements(&attr.tensor.shape)) return false;
  *value = tfcl_load_scalar(attr.tensor.dtype, attr.tensor.data, attr.splat ? 0 : index).i;
  return true;
}

tfcl_int_list tfcl_read_shape(tfcl_arena *arena, const Tf__TensorShapeProto *shape) {
  int64_t *sizes = TFCL_NEW(arena, int64_t, shape->n_dim);
  for (size_t d = 0; d < shape->n_dim; d++) sizes[d] = shape->dim[d]->size;
  return (tfcl_int_list){shape->unknown_rank ? -1 : (int64_t)shape->n_dim, sizes};
}

tfcl_attrs tfcl_attrs_of(tfcl_arena *arena, const Tf__NodeDef *node) {
  const Tf__OpDef *tf_op = tfcl_find_tf_op(node->op);
  tfcl_attrs attrs = {0};
  for (size_t i = 0; i < tf_op->n_attr; i++) {
    const Tf__AttrValue *value = tfcl_node_attr(node, tf_op->attr[i]->name);
    tfcl_attr attr = {tf_op->attr[i]->name, value->has_b ? value->b : value->i, value->f};
    if (value->has_type) tfcl_op_type_from(value->type, &attr.type);
    attr.string = tfcl_string_attr(arena, node, attr.name);
    if (value->list) attr.list = (tfcl_int_list){(int64_t)value->list->n_i, value->list->i};
    if (value->list && value->list->n_f)
      attr.tensor = (tfcl_tensor){TFCL_F32, TFCL_SHAPE(value->list->n_f), value->list->f};
    if (value->shape) attr.list = tfcl_read_shape(arena, value->shape);
    if (value->tensor) read_tensor(arena, value->tensor, &attr);
    TFCL_PUSH(arena, attrs, attr);
  }
  return attrs;
}
