// sort.c: builds argsorts and top-k selections from SORT, which takes keys of 32 bits.
#include "ir/builder.h"

// A top-k is a whole sort if it wants many of the keys, or if that is cheaper than more launches.
enum { MIN_KEYS_PER_RESULT = 32, SHORT_LINE = 64, LONG_LINE = 2048, MANY_KEYS = 1 << 15 };
enum { MAX_PICKS = 8 };

// These have the low 32 bits of the keys.
static tfcl_value entries_of(tfcl_builder *b, tfcl_value keys) {
  tfcl_value high = tfcl_with_integer(b, TFCL_SHL, tfcl_convert(b, keys, TFCL_U64), 32);
  return tfcl_or(b, high, tfcl_iota(b, TFCL_U64, keys->shape, 1));
}

static tfcl_value order_by_word(tfcl_builder *b, tfcl_value keys) {
  tfcl_node node = tfcl_make_node(TFCL_SORT, TFCL_U64, keys->shape, entries_of(b, keys), NULL);
  node.sort = (tfcl_sort_attrs){keys->shape.dims[1]};
  return tfcl_convert(b, tfcl_add_node(b, node), TFCL_I32);
}

// Keys of 64 bits are sorted again by their high words, unless those are all equal, as for most
// ids.
static tfcl_value whole_order(tfcl_builder *b, tfcl_value keys) {
  tfcl_value order = order_by_word(b, keys);
  if (keys->dtype != TFCL_U64) return order;
  tfcl_value high = tfcl_convert(b, tfcl_with_integer(b, TFCL_SHR, keys, 32), TFCL_U32);
  tfcl_value differ =
      tfcl_ne(b, tfcl_reduce(b, TFCL_MIN, high, 3), tfcl_reduce(b, TFCL_MAX, high, 3));
  tfcl_value again =
      order_by_word(b, tfcl_gather(b, tfcl_with_integer(b, TFCL_SHR, keys, 32), order, 1));
  return tfcl_conditional(b, differ, tfcl_gather(b, order, again, 1), order);
}

// The smallest keys lie in the groups with the smallest minima, so only those groups are sorted.
static tfcl_value select_by_groups(tfcl_builder *b, tfcl_value keys, int64_t count) {
  int64_t lines = keys->shape.dims[0], length = keys->shape.dims[1], size = 8;
  while (size * size * count < length) size *= 2;
  tfcl_value minima = tfcl_move_axis(b, tfcl_reduce_splits(b, TFCL_MIN, keys, 2, size), 0, 1);
  tfcl_value groups = tfcl_sort_order(b, minima, count);
  groups = tfcl_gather(b, groups, order_by_word(b, groups), 1);  // In order, for ties.
  tfcl_value starts =
      tfcl_with_integer(b, TFCL_MUL, tfcl_reshape(b, groups, TFCL_SHAPE(lines, count, 1)), size);
  tfcl_value indices = tfcl_add(b, starts, tfcl_iota(b, TFCL_I32, TFCL_SHAPE(size), 0));
  indices = tfcl_reshape(b, indices, TFCL_SHAPE(lines, count * size));
  tfcl_value largest = tfcl_unary(b, TFCL_NOT, tfcl_integer(b, keys->dtype, 0));
  tfcl_value candidates = tfcl_select(b, tfcl_with_integer(b, TFCL_LT, indices, length),
                                      tfcl_gather(b, keys, indices, 1), largest);
  return tfcl_gather(b, indices, tfcl_sort_order(b, candidates, count), 1);
}

// Takes the least entry that is above the previous one, again and again. That fuses into one
// kernel.
static tfcl_value select_one_by_one(tfcl_builder *b, tfcl_value keys, int64_t count) {
  tfcl_value entries = entries_of(b, keys), rest = entries, picked[MAX_PICKS];
  for (int i = 0; i < count; i++) {
    tfcl_value least = tfcl_reduce_keep(b, TFCL_MIN, rest, 2);
    picked[i] = tfcl_convert(b, least, TFCL_I32);
    rest = tfcl_select(b, tfcl_lt(b, least, entries), entries, tfcl_integer(b, TFCL_U64, -1));
  }
  return tfcl_concat(b, picked, (int)count, 1);
}

tfcl_value tfcl_sort_order(tfcl_builder *b, tfcl_value keys, int64_t count) {
  tfcl_shape shape = TFCL_SHAPE(keys->shape.dims[0], count);
  int64_t length = keys->shape.dims[1];
  if (!tfcl_require_int32_positions(b, length, "a sort") || length <= 1 || !tfcl_elements(&shape))
    return tfcl_splat(b, TFCL_I32, shape, (tfcl_scalar){0});
  if (keys->dtype != TFCL_U64 && count <= MAX_PICKS && 4 * count <= length &&
      count * length <= LONG_LINE)
    return select_one_by_one(b, keys, count);
  if (length / MIN_KEYS_PER_RESULT >= count &&
      length > (tfcl_size(keys) > MANY_KEYS ? SHORT_LINE : LONG_LINE))
    return select_by_groups(b, keys, count);
  return tfcl_slice(b, whole_order(b, keys), 1, 0, count);
}
