// declarations.h: parses the declarations of a custom op's tensors and attributes. Errors go to the
// builder, whose arena owns the results.
#pragma once

#include "ir/builder.h"

// Parses "T x, int32 index" or "float rate = 0.5, bool exact, int[] sizes = [1, 2]". Null is empty.
tfcl_declarations tfcl_parse_declarations(tfcl_builder *b, const char *text);

// Returns null if no declaration has that name.
tfcl_declaration *tfcl_find_declaration(const tfcl_declarations *list, const char *name);

// Parses a TensorFlow or OpenCL type name. Returns false if `word` is neither.
bool tfcl_parse_dtype(const char *word, tfcl_dtype *dtype);

bool tfcl_is_identifier(const char *word);
