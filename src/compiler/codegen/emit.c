// emit.c: evaluates a nest's instructions in one iteration, as scalars or as vectors.
#include "compiler/codegen/emit.h"

#include "compiler/codegen/philox.h"

typedef struct {
  tfcl_emitter *e;
  const tfcl_iteration *at;
  tfcl_expr *known[2];  // Per instruction: its value in the first lane, and in all lanes.
} evaluation;

tfcl_emitter tfcl_new_emitter(tfcl_kernel_builder *k, const tfcl_nest *nest) {
  size_t count = nest->instrs.count;
  return (tfcl_emitter){k, nest, TFCL_NEW(k->arena, tfcl_expr, count),
                        TFCL_NEW(k->arena, tfcl_expr, count * (TFCL_MAX_TERMS + 1))};
}

// One of an instruction's numbers. It takes one argument, however often it is used.
static tfcl_expr number(tfcl_emitter *e, int id, int slot, tfcl_dtype dtype, int64_t value) {
  tfcl_expr *made = &e->numbers[id * (TFCL_MAX_TERMS + 1) + slot];
  if (!*made)
    *made = (e->nest->instrs.at[id].in_tile ? tfcl_k_const : tfcl_k_dynamic)(
        e->k, dtype, (tfcl_scalar){.i = value});
  return *made;
}

static tfcl_expr size(tfcl_emitter *e, int id, int64_t value) {
  tfcl_expr *made = &e->numbers[id * (TFCL_MAX_TERMS + 1L)];
  if (!*made) *made = (e->nest->instrs.at[id].in_tile ? tfcl_k_int : tfcl_k_size)(e->k, value);
  return *made;
}

tfcl_expr tfcl_extent_of(tfcl_emitter *e, int loop) {
  return size(e, loop, e->nest->loops[loop].extent);
}

void tfcl_unravel(tfcl_emitter *e, tfcl_iteration *at, uint32_t loops, tfcl_expr position) {
  tfcl_kernel_builder *k = e->k;
  for (int l = e->nest->loop_count - 1; l >= 0; l--) {
    if (!tfcl_has_bit(loops, l)) continue;
    bool outermost = !(loops & ((1U << l) - 1));
    at->counters[l] = outermost ? position : MOD(position, tfcl_extent_of(e, l));
    if (!outermost) position = DIV(position, tfcl_extent_of(e, l));
  }
}

void tfcl_place(tfcl_emitter *e, tfcl_iteration *at, tfcl_loop_kind kind, tfcl_expr position,
                int width) {
  tfcl_unravel(e, at, tfcl_loops_of(e->nest, kind), position);
  if (width > 1) at->width = width, at->vector_loop = tfcl_innermost(e->nest, kind);
}

// With dynamic shapes, only the last term's scale of 1 holds for all sizes.
static tfcl_expr scale_of(tfcl_emitter *e, int id, int term) {
  const tfcl_instr *sum = &e->nest->instrs.at[id];
  int64_t scale = sum->terms[term].scale;
  return scale == 1 && term + 1 == sum->term_count
             ? tfcl_k_int(e->k, 1)
             : number(e, id, term + 1, e->k->index_type, scale);
}

tfcl_expr tfcl_stride_of(tfcl_emitter *e, int index, int loop) {
  const tfcl_instr *sum = &e->nest->instrs.at[index];
  for (int i = 0; i < sum->term_count; i++)
    if (sum->terms[i].of == loop) return scale_of(e, index, i);
  return tfcl_k_int(e->k, 0);
}

bool tfcl_alternates(const tfcl_emitter *e, const tfcl_iteration *at, int index) {
  return tfcl_on_cpu(e->k->target) && e->k->static_shapes && at->width >= 4 &&
         tfcl_stride(e->nest, index, at->vector_loop) == 2;
}

// With `lanes`, a value that differs among the lanes is a vector.
static tfcl_expr value_of(evaluation *v, int id, bool lanes);

// An int32 iota is an index in the nest, and so must be narrowed if the kernel's indices are wider.
static tfcl_expr element_of(evaluation *v, int id, bool lanes) {
  const tfcl_instr *instr = &v->e->nest->instrs.at[id];
  tfcl_expr x = value_of(v, id, lanes);
  return instr->kind == TFCL_DO_AFFINE ? tfcl_k_convert(v->e->k, x, instr->dtype) : x;
}

static tfcl_expr affine(evaluation *v, int id, bool lanes) {
  tfcl_kernel_builder *k = v->e->k;
  const tfcl_instr *sum = &v->e->nest->instrs.at[id];
  tfcl_expr total = number(v->e, id, 0, k->index_type, sum->imm);
  for (int i = 0; i < sum->term_count; i++) {
    tfcl_expr term = value_of(v, (int)sum->terms[i].of, lanes);
    total = INDEX(term, scale_of(v->e, id, i), total);
  }
  return total;
}

