// files.h: whole files, and NumPy's .npy format.
#pragma once

#include "stablehlo/module.h"

// The text has a null byte after its end. Fails beyond `limit` bytes.
tfcl_status read_file(const char *path, int64_t limit, tfcl_strbuf *contents);

// Sets the data of `tensor`, whose type and shape the file must have.
tfcl_status read_npy(tfcl_arena *arena, const char *path, const tfcl_hlo_type *type, void **data);
tfcl_status write_npy(tfcl_arena *arena, const char *path, const tfcl_hlo_type *type,
                      const void *data);
