// libraries.c: loads a kernel library, validates its declarations, and only then registers it.
#include "runtime/exec/libraries.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/settings.h"
#include "base/system.h"
#include "base/threads.h"
#include "ops/custom/declarations.h"

static tfcl_loaded_library *_Atomic libraries;
static tfcl_mutex load_lock;

const tfcl_loaded_library *tfcl_first_library(void) { return libraries; }

static int implementation_count(const tfcl_op *op) {
  return !!op->builtin + !!op->elementwise + !!op->kernel + !!op->formula;
}

const tfcl_op *tfcl_find_library_op(const char *name, tfcl_dtype dtype,
                                    tfcl_library_purpose purpose,
                                    const tfcl_loaded_library **library) {
  for (const tfcl_loaded_library *l = libraries; l; l = l->next) {
    for (const tfcl_op *op = l->ops; op < l->ops + l->count; op++) {
      bool suitable = purpose == TFCL_FOR_CPU      ? op->cpu != NULL
                      : purpose == TFCL_FOR_SHAPES ? op->shape != NULL
                                                   : implementation_count(op);
      if (!suitable || !tfcl_dtype_in(dtype, op->types) || !tfcl_equal(op->name, name)) continue;
      if (library) *library = l;
      return op;
    }
  }
  return NULL;
}

static bool has_op(const tfcl_loaded_library *library, const char *name) {
  for (int i = 0; i < library->count; i++)
    if (library->ops[i].name && tfcl_equal(library->ops[i].name, name)) return true;
  return false;
}

static void validate_declarations(tfcl_builder *b, const tfcl_op *op) {
  const char *texts[] = {op->inputs, op->outputs, op->scratch, op->attributes};
  tfcl_declarations all = {0};
  for (size_t t = 0; t < TFCL_COUNT(texts); t++) {
    tfcl_declarations list = tfcl_parse_declarations(b, texts[t]);
    tfcl_require(b, list.count || t > 1, "it needs inputs and outputs");
    for (int i = 0; i < list.count; i++) {
      tfcl_declaration d = list.at[i];
      bool known = t == 3 ? tfcl_is_one_of(d.type, "int float bool")
                          : isupper((unsigned char)*d.type) || tfcl_parse_dtype(d.type, &d.dtype);
      tfcl_require(b, known, "%s has the unknown type %s", d.name, d.type);
      tfcl_require(b, !tfcl_find_declaration(&all, d.name), "the name %s is repeated", d.name);
      TFCL_PUSH(b->arena, all, d);
    }
  }
}

static tfcl_status validate_op(tfcl_arena *scratch, const tfcl_loaded_library *library,
                               const tfcl_op *op) {
  if (!tfcl_is_identifier(op->name))
    return tfcl_error(TFCL_INVALID_ARGUMENT, "the name of op %d is not an identifier",
                      (int)(op - library->ops));
  tfcl_builder b = tfcl_new_builder(scratch);
  validate_declarations(&b, op);
  tfcl_require(&b, implementation_count(op) <= 1,
               "it may have only one of builtin, elementwise, kernel and formula");
  tfcl_require(&b, !op->gradient || has_op(library, op->gradient),
               "its gradient is not an op of the library");
  for (const tfcl_op *other = library->ops; other < op; other++)
    tfcl_require(&b, !tfcl_equal(other->name, op->name) || !(other->types & op->types),
                 "the name is repeated for the same types");
  // In TFCL_KERNEL_PATH, order decides between ops of one name. Elsewhere a clash is an error.
  for (const tfcl_loaded_library *other = libraries; other; other = other->next)
    tfcl_require(&b, other->on_path || !has_op(other, op->name), "%s has an op of that name",
                 other->path);
  return tfcl_status_note(tfcl_builder_status(&b), "%s", op->name);
}

static tfcl_status hash_file(tfcl_arena *scratch, tfcl_loaded_library *library) {
  enum { BLOCK = 1 << 16 };
  tfcl_fingerprint *block = tfcl_arena_alloc(scratch, sizeof *block + BLOCK, 1);
  FILE *file;
  TFCL_RETURN_IF_ERROR(tfcl_open_file(library->path, 'r', &file));
  for (size_t length; (length = fread(block + 1, 1, BLOCK, file));)
    *block = tfcl_fingerprint_of(block, sizeof *block + length);
  (void)fclose(file);
  library->identity = tfcl_format(&library->arena, "%016" PRIx64, block->low);
  return TFCL_OK;
}

