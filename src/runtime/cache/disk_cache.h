// disk_cache.h: the disk cache: drivers' binaries, found by the name of any kernel in them. Any
// thread may call. Trouble with the cache costs one warning per process, and is otherwise a miss.
#pragma once

#include "device/device.h"

typedef struct {
  char fault[256];                        // What the device gets wrong, or empty.
  char libraries[TFCL_LIBRARIES_LENGTH];  // As in tfcl_device_origin, now with the driver's
                                          // compiler.
  bool inconclusive;  // The device had no memory for the check, so nothing is known.
} tfcl_conformance_result;

typedef struct {
  const char *names;  // Of its kernels, separated by spaces.
  tfcl_blob binary;
} tfcl_cached_program;

// Looks for a program that this compiler made and that has the kernel. Its checksum has been
// checked.
bool tfcl_disk_find(tfcl_arena *arena, const tfcl_compiler *compiler, const char *name,
                    tfcl_cached_program *found);

// Makes room by dropping the programs that were used least recently.
void tfcl_disk_add(const tfcl_compiler *compiler, tfcl_cached_program program);

// Why the kernel is not to be found, as the end of a sentence.
const char *tfcl_disk_explain_miss(tfcl_arena *arena, const tfcl_compiler *compiler,
                                   const char *name);

// Tuning results, which outlast tfcl's versions and are never dropped to make room. The first gives
// -1 if there is none; its answer has no checksum, so any must do no harm.
int64_t tfcl_disk_find_tuning(const tfcl_compiler *compiler, tfcl_fingerprint key);
void tfcl_disk_add_tuning(const tfcl_compiler *compiler, tfcl_fingerprint key, int64_t winner);

// Verdicts of the conformance check, which are never dropped to make room either. One that cannot
// be stored costs no warning, since a server's cache may well be read-only.
bool tfcl_disk_find_conformance(tfcl_fingerprint key, tfcl_conformance_result *verdict);
void tfcl_disk_add_conformance(tfcl_fingerprint key, const tfcl_conformance_result *verdict);

// What the cache holds, in lines for people.
tfcl_status tfcl_disk_describe(tfcl_strbuf *out);
