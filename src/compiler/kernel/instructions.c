// instructions.c: the tables. A row is chosen by architecture, and never by a trial build: a
// compiler may accept another chip's built-in, and then abort or drop the instruction.
#include "compiler/kernel/instructions.h"

#define ON(architecture) (1U << TFCL_##architecture)
#define OVERLOADED "__attribute__((overloadable))"
#define INTEL_WIDTH(lanes) "__attribute__((intel_reqd_sub_group_size(" #lanes ")))"
#define WITH_HALF "#pragma OPENCL EXTENSION cl_khr_fp16 : enable"

enum {
  NVIDIA = ON(SM_50) | ON(SM_75) | ON(SM_80),
  CDNA = ON(GFX908) | ON(GFX90A) | ON(GFX942),
  AMD = ON(GCN) | CDNA | ON(GFX11) | ON(GFX12),
  INTEL = ON(INTEL_GEN) | ON(XE_HPG) | ON(XE2),
};

static const tfcl_shuffle_row shuffles[] = {
    {NVIDIA,
     {"shuffle_ptx",
      "int y; __asm__ volatile(\"shfl.sync.bfly.b32 %0, %1, %2, 31, -1;\" : \"=r\"(y) : \"r\"(x), "
      "\"r\"(distance)); return y;"}},
    // The wavefront's own width does not matter: the lane is taken modulo that.
    {AMD,
     {"shuffle_amd",
      "return __builtin_amdgcn_ds_bpermute(((int)get_local_id(0) ^ distance) * 4, x);"}},
    {INTEL,
     {"shuffle_intel", "return intel_sub_group_shuffle_xor(x, (uint)distance);",
      .attribute = INTEL_WIDTH(16)}},
    {ON(KHR_SUBGROUPS),
     {"shuffle_khr", "return sub_group_shuffle_xor(x, (uint)distance);",
      "int " OVERLOADED " __attribute__((convergent)) sub_group_shuffle_xor(int, uint);"}},
};

const tfcl_shuffle_row *tfcl_shuffle_of(const tfcl_target *target) {
  for (size_t i = 0; i < TFCL_COUNT(shuffles) && tfcl_may_use(target, TFCL_SHUFFLES); i++)
    if (tfcl_has_bit(shuffles[i].architectures, target->architecture)) return &shuffles[i];
  return NULL;
}

// The axes. X is the m of A, or the n of B.
enum { X = 0, K = 1, M = 0, N = 1 };

// NVIDIA's mma: four adjacent lanes share a row of A or C, or a column of B.
static const tfcl_layout mma_a16 = {{{4, K, 2}, {8, X, 1}}, {{2, K, 1}, {2, X, 8}, {2, K, 8}}},
                         mma_b16 = {{{4, K, 2}, {8, X, 1}}, {{2, K, 1}, {2, K, 8}}},
                         mma_a8 = {{{4, K, 2}, {8, X, 1}}, {{2, K, 1}, {2, X, 8}}},
                         mma_b8 = {{{4, K, 2}, {8, X, 1}}, {{2, K, 1}}},
                         mma_a_tf32 = {{{4, K, 1}, {8, X, 1}}, {{2, X, 8}, {2, K, 4}}},
                         mma_b_tf32 = {{{4, K, 1}, {8, X, 1}}, {{2, K, 4}}},
                         mma_c = {{{4, N, 2}, {8, M, 1}}, {{2, N, 1}, {2, M, 8}}};

// AMD's WMMA and MFMA: sixteen adjacent lanes take the rows of A, or the columns of B or C.
static const tfcl_layout wmma11_ab = {{{16, X, 1}, {2, TFCL_NO_AXIS}}, {{16, K, 1}}},
                         wmma11_c = {{{16, N, 1}, {2, M, 1}}, {{8, M, 2}}},
                         wmma12_ab = {{{16, X, 1}, {2, K, 4}}, {{4, K, 1}, {2, K, 8}}},
                         wmma12_c = {{{16, N, 1}, {2, M, 8}}, {{8, M, 1}}},
                         mfma_ab16 = {{{16, X, 1}, {4, K, 4}}, {{4, K, 1}}},
                         mfma_ab8 = {{{16, X, 1}, {4, K, 2}}, {{2, K, 1}}},
                         mfma_ab4 = {{{16, X, 1}, {4, K, 1}}},
                         mfma_c = {{{16, N, 1}, {4, M, 4}}, {{4, M, 1}}};

