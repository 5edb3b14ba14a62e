// packed_dots.c: some instructions add several products at once, from 32-bit words that each hold
// two bfloat16 values or four bytes. A dot for them takes such words in the guise of float32, so
// the schedules tile it like any other.
#include "compiler/kernel/instructions.h"
#include "compiler/rewrite/rewrite.h"
#include "ir/interpret.h"

enum { MIN_SIDE = 8, BYTE_BIAS = 128, EXACT_SUM = 1 << 24 };

// The axis of operand `side` that is the dot's contracting axis `d`.
static int64_t k_axis(const tfcl_node *dot, int side, int d) {
  return d + (side ? dot->reduction.batch : dot->in[0]->shape.rank - dot->reduction.contracting);
}

// A word takes an element from each of `count` parts of the axis. Unlike neighbours, those are read
// as whole vectors in any layout.
static tfcl_value part_of(tfcl_builder *b, tfcl_value x, int64_t axis, int index, int count,
                          const tfcl_unit *unit) {
  int64_t size = x->shape.dims[axis] / count;
  return tfcl_simplify(b, *tfcl_slice(b, x, axis, index * size, size), unit);
}

static tfcl_value pack_halves(tfcl_builder *b, tfcl_value x, int64_t axis, const tfcl_unit *unit) {
  tfcl_value low = tfcl_bitcast(b, part_of(b, x, axis, 0, 2, unit), TFCL_U32);
  tfcl_value high = tfcl_bitcast(b, part_of(b, x, axis, 1, 2, unit), TFCL_U32);
  low = tfcl_binary(b, TFCL_SHR, low, tfcl_integer(b, TFCL_U32, 16));
  return tfcl_bitcast(b, tfcl_or(b, low, high), TFCL_F32);
}

static tfcl_value dot_of_halves(tfcl_builder *b, tfcl_node node, const tfcl_unit *unit) {
  for (int d = 0; d < node.reduction.contracting && !node.reduction.packed; d++) {
    if (node.in[1]->shape.dims[k_axis(&node, 1, d)] % 2) continue;
    for (int side = 0; side < 2; side++)
      node.in[side] = pack_halves(b, node.in[side], k_axis(&node, side, d), unit);
    node.reduction.packed = 2;
  }
  return tfcl_add_node(b, node);
}

// The bytes that `x` widens, under the same views.
static tfcl_value bytes_of(tfcl_builder *b, tfcl_value x) {
  if (tfcl_dtype_size(x->dtype) == 1) return x;
  if (x->op == TFCL_CONVERT) return bytes_of(b, x->in[0]);
  tfcl_node node = *x;
  node.in[0] = bytes_of(b, x->in[0]), node.dtype = node.in[0]->dtype;
  if (x->op == TFCL_PAD) node.in[1] = tfcl_number(b, node.in[0], 0);
  return tfcl_add_node(b, node);
}

// With `flips`, each byte's top bit is inverted, which moves it to the other signedness' range.
static tfcl_value pack_bytes(tfcl_builder *b, tfcl_value x, int64_t axis, bool flips,
                             const tfcl_unit *unit) {
  tfcl_value word = tfcl_integer(b, TFCL_U32, flips ? 0x80808080 : 0);
  for (int i = 0; i < 4; i++) {
    tfcl_value bits = tfcl_bitcast(b, part_of(b, x, axis, i, 4, unit), TFCL_U8);
    bits = tfcl_binary(b, TFCL_SHL, tfcl_convert(b, bits, TFCL_U32),
                       tfcl_integer(b, TFCL_U32, 8L * i));
    word = tfcl_binary(b, TFCL_XOR, word, bits);
  }
  return tfcl_bitcast(b, word, TFCL_F32);
}

// `factor` times the sums of `terms` along K, in the shape of the dot whose operand `side` they
// are.
static tfcl_value scaled_sums(tfcl_builder *b, const tfcl_node *dot, int side, tfcl_value terms,
                              int64_t factor) {
  uint32_t axes = ((1U << dot->reduction.contracting) - 1) << k_axis(dot, side, 0);
  tfcl_value sums =
      tfcl_mul(b, tfcl_reduce(b, TFCL_ADD, terms, axes), tfcl_integer(b, TFCL_I32, factor));
  tfcl_shape shape = dot->shape;
  int64_t first_n = k_axis(dot, 0, 0);
  for (int64_t d = dot->reduction.batch; d < shape.rank; d++)
    if ((d < first_n) == side) shape.dims[d] = 1;
  return tfcl_reshape(b, sums, shape);
}

// The instruction sees x - p and y - q, for the biases p and q that give them its signedness. And
// x y = (x - p)(y - q) + q (x - p) + p y.
static tfcl_value dot_of_bytes(tfcl_builder *b, tfcl_node node, bool unsigned_rhs,
                               const tfcl_unit *unit) {
  int d = node.reduction.contracting - 1;
  tfcl_value terms[2];
  int64_t bias[2];
  for (int side = 0; side < 2; side++) {
    tfcl_value x = bytes_of(b, node.in[side]);
    int64_t axis = k_axis(&node, side, d);
    tfcl_shape shape = x->shape;
    shape.dims[axis] = tfcl_round_up(shape.dims[axis], 4);
    x = tfcl_pad(b, x, tfcl_number(b, x, 0), shape, (tfcl_pad_attrs){0});
    bias[side] = (int64_t)BYTE_BIAS * ((x->dtype == TFCL_U8) - (side && unsigned_rhs));
    terms[side] = tfcl_convert(b, x, TFCL_I32);
    node.in[side] = pack_bytes(b, x, axis, bias[side], unit);
  }
  node.reduction.packed = 4;
  if (bias[0]) terms[0] = tfcl_sub(b, terms[0], tfcl_integer(b, TFCL_I32, bias[0]));
  tfcl_value sum = tfcl_bitcast(b, tfcl_add_node(b, node), TFCL_I32);
  for (int side = 0; side < 2; side++)
    if (bias[!side]) sum = tfcl_add(b, sum, scaled_sums(b, &node, side, terms[side], bias[!side]));
  return tfcl_convert(b, sum, TFCL_F32);
}

tfcl_value tfcl_pack_dots(tfcl_builder *b, tfcl_node node, const tfcl_unit *unit) {
  // A word may look like a subnormal float32, which constant folding would flush.
  bool eligible = node.op == TFCL_DOT && node.in[0]->dtype == TFCL_F32 && !node.reduction.panel &&
                  !node.reduction.split_size &&
                  tfcl_min_i64(tfcl_dot_m(&node), tfcl_dot_n(&node)) >= MIN_SIDE;
  for (int side = 0; side < 2 && eligible; side++)
    eligible = !tfcl_is_splat(node.in[side]) && tfcl_size(node.in[side]) > 4L * TFCL_SMALL;
  if (!eligible) return tfcl_add_node(b, node);
  // Only where float32 is exact too, so that the instruction changes no result.
  int64_t bound = tfcl_byte_magnitude(node.in[0]) * tfcl_byte_magnitude(node.in[1]) *
                  tfcl_reduction_length(&node);
  const tfcl_packed_fma *for_bytes = tfcl_packed_fma_of(unit->target, 4);
  if (for_bytes && bound && bound <= EXACT_SUM)
    return dot_of_bytes(b, node, for_bytes->unsigned_rhs, unit);
  bool halves = tfcl_packed_fma_of(unit->target, 2) && tfcl_narrow(b, node.in[0], TFCL_BF16) &&
                tfcl_narrow(b, node.in[1], TFCL_BF16);
  return halves ? dot_of_halves(b, node, unit) : tfcl_add_node(b, node);
}