// Copies the op table to the current layout: one built against an older header has shorter entries.
static tfcl_status copy_ops(tfcl_loaded_library *library, const tfcl_library *declared) {
  if (!declared)
    return tfcl_error(TFCL_INVALID_ARGUMENT, "it is not a kernel library: it lacks TFCL_LIBRARY()");
  if (declared->version != TFCL_INTERFACE_VERSION)
    return tfcl_error(TFCL_INVALID_ARGUMENT,
                      "it was built for interface version %" PRIu32
                      ", and this tfcl has version %d",
                      declared->version, TFCL_INTERFACE_VERSION);
  if (declared->op_size > sizeof(tfcl_op))
    return tfcl_error(TFCL_INVALID_ARGUMENT, "it was built for a later release of tfcl");
  tfcl_op *ops = TFCL_NEW(&library->arena, tfcl_op, declared->op_count);
  for (size_t i = 0; i < declared->op_count; i++) {
    memcpy(&ops[i], (const char *)declared->ops + i * declared->op_size, declared->op_size);
    if (!ops[i].types) ops[i].types = TFCL_ANY_TYPE;
  }
  library->ops = ops, library->count = (int)declared->op_count;
  return TFCL_OK;
}

// Sets `result` to `library`, or to the one that was loaded from the same file earlier.
static tfcl_status load(tfcl_arena *scratch, const char *path, tfcl_loaded_library *library,
                        const tfcl_loaded_library **result) {
  tfcl_loaded_library *_Atomic *end = &libraries;
  char absolute[TFCL_MAX_PATH];
  if (!tfcl_absolute_path(path, absolute)) return tfcl_error(TFCL_NOT_FOUND, "it is no valid path");
  library->path = tfcl_format(&library->arena, "%s", absolute);
  TFCL_RETURN_IF_ERROR(hash_file(scratch, library));
  library->handle = tfcl_open_library(library->path, TFCL_OPEN_PLAIN);
  if (!library->handle) return tfcl_library_error(TFCL_INVALID_ARGUMENT);
  for (; *end; end = &(*end)->next) {
    if ((*end)->handle != library->handle) continue;
    if (!tfcl_equal((*end)->identity, library->identity))
      return tfcl_error(TFCL_FAILED_PRECONDITION,
                        "it has changed since it was loaded; restart the process");
    *result = *end;
    return TFCL_OK;
  }
  TFCL_RETURN_IF_ERROR(copy_ops(library, tfcl_find_symbol(library->handle, "tfcl_this_library")));
  for (int i = 0; i < library->count; i++)
    TFCL_RETURN_IF_ERROR(validate_op(scratch, library, &library->ops[i]));
  *result = library;
  *end = library;
  return TFCL_OK;
}

static tfcl_status load_library(const char *path, bool on_path,
                                const tfcl_loaded_library **library) {
  tfcl_loaded_library *fresh = calloc(1, sizeof *fresh);
  if (!fresh) return tfcl_out_of_memory();
  fresh->on_path = on_path, *library = NULL;
  tfcl_lock(&load_lock);
  tfcl_status status = TFCL_WITH_ARENA(load, path, fresh, library);
  tfcl_unlock(&load_lock);
  if (*library != fresh) {
    if (fresh->handle) tfcl_close_library(fresh->handle);
    tfcl_arena_release(&fresh->arena);
    free(fresh);
  }
  return tfcl_status_note(status, "the kernel library %s", path);
}

tfcl_status tfcl_load_library(const char *path, const tfcl_loaded_library **library) {
  return load_library(path, false, library);
}

void tfcl_load_kernel_path(void) {
  const char *setting = tfcl_get_settings()->kernel_path;
  for (char path[TFCL_MAX_PATH];
       tfcl_next_field(&setting, TFCL_PATH_LIST_SEPARATOR, path, sizeof path);) {
    const tfcl_loaded_library *library;
    tfcl_status status = *path ? load_library(path, true, &library) : TFCL_OK;
    if (status) tfcl_warn("ignoring part of TFCL_KERNEL_PATH: %s", status->message);
    tfcl_status_free(status);
  }
}
