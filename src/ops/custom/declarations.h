// declarations.h: reads the lists that declare a custom op's tensors and attributes. Errors go to
// the builder, whose arena owns the answers.
#pragma once

#include "ir/builder.h"

// "T x, int32 index", or "float rate = 0.5, bool exact, int[] sizes = [1, 2]". Null is no entries.
tfcl_declarations tfcl_parse_declarations(tfcl_builder *b, const char *text);

// Null if there is none of that name.
tfcl_declaration *tfcl_find_declaration(const tfcl_declarations *list, const char *name);

// Whether the word names a type, as TensorFlow or OpenCL does; if so, sets `dtype`.
bool tfcl_parse_dtype(const char *word, tfcl_dtype *dtype);

bool tfcl_is_identifier(const char *word);
