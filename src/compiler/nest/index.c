// index.c: indices as affine sums with known bounds. The bounds cancel most of the divisions that
// reshapes introduce, which exposes each load's stride along each loop.
#include <string.h>

#include "compiler/nest/nest.h"

tfcl_instr tfcl_make_instr(tfcl_instr_kind kind, tfcl_dtype dtype, int operand, int64_t imm) {
  return (tfcl_instr){.kind = kind, .dtype = dtype, .in = {operand, -1, -1}, .imm = imm};
}

int tfcl_instr_inputs(const tfcl_instr *instr, int inputs[TFCL_MAX_TERMS]) {
  int count = 0;
  for (int k = 0; k < 3 && instr->in[k] >= 0; k++) inputs[count++] = instr->in[k];
  for (int k = 0; k < instr->term_count; k++) inputs[count++] = (int)instr->terms[k].of;
  return count;
}

static void find_bounds(const tfcl_nest *nest, tfcl_instr *instr) {
  const tfcl_instr *all = nest->instrs.at;
  instr->low = instr->high = 0;
  switch (instr->kind) {
    case TFCL_DO_LOOP: instr->high = nest->loops[instr->imm].extent - 1; break;
    case TFCL_DO_GUARDED:
    case TFCL_DO_CLAMP: instr->high = instr->imm; break;
    case TFCL_DO_QUOTIENT:
      instr->low = all[instr->in[0]].low / instr->imm;
      instr->high = all[instr->in[0]].high / instr->imm;
      break;
    case TFCL_DO_REMAINDER:
      instr->low = all[instr->in[0]].low < 0 ? 1 - instr->imm : 0;
      instr->high = instr->imm - 1;
      break;
    case TFCL_DO_AFFINE:
      instr->low = instr->high = instr->imm;
      for (int k = 0; k < instr->term_count; k++) {
        tfcl_term term = instr->terms[k];
        instr->low += term.scale * (term.scale > 0 ? all[term.of].low : all[term.of].high);
        instr->high += term.scale * (term.scale > 0 ? all[term.of].high : all[term.of].low);
      }
      break;
    default: break;
  }
}

int tfcl_add_instr(tfcl_nest *nest, tfcl_instr instr) {
  instr.in_tile = nest->in_tile && instr.kind != TFCL_DO_LOOP;
  size_t key_length = offsetof(tfcl_instr, terms) + instr.term_count * sizeof(tfcl_term);
  int position = tfcl_map_add(&nest->cse, &instr, key_length, nest->instrs.count);
  if (position < nest->instrs.count) return position;
  find_bounds(nest, &instr);
  return TFCL_PUSH(nest->arena, nest->instrs, instr);
}

static tfcl_instr affine(int64_t constant) {
  return tfcl_make_instr(TFCL_DO_AFFINE, TFCL_I32, -1, constant);
}

// Keeps the terms sorted and distinct. A sum with no room left becomes one term of a new sum.
static void add_term(tfcl_nest *nest, tfcl_instr *sum, int64_t of, int64_t scale) {
  if (sum->term_count == TFCL_MAX_TERMS) {
    int full = tfcl_add_instr(nest, *sum);
    *sum = affine(0);
    sum->terms[sum->term_count++] = (tfcl_term){full, 1};
  }
  tfcl_term *term = sum->terms, *end = sum->terms + sum->term_count;
  while (term < end && term->of < of) term++;
  if (term == end || term->of != of) {
    memmove(term + 1, term, (end++ - term) * sizeof *term);
    *term = (tfcl_term){of, 0};
  }
  term->scale += scale;
  if (!term->scale) memmove(term, term + 1, (--end - term) * sizeof *term);
  sum->term_count = end - sum->terms;
}

int tfcl_index_constant(tfcl_nest *nest, int64_t value) {
  return tfcl_add_instr(nest, affine(value));
}

int tfcl_index_of(tfcl_nest *nest, int instr) {
  tfcl_instr sum = affine(0);
  add_term(nest, &sum, instr, 1);
  return tfcl_add_instr(nest, sum);
}

