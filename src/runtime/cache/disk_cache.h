// disk_cache.h: the disk cache: drivers' binaries, found by the name of any kernel in them. Any
// thread may call. Trouble with the cache costs one warning per process, and is otherwise a miss.
#pragma once

#include "device/device.h"

typedef struct {
  char fault[256];                        // What the device gets wrong, or empty.
  char libraries[TFCL_LIBRARIES_LENGTH];  // As in tfcl_origin, now with the driver's compiler.
  bool is_open;  // The device had no memory for the check, so nothing is known.
} tfcl_verdict;

typedef struct {
  const char *names;  // Of its kernels, separated by spaces.
  tfcl_blob binary;
} tfcl_stored;

// Looks for a program that this compiler made and that has the kernel. Its checksum has been
// checked.
bool tfcl_store_find(tfcl_arena *arena, const tfcl_compiler *compiler, const char *name,
                     tfcl_stored *found);

// Makes room by dropping the programs that were used least recently.
void tfcl_store_add(const tfcl_compiler *compiler, tfcl_stored program);

// Why the kernel is not to be found, as the end of a sentence.
const char *tfcl_store_explain_miss(tfcl_arena *arena, const tfcl_compiler *compiler,
                                    const char *name);

// Tuning results, which outlast tfcl's versions and are never dropped to make room. The first gives
// -1 if there is none; its answer has no checksum, so any must do no harm.
int64_t tfcl_store_find_winner(const tfcl_compiler *compiler, tfcl_fingerprint key);
void tfcl_store_add_winner(const tfcl_compiler *compiler, tfcl_fingerprint key, int64_t winner);

// Verdicts of the conformance check, which are never dropped to make room either. One that cannot
// be stored costs no warning, since a server's cache may well be read-only.
bool tfcl_store_find_verdict(tfcl_fingerprint key, tfcl_verdict *verdict);
void tfcl_store_add_verdict(tfcl_fingerprint key, const tfcl_verdict *verdict);

// What the cache holds, in lines for people.
tfcl_status tfcl_store_describe(tfcl_text *out);