// Intel's DPAS, for subgroups of 8 and of 16: each lane has a column of B and of C.
static const tfcl_layout dpas8_a = {{{8, K, 2}}, {{2, K, 1}, {8, X, 1}}},
                         dpas8_b = {{{8, X, 1}}, {{16, K, 1}}},
                         dpas8_c = {{{8, N, 1}}, {{8, M, 1}}},
                         dpas16_a = {{{16, K, 1}}, {{8, X, 1}}},
                         dpas16_b = {{{16, X, 1}}, {{16, K, 1}}},
                         dpas16_a_tf32 = {{{8, K, 1}, {2, X, 1}}, {{4, X, 2}}},
                         dpas16_b_tf32 = {{{16, X, 1}}, {{8, K, 1}}},
                         dpas16_c = {{{16, N, 1}}, {{8, M, 1}}};

#define PTX_MMA(form, words, operands, ...)                                             \
  "float c0 = c.s0, c1 = c.s1, c2 = c.s2, c3 = c.s3; " words                            \
  " __asm__ volatile(\"mma.sync.aligned." form ".f32 {%0,%1,%2,%3}, " operands          \
  ", {%0,%1,%2,%3};\" : \"+f\"(c0), \"+f\"(c1), \"+f\"(c2), \"+f\"(c3) : " #__VA_ARGS__ \
  "); "                                                                                 \
  "return (float4)(c0, c1, c2, c3);"
#define SM_80_MMA(form)                                                                    \
  PTX_MMA(form, "const uint4 p = as_uint4(a); const uint2 q = as_uint2(b);",               \
          "{%4,%5,%6,%7}, {%8,%9}", "r"(p.s0), "r"(p.s1), "r"(p.s2), "r"(p.s3), "r"(q.s0), \
          "r"(q.s1))
#define SM_75_MMA(form)                                                                     \
  PTX_MMA(form, "const uint2 p = as_uint2(a); const uint q = as_uint(b);", "{%4,%5}, {%6}", \
          "r"(p.s0), "r"(p.s1), "r"(q))
#define WMMA(form, type) \
  "return __builtin_amdgcn_wmma_f32_16x16x16_" form "(as_" type "(a), as_" type "(b), c);"
#define MFMA(form, type) \
  "return __builtin_amdgcn_mfma_f32_16x16x" form "(as_" type "(a), as_" type "(b), c, 0, 0, 0);"
#define DPAS(form, a_type, b_type, lanes)                                                \
  "return intel_sub_group_" form "(as_" a_type "(a), as_" b_type "(b), c);",             \
      "float8 " OVERLOADED " intel_sub_group_" form "(" a_type ", " b_type ", float8);", \
      INTEL_WIDTH(lanes)

