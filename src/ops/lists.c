// lists.c: the TensorList ops, for the lists of compiled loops. What one tensor cannot hold, such
// as elements of different shapes, is UNIMPLEMENTED, so that TensorFlow's own kernels take over.
//
// Complex elements stay encoded, so that a loop reads and writes one without touching the others.
#include "ops/lib/lists.h"

#include "ops/lib/indexing.h"

static int64_t length_of(tfcl_value list) { return list->shape.dims[0]; }

static tfcl_op_type element_type(const tfcl_args *args) {
  return tfcl_attr_of(args, TFCL_LIST_ATTR)->type;
}

static tfcl_value as_list(tfcl_builder *b, tfcl_value element) {
  return tfcl_reshape(b, element, tfcl_with_axis(&element->shape, 0, 1));
}

static tfcl_value only_element(tfcl_builder *b, tfcl_value list) {
  return tfcl_reshape(b, list, tfcl_without_axis(&list->shape, 0));
}

// Gives an unset list the shape `element_shape`, if that is a constant with no unknown size.
static tfcl_value with_shape(tfcl_builder *b, const tfcl_args *args, tfcl_value list,
                             tfcl_value element_shape) {
  if (!tfcl_is_unset(list) || element_shape->shape.rank != 1) return list;
  const void *sizes = tfcl_specialize_on(b, element_shape);
  tfcl_shape shape = TFCL_SHAPE(length_of(list));
  for (int64_t d = 0; d < tfcl_size(element_shape); d++) {
    int64_t size = sizes ? tfcl_load_scalar(element_shape->dtype, sizes, d).i : -1;
    if (size < 0) return list;
    tfcl_shape_add(&shape, size);
  }
  return tfcl_zeros(b, list->dtype, tfcl_encoded_shape(element_type(args), shape));
}

// The first input, to be read. The last is the shape of its elements.
static tfcl_value readable(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value list = with_shape(b, args, args->in[0], args->in[args->inputs - 1]);
  if (tfcl_is_unset(list))
    tfcl_fail(b, TFCL_UNIMPLEMENTED, "a list is read before its elements' shape is known");
  return list;
}

static bool holds(tfcl_builder *b, tfcl_value list, tfcl_value elements) {
  tfcl_shape shape = tfcl_with_size(elements->shape, 0, length_of(list));
  if (!tfcl_same_shape(&list->shape, &shape))
    tfcl_fail(b, TFCL_UNIMPLEMENTED, "a list has elements of different shapes");
  return !b->error;
}

static bool check_index(tfcl_builder *b, tfcl_value list, tfcl_value index) {
  if (!length_of(list)) tfcl_fail(b, TFCL_UNIMPLEMENTED, "an empty list is indexed");
  tfcl_assert_in_range(b, index, length_of(list), "the list index");
  return !b->error;
}

static tfcl_value reserve(tfcl_builder *b, const tfcl_args *args) {
  int64_t length = args->def->const_args ? tfcl_const_int(b, args->in[1], "the length") : 0;
  return with_shape(b, args, tfcl_unset_list(b, args->types[0], length), args->in[0]);
}

static tfcl_value identity(tfcl_builder *b, const tfcl_args *args) {
  tfcl_require(b, tfcl_decoded_shape(element_type(args), args->in[0]->shape).rank,
               "the tensor must not be a scalar");
  return args->in[0];
}

static tfcl_value stack(tfcl_builder *b, const tfcl_args *args) {
  int64_t expected = tfcl_int_attr(args, "num_elements");
  tfcl_require(b, expected < 0 || expected == length_of(args->in[0]),
               "expected a list of %" PRId64 " elements", expected);
  return readable(b, args);
}

static tfcl_value get_item(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value list = readable(b, args), index = tfcl_element(b, args->in[1], 0);
  return check_index(b, list, index) ? only_element(b, tfcl_slice_at(b, list, 0, index, 1)) : list;
}