// Whether a result may be stored in place, over the operand that is read at this index.
static bool may_be_overwritten(const tfcl_nest *nest, int index) {
  for (int i = 0; i < nest->stores.count; i++)
    if (nest->stores.at[i].index == index) return true;
  return false;
}

// Every other element from `index` on, out of two vectors. The second ends with the last of them.
// An element between two lanes exists if both of those do.
static tfcl_expr load_alternate(tfcl_kernel_builder *k, tfcl_expr pointer, tfcl_expr index,
                                int width, tfcl_expr mask) {
  tfcl_expr lanes[TFCL_MAX_WIDTH], below[TFCL_MAX_WIDTH], above[TFCL_MAX_WIDTH];
  for (int half = 0; half < 2; half++) {
    int first = half * (width - 1);
    tfcl_expr exists = mask;
    if (mask && mask->width > 1) {
      for (int i = 0; i < width; i++) {
        below[i] = tfcl_k_extract(k, mask, (first + i) / 2, 1);
        above[i] = tfcl_k_extract(k, mask, (first + i + 1) / 2, 1);
      }
      exists = AND(tfcl_k_pack(k, below, width), tfcl_k_pack(k, above, width));
    }
    tfcl_expr vector = tfcl_k_load(k, pointer, ADD(index, first), width, exists);
    for (int i = 0; i < width / 2; i++)
      lanes[half * width / 2 + i] = tfcl_k_extract(k, vector, 2 * i + half, 1);
  }
  return tfcl_k_pack(k, lanes, width);
}

// Nothing uses a value that is masked off. A GPU reads the operand's start in its place, since a
// load under a branch would be waited for at once.
static tfcl_expr load(evaluation *v, const tfcl_instr *instr, bool lanes) {
  tfcl_kernel_builder *k = v->e->k;
  tfcl_expr mask = AND(v->at->mask, instr->in[1] < 0 ? NULL : value_of(v, instr->in[1], lanes));
  const tfcl_emitter *e = v->e;
  bool is_tile = e->read_tile && instr->imm >= e->first_tile;
  if (lanes && !is_tile && tfcl_alternates(e, v->at, instr->in[0]))
    return load_alternate(k, OPERAND(instr->imm), value_of(v, instr->in[0], false), v->at->width,
                          mask);
  bool contiguous = lanes && tfcl_stride(e->nest, instr->in[0], v->at->vector_loop) == 1;
  tfcl_expr index = value_of(v, instr->in[0], lanes && !contiguous);
  if (!contiguous && mask && mask->width > 1) index = tfcl_k_splat(k, index, mask->width);
  if (!tfcl_on_cpu(k->target) && mask && (mask->width == 1 || !contiguous) &&
      !may_be_overwritten(v->e->nest, instr->in[0]))
    index = SELECT(mask, index, 0), mask = NULL;
  int width = contiguous ? v->at->width : index->width;
  if (is_tile)
    return e->read_tile(e->context, e->nest->nodes[e->nest->operands.at[instr->imm]], index, width,
                        mask);
  return tfcl_k_load(k, OPERAND(instr->imm), index, width, mask);
}

// A user's function takes scalars.
static tfcl_expr call(evaluation *v, const tfcl_instr *instr, bool lanes) {
  tfcl_kernel_builder *k = v->e->k;
  tfcl_expr results[TFCL_MAX_WIDTH], in[TFCL_MAX_TERMS];
  int width = lanes ? v->at->width : 1;
  for (int lane = 0; lane < width; lane++) {
    for (int i = 0; i < instr->term_count; i++)
      in[i] = tfcl_k_extract(k, element_of(v, (int)instr->terms[i].of, lanes), lane, 1);
    results[lane] = tfcl_k_node(k, (struct tfcl_k_node){TFCL_K_CALL, instr->dtype, 1,
                                                        .callee = v->e->nest->nodes[instr->imm],
                                                        .count = (int)instr->term_count, .in = in});
  }
  return tfcl_k_pack(k, results, width);
}

// Four adjacent words share a block, if they are known to be aligned. Otherwise each has its own.
static tfcl_expr random_words(evaluation *v, int id, bool lanes) {
  tfcl_kernel_builder *k = v->e->k;
  const tfcl_nest *nest = v->e->nest;
  const tfcl_instr *instr = &nest->instrs.at[id];
  int loop = v->at->vector_loop, blocks = v->at->width / 4;
  tfcl_expr word = value_of(v, instr->in[0], false), state[3], words[4];
  for (int i = 0; i < 3; i++) state[i] = value_of(v, (int)instr->terms[i].of, false);
  bool whole = lanes && blocks && tfcl_stride(nest, instr->in[0], loop) == 1 &&
               word->multiple % 4 == 0 &&
               (instr->in[1] < 0 || !tfcl_has_bit(nest->instrs.at[instr->in[1]].loops, loop));
  if (!whole) word = value_of(v, instr->in[0], lanes);
  tfcl_expr offset = CONVERT(ADD(OP(SHR, word, 2), tfcl_k_ramp(k, whole ? blocks : 1)), TFCL_U64);
  if (instr->in[1] >= 0)
    offset = OP(ADD, offset,
                OP(MUL, CONVERT(value_of(v, instr->in[1], lanes), TFCL_U64),
                   number(v->e, id, 0, TFCL_U64, instr->imm)));
  tfcl_philox_blocks(k, state[0], state + 1, offset, words);
  tfcl_expr parts[TFCL_MAX_WIDTH / 4], chosen = words[0];
  for (int i = 0; i < blocks && whole; i++) parts[i] = tfcl_block_in_lane(k, words, i);
  if (whole) return tfcl_k_pack(k, parts, blocks);
  for (int i = 1; i < 4; i++) chosen = SELECT(OP(EQ, OP(AND, word, 3), i), words[i], chosen);
  return chosen;
}

