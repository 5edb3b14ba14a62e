// cards.h: what real drivers say of some graphics cards, for shim.c.
#pragma once

#include <CL/cl.h>
#include <stdbool.h>
#include <string.h>

enum { AMD = 0x1002, INTEL = 0x8086, NVIDIA = 0x10de };

typedef struct {
  const char *key, *name, *vendor, *board, *platform, *maker;
  cl_uint vendor_id, bus, units;
  bool is_integrated, lacks_float64, is_mesa, is_old;
} card;

static const card cards[] = {
    {"rocm", "gfx1100", "Advanced Micro Devices, Inc.", "Radeon RX 7900 XTX",
     "AMD Accelerated Parallel Processing", "Advanced Micro Devices, Inc.", AMD, 3, 48},
    {"mesa", "Navi 31", "AMD", NULL, "rusticl", "Mesa/X.org", AMD, 3, 96, .is_mesa = true},
    {"clover", "NAVI31", "AMD", NULL, "Clover", "Mesa", AMD, 0, 96, .is_mesa = true,
     .is_old = true},
    {"geforce", "GeForce RTX 3080", "NVIDIA Corporation", NULL, "NVIDIA CUDA", "NVIDIA Corporation",
     NVIDIA, 5, 68},
    {"iris", "Iris Xe", "Intel(R) Corporation", NULL, "Intel(R) OpenCL Graphics",
     "Intel(R) Corporation", INTEL, 2, 96, .is_integrated = true, .lacks_float64 = true},
};

static const card *find_card(const char *key, size_t length) {
  for (size_t i = 0; i < sizeof cards / sizeof *cards; i++)
    if (strlen(cards[i].key) == length && !strncmp(cards[i].key, key, length)) return &cards[i];
  return NULL;
}

// Each of these returns whether it has answered.

static bool give(const void *from, size_t length, size_t room, void *to) {
  if (from) memcpy(to, from, length < room ? length : room);
  return from;
}

static bool give_text(const char *text, size_t room, void *to) {
  return text && give(text, strlen(text) + 1, room, to);
}

static bool give_number(cl_ulong number, size_t room, void *to) {
  return give(&number, sizeof number, room, to);
}

static bool describe_platform(const card *c, cl_platform_info what, size_t room, void *to) {
  return (what == CL_PLATFORM_NAME && give_text(c->platform, room, to)) ||
         (what == CL_PLATFORM_VENDOR && give_text(c->maker, room, to));
}

static bool describe_card(const card *c, cl_device_info what, size_t room, void *to) {
  bool is_rocm = c->board;
  switch (what) {
    case CL_DEVICE_NAME: return give_text(c->name, room, to);
    case CL_DEVICE_VENDOR: return give_text(c->vendor, room, to);
    case CL_DEVICE_VENDOR_ID: return give_number(c->vendor_id, room, to);
    case CL_DEVICE_TYPE: return give_number(CL_DEVICE_TYPE_GPU, room, to);
    case CL_DEVICE_HOST_UNIFIED_MEMORY: return give_number(c->is_integrated, room, to);
    case CL_DEVICE_MAX_COMPUTE_UNITS: return give_number(c->units, room, to);
    case CL_DEVICE_DOUBLE_FP_CONFIG: return c->lacks_float64 && give_number(0, room, to);
    case CL_DEVICE_SINGLE_FP_CONFIG: return c->is_mesa && give_number(CL_FP_INF_NAN, room, to);
    case CL_DEVICE_OPENCL_C_VERSION: return c->is_old && give_text("OpenCL C 1.1 ", room, to);
    case 0x4037: return is_rocm && give((cl_uchar[24]){1, [21] = c->bus}, 24, room, to);
    case 0x4038: return give_text(c->board, room, to);
    case 0x4043: return is_rocm && give_number(32, room, to);
    case 0x410F: return !is_rocm && c->bus && give((cl_uint[4]){0, c->bus}, 16, room, to);
    case 0x4254: return c->vendor_id == INTEL && give_number(16, room, to);
    default: return false;
  }
}