// Of two rows for one type and architecture, the first that is allowed is used.
// clang-format off
const tfcl_matrix_unit tfcl_matrix_units[] = {
    {ON(SM_80), TFCL_F16_UNIT, {16, 8, 16}, {&mma_a16, &mma_b16, &mma_c},
     {"mma_f16", SM_80_MMA("m16n8k16.row.col.f32.f16.f16")}},
    {ON(SM_80), TFCL_BF16_UNIT, {16, 8, 16}, {&mma_a16, &mma_b16, &mma_c},
     {"mma_bf16", SM_80_MMA("m16n8k16.row.col.f32.bf16.bf16")}},
    {ON(SM_80), TFCL_TF32_UNIT, {16, 8, 8}, {&mma_a_tf32, &mma_b_tf32, &mma_c},
     {"mma_tf32", SM_80_MMA("m16n8k8.row.col.f32.tf32.tf32")}},
    {ON(SM_75), TFCL_F16_UNIT, {16, 8, 8}, {&mma_a8, &mma_b8, &mma_c},
     {"mma_k8_f16", SM_75_MMA("m16n8k8.row.col.f32.f16.f16")}},

    {ON(GFX11), TFCL_F16_UNIT, {16, 16, 16}, {&wmma11_ab, &wmma11_ab, &wmma11_c},
     {"wmma_gfx11_f16", WMMA("f16_w32", "half16"), WITH_HALF}},
    {ON(GFX11), TFCL_BF16_UNIT, {16, 16, 16}, {&wmma11_ab, &wmma11_ab, &wmma11_c},
     {"wmma_gfx11_bf16", WMMA("bf16_w32", "short16")}},
    {ON(GFX12), TFCL_F16_UNIT, {16, 16, 16}, {&wmma12_ab, &wmma12_ab, &wmma12_c},
     {"wmma_gfx12_f16", WMMA("f16_w32_gfx12", "half8"), WITH_HALF}},
    {ON(GFX12), TFCL_BF16_UNIT, {16, 16, 16}, {&wmma12_ab, &wmma12_ab, &wmma12_c},
     {"wmma_gfx12_bf16", WMMA("bf16_w32_gfx12", "short8")}},

    {CDNA, TFCL_F16_UNIT, {16, 16, 16}, {&mfma_ab16, &mfma_ab16, &mfma_c},
     {"mfma_f16", MFMA("16f16", "half4"), WITH_HALF}},
    {ON(GFX90A) | ON(GFX942), TFCL_BF16_UNIT, {16, 16, 16}, {&mfma_ab16, &mfma_ab16, &mfma_c},
     {"mfma_bf16", MFMA("16bf16_1k", "short4")}},
    {ON(GFX942), TFCL_TF32_UNIT, {16, 16, 8}, {&mfma_ab8, &mfma_ab8, &mfma_c},
     {"mfma_tf32", MFMA("8_xf32", "float2")}},
    {CDNA, TFCL_F32_UNIT, {16, 16, 4}, {&mfma_ab4, &mfma_ab4, &mfma_c},
     {"mfma_f32", MFMA("4f32", "float")}},

    {ON(XE_HPG), TFCL_F16_UNIT, {8, 8, 16}, {&dpas8_a, &dpas8_b, &dpas8_c},
     {"dpas8_f16", DPAS("f16_f16_matrix_mad_k16", "int8", "int8", 8)}},
    {ON(XE_HPG), TFCL_BF16_UNIT, {8, 8, 16}, {&dpas8_a, &dpas8_b, &dpas8_c},
     {"dpas8_bf16", DPAS("bf16_bf16_matrix_mad_k16", "int8", "int8", 8)}},
    {ON(XE2), TFCL_F16_UNIT, {8, 16, 16}, {&dpas16_a, &dpas16_b, &dpas16_c},
     {"dpas16_f16", DPAS("f16_f16_matrix_mad_k16", "short8", "int8", 16)}},
    {ON(XE2), TFCL_BF16_UNIT, {8, 16, 16}, {&dpas16_a, &dpas16_b, &dpas16_c},
     {"dpas16_bf16", DPAS("bf16_bf16_matrix_mad_k16", "short8", "int8", 16)}},
    {ON(XE2), TFCL_TF32_UNIT, {8, 16, 8}, {&dpas16_a_tf32, &dpas16_b_tf32, &dpas16_c},
     {"dpas16_tf32", DPAS("tf32_tf32_matrix_mad_k8", "float4", "float8", 16)}},
    {0},
};
// clang-format on

