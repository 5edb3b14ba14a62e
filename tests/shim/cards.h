// cards.h: the properties that real drivers report for some graphics cards, for shim.c.
#pragma once

#include <CL/cl.h>
#include <stdbool.h>
#include <string.h>

enum { AMD = 0x1002, INTEL = 0x8086, NVIDIA = 0x10de };

typedef struct {
  const char *key, *name, *vendor, *board, *platform, *platform_vendor;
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

// Each of these returns whether it has answered the query.

static bool reply(const void *from, size_t length, size_t capacity, void *to) {
  if (from) memcpy(to, from, length < capacity ? length : capacity);
  return from;
}

static bool reply_text(const char *text, size_t capacity, void *to) {
  return text && reply(text, strlen(text) + 1, capacity, to);
}

static bool reply_number(cl_ulong number, size_t capacity, void *to) {
  return reply(&number, sizeof number, capacity, to);
}

static bool describe_platform(const card *c, cl_platform_info param, size_t capacity, void *to) {
  return (param == CL_PLATFORM_NAME && reply_text(c->platform, capacity, to)) ||
         (param == CL_PLATFORM_VENDOR && reply_text(c->platform_vendor, capacity, to));
}

static bool describe_card(const card *c, cl_device_info param, size_t capacity, void *to) {
  bool is_rocm = c->board;
  switch (param) {
    case CL_DEVICE_NAME: return reply_text(c->name, capacity, to);
    case CL_DEVICE_VENDOR: return reply_text(c->vendor, capacity, to);
    case CL_DEVICE_VENDOR_ID: return reply_number(c->vendor_id, capacity, to);
    case CL_DEVICE_TYPE: return reply_number(CL_DEVICE_TYPE_GPU, capacity, to);
    case CL_DEVICE_HOST_UNIFIED_MEMORY: return reply_number(c->is_integrated, capacity, to);
    case CL_DEVICE_MAX_COMPUTE_UNITS: return reply_number(c->units, capacity, to);
    case CL_DEVICE_DOUBLE_FP_CONFIG: return c->lacks_float64 && reply_number(0, capacity, to);
    case CL_DEVICE_SINGLE_FP_CONFIG: return c->is_mesa && reply_number(CL_FP_INF_NAN, capacity, to);
    case CL_DEVICE_OPENCL_C_VERSION: return c->is_old && reply_text("OpenCL C 1.1 ", capacity, to);
    case 0x4037: return is_rocm && reply((cl_uchar[24]){1, [21] = c->bus}, 24, capacity, to);
    case 0x4038: return reply_text(c->board, capacity, to);
    case 0x4043: return is_rocm && reply_number(32, capacity, to);
    case 0x410F: return !is_rocm && c->bus && reply((cl_uint[4]){0, c->bus}, 16, capacity, to);
    case 0x4254: return c->vendor_id == INTEL && reply_number(16, capacity, to);
    default: return false;
  }
}
