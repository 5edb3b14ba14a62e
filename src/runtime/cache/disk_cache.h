// disk_cache.h: the disk cache of program binaries, tunings and conformance results. Thread-safe.
// An error in the cache gives one warning per process, and otherwise counts as a miss.
#pragma once

#include "device/device.h"

typedef struct {
  char fault[256];                        // What the device gets wrong, or empty.
  char libraries[TFCL_LIBRARIES_LENGTH];  // As in tfcl_device_origin, plus the compiler's.
  bool inconclusive;                      // The check could not run, as for lack of memory.
} tfcl_conformance_result;

typedef struct {
  const char *names;  // Of its kernels, separated by spaces.
  tfcl_blob binary;
} tfcl_cached_program;

// Finds a program from this compiler that contains the kernel, and verifies its checksum.
bool tfcl_disk_find(tfcl_arena *arena, const tfcl_compiler *compiler, const char *name,
                    tfcl_cached_program *found);

// Evicts the least recently used programs to stay within the size limit.
void tfcl_disk_add(const tfcl_compiler *compiler, tfcl_cached_program program);

// Why the kernel is not in the cache, as the end of a sentence.
const char *tfcl_disk_explain_miss(tfcl_arena *arena, const tfcl_compiler *compiler,
                                   const char *name);

// Tunings are shared by all versions of tfcl, and are never evicted. A miss gives -1. They have no
// checksum, so callers must tolerate any value.
int64_t tfcl_disk_find_tuning(const tfcl_compiler *compiler, tfcl_fingerprint key);
void tfcl_disk_add_tuning(const tfcl_compiler *compiler, tfcl_fingerprint key, int64_t best);

// Likewise for tile configs, each as its name and its parameters' text.
typedef struct {
  const char *name, *params;
} tfcl_stored_config;

typedef TFCL_LIST(tfcl_stored_config) tfcl_stored_configs;

tfcl_stored_configs tfcl_disk_find_configs(tfcl_arena *arena, const tfcl_compiler *compiler);
bool tfcl_disk_add_config(const tfcl_compiler *compiler, tfcl_stored_config config);

// Conformance results are never evicted either. A failure to store one gives no warning, since a
// server's cache may well be read-only.
bool tfcl_disk_find_conformance(tfcl_fingerprint key, tfcl_conformance_result *result);
void tfcl_disk_add_conformance(tfcl_fingerprint key, const tfcl_conformance_result *result);

// Appends a human-readable summary of the cache.
tfcl_status tfcl_disk_describe(tfcl_strbuf *out);
