// queries.c: what the schedules ask of a finished nest.
#include "compiler/nest/nest.h"

tfcl_ints tfcl_loads_behind(const tfcl_nest *nest, bool *needed) {
  for (int i = nest->instrs.count - 1; i >= 0; i--) {
    int inputs[TFCL_MAX_TERMS];
    if (!needed[i] || nest->instrs.at[i].kind == TFCL_DO_ACCUMULATE) continue;
    for (int k = tfcl_instr_inputs(&nest->instrs.at[i], inputs); k--;) needed[inputs[k]] = true;
  }
  tfcl_ints loads = {0};
  for (int i = 0; i < nest->instrs.count; i++)
    if (needed[i] && nest->instrs.at[i].kind == TFCL_DO_LOAD) TFCL_PUSH(nest->arena, loads, i);
  return loads;
}

tfcl_ints tfcl_loads_of(const tfcl_nest *nest, int instr) {
  bool *needed = TFCL_NEW(nest->arena, bool, nest->instrs.count);
  needed[instr] = true;
  return tfcl_loads_behind(nest, needed);
}

bool tfcl_fits_in_int(const tfcl_nest *nest) {
  for (tfcl_loop_kind kind = 0; kind < TFCL_LOOP_KIND_COUNT; kind++)
    if (tfcl_index_type(tfcl_loop_extent(nest, kind)) != TFCL_I32) return false;
  for (int i = 0; i < nest->instrs.count; i++) {
    const tfcl_instr *instr = &nest->instrs.at[i];
    if (instr->live && (instr->low < INT32_MIN || instr->high > INT32_MAX)) return false;
  }
  return true;
}

bool tfcl_is_affine(const tfcl_nest *nest, int index) {
  const tfcl_instr *sum = &nest->instrs.at[index];
  for (int k = 0; k < sum->term_count; k++) {
    const tfcl_instr *term = &nest->instrs.at[sum->terms[k].of];
    if (term->kind == TFCL_DO_GUARDED ? !tfcl_is_affine(nest, term->in[0])
                                      : term->kind != TFCL_DO_LOOP && term->loops)
      return false;
  }
  return true;
}

int tfcl_dot_accumulator(const tfcl_nest *nest) {
  int acc = 0;
  while (nest->instrs.at[acc].kind != TFCL_DO_ACCUMULATE) acc++;
  return acc;
}

bool tfcl_is_contiguous_along(const tfcl_nest *nest, int side, tfcl_loop_kind kind,
                              tfcl_loop_kind other) {
  tfcl_ints loads = tfcl_loads_of(nest, tfcl_dot_operand(nest, side));
  if (!loads.count) return false;
  int index = nest->instrs.at[loads.at[0]].in[0];
  return tfcl_stride(nest, index, tfcl_innermost(nest, kind)) == 1 &&
         tfcl_stride(nest, index, tfcl_innermost(nest, other)) != 1;
}

int64_t tfcl_split_size(const tfcl_nest *nest) {
  return tfcl_is_split(nest) ? nest->reduction->reduction.split_size
                             : tfcl_loop_extent(nest, TFCL_LOOP_REDUCE);
}

int tfcl_next_outer(const tfcl_nest *nest, int loop) {
  int outer = loop - 1;
  while (outer >= 0 && nest->loops[outer].kind != nest->loops[loop].kind) outer--;
  return outer;
}

bool tfcl_reduces_rows(const tfcl_nest *nest) {
  int reduced = tfcl_innermost(nest, TFCL_LOOP_REDUCE),
      parallel = tfcl_innermost(nest, TFCL_LOOP_PARALLEL);
  return !nest->loops[reduced].trivial && (reduced > parallel || nest->loops[parallel].extent == 1);
}
