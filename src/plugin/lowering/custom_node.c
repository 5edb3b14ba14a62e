// custom_node.c: reads the attributes of a TfclCustom node, and tracks which source is trusted.
#include <stdlib.h>
#include <string.h>

#include "base/key.h"
#include "base/settings.h"
#include "base/table.h"
#include "base/threads.h"
#include "plugin/lowering/lowering.h"

enum { SOURCE_FORMAT = 1, BLOCK_FORMAT = 2 };

// Trusted source is kept whole, since a fingerprint is no cryptographic hash.
typedef struct {
  tfcl_link link;
  size_t length;
  char key[];
} trusted_source;

static tfcl_table trusted;
static tfcl_mutex trusted_lock;

tfcl_op tfcl_declared_op(tfcl_arena *arena, const Tf__NodeDef *node) {
#define READ(member) .member = tfcl_string_attr(arena, node, #member)
  const char *name = tfcl_string_attr(arena, node, "op");
  return (tfcl_op){name ? name : "", READ(inputs), READ(outputs), READ(elementwise),
                   READ(kernel),     READ(header), READ(scratch), READ(zeroed)};
#undef READ
}

bool tfcl_has_source(const tfcl_op *op) { return op->elementwise || op->kernel; }

// Like a module, a block kernel needs no trust.
bool tfcl_has_programs(const Tf__NodeDef *node) {
  const Tf__AttrValue *programs = tfcl_node_attr(node, "programs");
  return programs && programs->s.len;
}

bool tfcl_has_known_format(const Tf__NodeDef *node) {
  const Tf__AttrValue *format = tfcl_node_attr(node, "format");
  return format && format->i == (tfcl_has_programs(node) ? BLOCK_FORMAT : SOURCE_FORMAT);
}

// The text that reaches a kernel verbatim. All other attributes get there as names and numbers.
static tfcl_strbuf source_key(tfcl_arena *scratch, const tfcl_op *op) {
  const char *texts[] = {op->inputs, op->outputs,     op->scratch,
                         op->header, op->elementwise, op->kernel};
  tfcl_strbuf key = {.arena = scratch};
  for (size_t i = 0; i < TFCL_COUNT(texts); i++) tfcl_key_string(&key, texts[i]);
  return key;
}

bool tfcl_is_trusted(tfcl_arena *scratch, const tfcl_op *op) {
  if (tfcl_get_settings()->graph_kernels) return true;
  tfcl_strbuf key = source_key(scratch, op);
  tfcl_lock(&trusted_lock);
  const trusted_source *found =
      (const trusted_source *)tfcl_table_find(&trusted, tfcl_key_fingerprint(&key));
  tfcl_unlock(&trusted_lock);
  return found && found->length == key.length && !memcmp(found->key, key.data, key.length);
}

tfcl_status tfcl_trust(tfcl_arena *scratch, const Tf__NodeDef *node) {
  tfcl_op op = tfcl_declared_op(scratch, node);
  if (tfcl_is_trusted(scratch, &op)) return TFCL_OK;
  tfcl_strbuf key = source_key(scratch, &op);
  trusted_source *added = malloc(sizeof *added + key.length);
  if (!added) return tfcl_out_of_memory();
  *added = (trusted_source){{tfcl_key_fingerprint(&key)}, key.length};
  memcpy(added->key, key.data, key.length);
  tfcl_lock(&trusted_lock);
  if (tfcl_table_find(&trusted, added->link.key))
    free(added);
  else
    tfcl_table_add(&trusted, &added->link);
  tfcl_unlock(&trusted_lock);
  return TFCL_OK;
}

// A StableHLO module can use only the primitives, so unlike a kernel it needs no trust.
bool tfcl_has_module(const Tf__NodeDef *node) {
  const Tf__AttrValue *module = tfcl_node_attr(node, "module");
  return module && module->s.len;
}

const tfcl_op *tfcl_library_op_of(tfcl_arena *arena, const Tf__NodeDef *node,
                                  tfcl_library_purpose purpose,
                                  const tfcl_loaded_library **library) {
  tfcl_op op = tfcl_declared_op(arena, node);
  const Tf__ListValue *inputs = tfcl_list_attr(node, "Tin");
  tfcl_dtype dtype;
  bool typed = inputs->n_type && tfcl_dtype_from(inputs->type[0], &dtype);
  if (!typed || tfcl_has_source(&op) || tfcl_has_module(node) || tfcl_has_programs(node) ||
      !tfcl_has_known_format(node))
    return NULL;
  return tfcl_find_library_op(op.name, dtype, purpose, library);
}
