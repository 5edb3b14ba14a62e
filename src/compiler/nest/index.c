// index.c: indices as sums of scaled terms with known bounds. The bounds let most divisions that
// reshapes call for cancel, so that a load's stride along each loop is plain to see.
#include <string.h>

#include "compiler/nest/nest.h"

tfcl_instr tfcl_instruction(tfcl_instr_kind action, tfcl_dtype dtype, int operand, int64_t number) {
  return (tfcl_instr){.action = action, .dtype = dtype, .in = {operand, -1, -1}, .number = number};
}

int tfcl_inputs_of(const tfcl_instr *instr, int inputs[TFCL_MAX_TERMS]) {
  int count = 0;
  for (int k = 0; k < 3 && instr->in[k] >= 0; k++) inputs[count++] = instr->in[k];
  for (int k = 0; k < instr->term_count; k++) inputs[count++] = (int)instr->terms[k].of;
  return count;
}

static void find_bounds(const tfcl_nest *body, tfcl_instr *instr) {
  const tfcl_instr *all = body->instrs.at;
  instr->low = instr->high = 0;
  switch (instr->action) {
    case TFCL_DO_LOOP: instr->high = body->loops[instr->number].extent - 1; break;
    case TFCL_DO_CLAMP: instr->high = instr->number; break;
    case TFCL_DO_QUOTIENT:
      instr->low = all[instr->in[0]].low / instr->number;
      instr->high = all[instr->in[0]].high / instr->number;
      break;
    case TFCL_DO_REMAINDER:
      instr->low = all[instr->in[0]].low < 0 ? 1 - instr->number : 0;
      instr->high = instr->number - 1;
      break;
    case TFCL_DO_SUM:
      instr->low = instr->high = instr->number;
      for (int k = 0; k < instr->term_count; k++) {
        tfcl_term term = instr->terms[k];
        instr->low += term.scale * (term.scale > 0 ? all[term.of].low : all[term.of].high);
        instr->high += term.scale * (term.scale > 0 ? all[term.of].high : all[term.of].low);
      }
      break;
    default: break;
  }
}

int tfcl_add_instr(tfcl_nest *body, tfcl_instr instr) {
  size_t key_length = offsetof(tfcl_instr, terms) + instr.term_count * sizeof(tfcl_term);
  int position = tfcl_map_add(&body->cse, &instr, key_length, body->instrs.count);
  if (position < body->instrs.count) return position;
  find_bounds(body, &instr);
  return TFCL_PUSH(body->arena, body->instrs, instr);
}

static tfcl_instr sum_of(int64_t constant) {
  return tfcl_instruction(TFCL_DO_SUM, TFCL_I32, -1, constant);
}

// Keeps the terms sorted and distinct. A full sum becomes one term of a new one.
static void add_term(tfcl_nest *body, tfcl_instr *sum, int64_t of, int64_t scale) {
  if (sum->term_count == TFCL_MAX_TERMS) {
    int full = tfcl_add_instr(body, *sum);
    *sum = sum_of(0);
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

int tfcl_index_constant(tfcl_nest *body, int64_t value) {
  return tfcl_add_instr(body, sum_of(value));
}

int tfcl_index_of(tfcl_nest *body, int instr) {
  tfcl_instr sum = sum_of(0);
  add_term(body, &sum, instr, 1);
  return tfcl_add_instr(body, sum);
}

int tfcl_index_add(tfcl_nest *body, int index, int other, int64_t scale) {
  tfcl_instr sum = body->instrs.at[index], addend = body->instrs.at[other];
  sum.number += scale * addend.number;
  for (int k = 0; k < addend.term_count; k++)
    add_term(body, &sum, addend.terms[k].of, scale * addend.terms[k].scale);
  return tfcl_add_instr(body, sum);
}

int tfcl_index_over(tfcl_nest *body, uint32_t roles) {
  tfcl_instr sum = sum_of(0);
  int64_t stride = 1;
  for (int l = body->loop_count - 1; l >= 0; l--) {
    if (!tfcl_has_bit(roles, body->loops[l].role) || body->loops[l].trivial) continue;
    add_term(body, &sum, l, stride);
    stride *= body->loops[l].extent;
  }
  return tfcl_add_instr(body, sum);
}

// Asks to split a loop whose steps add up to `divisor` a whole number of times.
static void ask_for_split(tfcl_nest *body, const tfcl_instr *sum, int64_t divisor) {
  for (int k = 0; k < sum->term_count && body->split_loop < 0; k++) {
    tfcl_term term = sum->terms[k];
    if (term.of >= body->loop_count || term.scale < 0 || divisor % term.scale) continue;
    int64_t steps = divisor / term.scale, extent = body->loops[term.of].extent;
    if (extent > steps && extent % steps == 0)
      body->split_loop = (int)term.of, body->split_extent = steps;
  }
}

static int index_from(tfcl_nest *body, tfcl_instr_kind action, int index, int64_t divisor) {
  return tfcl_index_of(body,
                       tfcl_add_instr(body, tfcl_instruction(action, TFCL_I32, index, divisor)));
}

void tfcl_index_divide(tfcl_nest *body, int index, int64_t divisor, bool may_split, int *quotient,
                       int *remainder) {
  // index = divisor * whole + rest.
  tfcl_instr sum = body->instrs.at[index];
  int64_t constant = (sum.number % divisor + divisor) % divisor;
  tfcl_instr whole = sum_of((sum.number - constant) / divisor), rest = sum_of(constant);
  for (int k = 0; k < sum.term_count; k++) {
    tfcl_term term = sum.terms[k];
    if (term.scale % divisor)
      add_term(body, &rest, term.of, term.scale);
    else
      add_term(body, &whole, term.of, term.scale / divisor);
  }
  find_bounds(body, &rest);
  if (rest.low < 0) whole = sum_of(0), rest = sum;
  *quotient = tfcl_add_instr(body, whole);
  *remainder = tfcl_add_instr(body, rest);
  if (rest.low >= 0 && rest.high < divisor) return;
  if (may_split) ask_for_split(body, &rest, divisor);
  int carried = index_from(body, TFCL_DO_QUOTIENT, *remainder, divisor);
  *quotient = tfcl_index_add(body, *quotient, carried, 1);
  *remainder = index_from(body, TFCL_DO_REMAINDER, *remainder, divisor);
}

bool tfcl_same_index(tfcl_nest *body, int a, int b) {
  int difference = tfcl_index_add(body, a, b, -1);
  return body->instrs.at[difference].low == 0 && body->instrs.at[difference].high == 0;
}

int64_t tfcl_stride(const tfcl_nest *body, int index, int loop) {
  const tfcl_instr *sum = &body->instrs.at[index];
  int64_t stride = 0;
  for (int k = 0; k < sum->term_count; k++) {
    if (sum->terms[k].of == loop)
      stride = sum->terms[k].scale;
    else if (tfcl_has_bit(body->instrs.at[sum->terms[k].of].loops, loop))
      return TFCL_IRREGULAR;
  }
  return stride;
}