int tfcl_index_add(tfcl_nest *nest, int index, int other, int64_t scale) {
  tfcl_instr sum = nest->instrs.at[index], addend = nest->instrs.at[other];
  sum.imm += scale * addend.imm;
  for (int k = 0; k < addend.term_count; k++)
    add_term(nest, &sum, addend.terms[k].of, scale * addend.terms[k].scale);
  return tfcl_add_instr(nest, sum);
}

int tfcl_index_over(tfcl_nest *nest, uint32_t kinds) {
  tfcl_instr sum = affine(0);
  int64_t stride = 1;
  for (int l = nest->loop_count - 1; l >= 0; l--) {
    if (!tfcl_has_bit(kinds, nest->loops[l].kind) || nest->loops[l].trivial) continue;
    add_term(nest, &sum, l, stride);
    stride *= nest->loops[l].extent;
  }
  return tfcl_add_instr(nest, sum);
}

// Requests a loop split that would remove a division by `divisor`, if there is one.
static void request_split(tfcl_nest *nest, const tfcl_instr *sum, int64_t divisor) {
  for (int k = 0; k < sum->term_count && nest->split_loop < 0; k++) {
    tfcl_term term = sum->terms[k];
    if (term.of >= nest->loop_count || term.scale < 0 || divisor % term.scale) continue;
    int64_t steps = divisor / term.scale, extent = nest->loops[term.of].extent;
    if (extent > steps && extent % steps == 0)
      nest->split_loop = (int)term.of, nest->split_extent = steps;
  }
}

static int divided(tfcl_nest *nest, tfcl_instr_kind kind, int index, int64_t divisor) {
  return tfcl_index_of(nest, tfcl_add_instr(nest, tfcl_make_instr(kind, TFCL_I32, index, divisor)));
}

void tfcl_index_divide(tfcl_nest *nest, int index, int64_t divisor, bool may_split, int *quotient,
                       int *remainder) {
  // index = divisor * exact + rest.
  tfcl_instr sum = nest->instrs.at[index];
  int64_t constant = (sum.imm % divisor + divisor) % divisor;
  tfcl_instr exact = affine((sum.imm - constant) / divisor), rest = affine(constant);
  for (int k = 0; k < sum.term_count; k++) {
    tfcl_term term = sum.terms[k];
    if (term.scale % divisor)
      add_term(nest, &rest, term.of, term.scale);
    else
      add_term(nest, &exact, term.of, term.scale / divisor);
  }
  find_bounds(nest, &rest);
  if (rest.low < 0) exact = affine(0), rest = sum;
  *quotient = tfcl_add_instr(nest, exact);
  *remainder = tfcl_add_instr(nest, rest);
  if (rest.low >= 0 && rest.high < divisor) return;
  if (may_split) request_split(nest, &rest, divisor);
  int carried = divided(nest, TFCL_DO_QUOTIENT, *remainder, divisor);
  *quotient = tfcl_index_add(nest, *quotient, carried, 1);
  *remainder = divided(nest, TFCL_DO_REMAINDER, *remainder, divisor);
}

bool tfcl_same_index(tfcl_nest *nest, int a, int b) {
  int difference = tfcl_index_add(nest, a, b, -1);
  return nest->instrs.at[difference].low == 0 && nest->instrs.at[difference].high == 0;
}

int64_t tfcl_stride(const tfcl_nest *nest, int index, int loop) {
  const tfcl_instr *sum = &nest->instrs.at[index];
  int64_t stride = 0;
  for (int k = 0; k < sum->term_count; k++) {
    const tfcl_instr *term = &nest->instrs.at[sum->terms[k].of];
    int64_t step = sum->terms[k].of == loop;
    if (!step && tfcl_has_bit(term->loops, loop))
      step = term->kind == TFCL_DO_GUARDED ? tfcl_stride(nest, term->in[0], loop) : TFCL_IRREGULAR;
    if (step == TFCL_IRREGULAR) return TFCL_IRREGULAR;
    stride += step * sum->terms[k].scale;
  }
  return stride;
}