static tfcl_expr clamp(tfcl_kernel_builder *k, tfcl_expr x, tfcl_expr last) {
  if (tfcl_dtype_size(x->dtype) < tfcl_dtype_size(k->index_type)) x = CONVERT(x, k->index_type);
  x = MAX(x, tfcl_k_number(k, x->dtype, 0));
  return CONVERT(MIN(x, CONVERT(last, x->dtype)), k->index_type);
}

static tfcl_expr compute(evaluation *v, int id, bool lanes) {
  tfcl_emitter *e = v->e;
  tfcl_kernel_builder *k = e->k;
  const tfcl_instr *instr = &e->nest->instrs.at[id];
  tfcl_expr in[] = {INT(0), INT(0), INT(0)};
  bool takes_elements = instr->kind == TFCL_DO_APPLY && instr->op != TFCL_CONVERT;
  for (int i = 0; i < 3 && instr->in[i] >= 0 && instr->kind != TFCL_DO_LOAD; i++)
    in[i] = (takes_elements ? element_of : value_of)(v, instr->in[i], lanes);
  switch (instr->kind) {
    case TFCL_DO_LOOP: return ADD(v->at->counters[id], tfcl_k_ramp(k, lanes ? v->at->width : 1));
    case TFCL_DO_AFFINE: return affine(v, id, lanes);
    // The dividend is negative only where the result is not used.
    case TFCL_DO_QUOTIENT: return DIV(MAX(in[0], 0), size(e, id, instr->imm));
    case TFCL_DO_REMAINDER: return MOD(MAX(in[0], 0), size(e, id, instr->imm));
    case TFCL_DO_IN_BOUNDS: return tfcl_k_in_bounds(k, in[0], size(e, id, instr->imm));
    case TFCL_DO_CLAMP: return clamp(k, in[0], size(e, id, instr->imm));
    case TFCL_DO_GUARDED: return in[0];
    case TFCL_DO_CONSTANT: return number(e, id, 0, instr->dtype, instr->imm);
    case TFCL_DO_COUNTER: return tfcl_k_node(k, (struct tfcl_k_node){TFCL_K_COUNTER, TFCL_I64, 1});
    case TFCL_DO_LOAD: return load(v, instr, lanes);
    case TFCL_DO_RANDOM: return random_words(v, id, lanes);
    case TFCL_DO_CUSTOM: return call(v, instr, lanes);
    default: return tfcl_k_apply(k, instr->op, instr->dtype, in);  // Each accumulator is bound.
  }
}

static tfcl_expr value_of(evaluation *v, int id, bool lanes) {
  if (v->e->bound[id]) return v->e->bound[id];
  lanes = lanes && tfcl_has_bit(v->e->nest->instrs.at[id].loops, v->at->vector_loop);
  if (!v->known[lanes][id]) v->known[lanes][id] = compute(v, id, lanes);
  return v->known[lanes][id];
}

static evaluation new_evaluation(tfcl_emitter *e, const tfcl_iteration *at, int last) {
  tfcl_expr *known = TFCL_NEW(e->k->arena, tfcl_expr, 2 * (last + 1L));
  return (evaluation){e, at, {known, known + last + 1}};
}

tfcl_expr tfcl_evaluate(tfcl_emitter *e, const tfcl_iteration *at, int instr) {
  evaluation v = new_evaluation(e, at, instr);
  return tfcl_k_splat(e->k, element_of(&v, instr, at->width > 1), at->width);
}

tfcl_expr tfcl_evaluate_index(tfcl_emitter *e, tfcl_iteration at, int index) {
  at.width = 1;
  evaluation v = new_evaluation(e, &at, index);
  return value_of(&v, index, false);
}

tfcl_expr tfcl_scatter_row(tfcl_emitter *e, tfcl_expr update) {
  tfcl_iteration at = {.width = 1};
  tfcl_place(e, &at, TFCL_LOOP_PARALLEL, update, 1);
  return tfcl_evaluate(e, &at, e->nest->stores.at->index);
}