const tfcl_matrix_unit *tfcl_matrix_unit_of(const tfcl_target *target, tfcl_dtype dtype) {
  for (const tfcl_matrix_unit *unit = tfcl_matrix_units; unit->architectures; unit++)
    if (tfcl_has_bit(unit->architectures, target->architecture) &&
        tfcl_may_use(target, unit->path) && tfcl_path_type(unit->path) == dtype &&
        tfcl_subgroup_size(unit) <= target->max_group_size)
      return unit;
  return NULL;
}

// The CPU's are in assembly, since PoCL may compile for an older processor than it runs on.
static const tfcl_packed_fma packed_fmas[] = {
    {ON(AVX512),
     TFCL_BF16_UNIT,
     16,
     false,
     {"dpbf16ps", "__asm__(\"vdpbf16ps %2, %1, %0\" : \"+v\"(c) : \"v\"(a), \"v\"(b)); return c;"}},
    {ON(AVX512),
     TFCL_INT8_UNIT,
     16,
     true,
     {"dpbusd", "__asm__(\"vpdpbusd %2, %1, %0\" : \"+v\"(c) : \"v\"(b), \"v\"(a)); return c;"}},
    {NVIDIA,
     TFCL_INT8_UNIT,
     1,
     false,
     {"dp4a",
      "int y; __asm__(\"dp4a.s32.s32 %0, %1, %2, %3;\" : \"=r\"(y) : \"r\"(as_int(a)), "
      "\"r\"(as_int(b)), \"r\"(as_int(c))); return as_float(y);"}},
    {ON(GCN),
     TFCL_INT8_UNIT,
     1,
     false,
     {"sdot4", "return as_float(__builtin_amdgcn_sdot4(as_int(a), as_int(b), as_int(c), false));"}},
};

static const tfcl_intrinsic emulated_dp4a = {
    "emulated_dp4a",
    "const int4 p = convert_int4(as_char4(a)) * convert_int4(as_char4(b)); "
    "return as_float(as_int(c) + p.s0 + p.s1 + p.s2 + p.s3);"};

const tfcl_packed_fma *tfcl_packed_fma_of(const tfcl_target *target, int64_t packed) {
  for (const tfcl_packed_fma *row = packed_fmas; row < packed_fmas + TFCL_COUNT(packed_fmas); row++)
    if (tfcl_has_bit(row->architectures, target->architecture) && tfcl_may_use(target, row->path) &&
        packed * tfcl_dtype_size(tfcl_path_type(row->path)) == 4 &&
        (row->lanes == 1 || row->lanes == target->vector_width))
      return row;
  return NULL;
}

tfcl_expr tfcl_k_packed_fma(tfcl_kernel_builder *k, int64_t packed, tfcl_expr a, tfcl_expr b,
                            tfcl_expr c) {
  if (!packed) return tfcl_k_fma(k, a, b, c);
  const tfcl_packed_fma *row = tfcl_packed_fma_of(k->target, packed);
  k->paths |= 1U << row->path;
  tfcl_expr parts[TFCL_MAX_WIDTH];
  int count = c->width / row->lanes;
  for (int i = 0; i < count; i++) {
    tfcl_expr x = tfcl_k_splat(k, a, row->lanes), y = tfcl_k_extract(k, b, i, row->lanes);
    tfcl_expr sum = tfcl_k_extract(k, c, i, row->lanes);
    parts[i] = tfcl_k_node(
        k,
        (struct tfcl_k_node){TFCL_K_FMA, c->dtype, row->lanes,
                             .callee = k->target->emulate_paths ? &emulated_dp4a : &row->intrinsic,
                             TFCL_K_IN(x, y, sum)});
  }
  return tfcl_k_pack(k, parts, count);
}

bool tfcl_has_path(const tfcl_target *target, tfcl_vendor_path path) {
  tfcl_target only = *target;
  only.paths &= 1U << path;
  return tfcl_shuffle_of(&only) || tfcl_packed_fma_of(&only, 2) || tfcl_packed_fma_of(&only, 4) ||
         tfcl_matrix_unit_of(&only, tfcl_path_type(path));
}