static tfcl_value gather(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_take_checked(b, readable(b, args), tfcl_flatten(b, args->in[1]), 0, 0);
}

static tfcl_value set_item(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value item = as_list(b, args->in[2]), list = tfcl_list_like(b, args->in[0], item);
  tfcl_value starts[TFCL_MAX_RANK] = {tfcl_element(b, args->in[1], 0)};
  if (!holds(b, list, item) || !check_index(b, list, starts[0])) return list;
  return tfcl_update_slice(b, list, item, starts);
}

static tfcl_value push_back(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value parts[] = {args->in[0], as_list(b, args->in[1])};
  if (!length_of(parts[0]) || !holds(b, parts[0], parts[1])) return parts[1];
  return tfcl_concat(b, parts, 2, 0);
}

static tfcl_value pop_back(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value list = readable(b, args);
  if (!tfcl_require(b, length_of(list), "the list is empty")) return list;
  args->out[1] = tfcl_index_axis(b, list, 0, length_of(list) - 1);
  return tfcl_slice(b, list, 0, 0, length_of(list) - 1);
}

static tfcl_value length(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_integer(b, TFCL_I32, length_of(args->in[0]));
}

static tfcl_value element_shape(tfcl_builder *b, const tfcl_args *args) {
  tfcl_shape shape = tfcl_decoded_shape(element_type(args), args->in[0]->shape);
  if (tfcl_is_unset(args->in[0])) return tfcl_integer(b, args->types[0], -1);
  return tfcl_vector(b, args->types[0], shape.dims + 1, shape.rank - 1);
}

static tfcl_value zeros_like(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_zeros(b, args->in[0]->dtype, args->in[0]->shape);
}

static tfcl_value add_n(tfcl_builder *b, const tfcl_args *args) {
  tfcl_op_type type = element_type(args);
  tfcl_value sum = args->in[0];
  for (int k = 1; k < args->inputs; k++) {
    tfcl_value term = args->in[k];
    tfcl_require(b, length_of(term) == length_of(sum), "the lists have different lengths");
    if (tfcl_is_unset(sum))
      sum = term;
    else if (!tfcl_is_unset(term) && holds(b, sum, term))
      sum = tfcl_encode(b, type,
                        tfcl_complex_add(b, tfcl_decode(b, type, sum), tfcl_decode(b, type, term)));
  }
  return sum;
}

enum { TYPES = TFCL_ANY_TYPE | TFCL_COMPLEX };

const tfcl_op_def tfcl_list_ops[] = {
    {"EmptyTensorList", reserve, TYPES, .flags = TFCL_NO_DECODING},
    {"TensorListReserve", reserve, TYPES, .const_args = TFCL_ARG(1), .flags = TFCL_NO_DECODING},
    {"TensorListFromTensor", identity, TYPES, .flags = TFCL_NO_DECODING},
    {"TensorListStack", stack, TYPES, .flags = TFCL_NO_DECODING},
    {"TensorListGetItem", get_item, TYPES, .flags = TFCL_NO_DECODING},
    {"TensorListGather", gather, TYPES, .flags = TFCL_NO_DECODING},
    {"TensorListSetItem", set_item, TYPES, .flags = TFCL_NO_DECODING},
    {"TensorListPushBack", push_back, TYPES, .flags = TFCL_NO_DECODING},
    {"TensorListPopBack", pop_back, TYPES, .flags = TFCL_NO_DECODING},
    {"TensorListLength", length, TYPES, .flags = TFCL_NO_DECODING | TFCL_SHAPE_ONLY},
    {"TensorListElementShape", element_shape, TYPES, .flags = TFCL_NO_DECODING | TFCL_SHAPE_ONLY},
    {"Identity", identity, TYPES, .flags = TFCL_NO_DECODING},
    {"ZerosLike", zeros_like, TYPES, .flags = TFCL_NO_DECODING | TFCL_SHAPE_ONLY},
    {"AddN", add_n, TYPES, .flags = TFCL_NO_DECODING},
    {0},
};
