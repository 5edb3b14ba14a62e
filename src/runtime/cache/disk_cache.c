// disk_cache.c: the disk cache's queries. The tables are in database.c.
#include "runtime/cache/disk_cache.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/system.h"
#include "runtime/cache/database.h"

#define SAME_COMPILER "device = ? AND driver = ? AND options = ? AND tfcl = ?"
#define EXECUTE(d, ...) tfcl_next_row(d, tfcl_query(d, __VA_ARGS__))
#define COMPILER(c) (c)->device, (c)->driver, (c)->options, (c)->tfcl

// A disk cache that is turned off gives a transaction that does nothing.
static tfcl_database begin(tfcl_access access) {
  return tfcl_get_settings()->cache_size ? tfcl_begin_transaction(access)
                                         : (tfcl_database){access, .code = SQLITE_DONE};
}

static void warn_once(tfcl_status status) {
  static atomic_flag warned = ATOMIC_FLAG_INIT;
  char path[TFCL_MAX_PATH];
  if (status && !atomic_flag_test_and_set(&warned)) {
    tfcl_database_path(path);
    tfcl_warn("compiling again, because of the disk cache %s: %s", path, status->message);
  }
  tfcl_status_free(status);
}

static tfcl_fingerprint checksum_of(const tfcl_compiler *compiler, tfcl_cached_program program) {
  tfcl_fingerprint parts[] = {compiler->fingerprint,
                              tfcl_fingerprint_of(program.names, strlen(program.names)),
                              tfcl_fingerprint_of(program.binary.bytes, program.binary.length)};
  return tfcl_fingerprint_of(parts, sizeof parts);
}

static int64_t microseconds(void) { return tfcl_wall_nanoseconds() / 1000; }

static const char *text_at(sqlite3_stmt *row, int column) {
  const unsigned char *text = sqlite3_column_text(row, column);
  return text ? (const char *)text : "";
}

static tfcl_status copy_program(tfcl_arena *scratch, sqlite3_stmt *row, tfcl_arena *arena,
                                tfcl_cached_program *program) {
  (void)scratch;
  const void *bytes = sqlite3_column_blob(row, 2);
  size_t length = bytes ? sqlite3_column_bytes(row, 2) : 0;
  *program = (tfcl_cached_program){tfcl_format(arena, "%s", text_at(row, 1)),
                                   {tfcl_arena_copy(arena, bytes, length), length}};
  return TFCL_OK;
}

bool tfcl_disk_find(tfcl_arena *arena, const tfcl_compiler *compiler, const char *name,
                    tfcl_cached_program *found) {
  tfcl_database d = begin(TFCL_READ);
  sqlite3_stmt *row = tfcl_query(&d,
                                 "SELECT id, names, bytes, checksum FROM kernels "
                                 "JOIN programs ON id = program JOIN binaries USING (program) "
                                 "WHERE name = ? AND " SAME_COMPILER " ORDER BY program DESC",
                                 "sssss", name, COMPILER(compiler));
  int64_t id = 0;
  bool intact = false;
  if (tfcl_next_row(&d, row) && !(d.status = TFCL_WITH_ARENA(copy_program, row, arena, found))) {
    id = sqlite3_column_int64(row, 0);
    tfcl_fingerprint actual = checksum_of(compiler, *found);
    const void *stored = sqlite3_column_blob(row, 3);
    intact = stored && sqlite3_column_bytes(row, 3) == sizeof actual &&
             memcmp(stored, &actual, sizeof actual) == 0 && tfcl_is_one_of(name, found->names);
  }
  warn_once(tfcl_end_transaction(&d));
  if (!id) return false;
  if (!intact) warn_once(tfcl_error(TFCL_INTERNAL, "a program in it is damaged"));
  d = begin(TFCL_TOUCH);
  if (intact)
    EXECUTE(&d, "UPDATE programs SET used = ? WHERE id = ?", "ii", microseconds(), id);
  else
    EXECUTE(&d, "DELETE FROM programs WHERE id = ?", "i", id);
  tfcl_status_free(tfcl_end_transaction(&d));  // No warning, since the cache may be read-only.
  return intact;
}

static int64_t bytes_in_use(tfcl_database *d) {
  return tfcl_query_number(d,
                           "SELECT (page_count - freelist_count) * page_size "
                           "FROM pragma_page_count, pragma_freelist_count, pragma_page_size");
}

void tfcl_disk_add(const tfcl_compiler *compiler, tfcl_cached_program program) {
  int64_t limit = tfcl_get_settings()->cache_size;
  if (!program.binary.length || (int64_t)program.binary.length > limit) return;
  const char *names = program.names;
  tfcl_fingerprint checksum = checksum_of(compiler, program);
  tfcl_database d = begin(TFCL_WRITE);
  // Another process may have built the same program meanwhile.
  EXECUTE(&d,
          "DELETE FROM programs WHERE names = ? AND " SAME_COMPILER
          " AND id IN (SELECT program FROM kernels WHERE name = CAST(? AS TEXT))",
          "sssssb", names, COMPILER(compiler), names, strcspn(names, " "));
  EXECUTE(&d, "INSERT INTO programs VALUES (NULL, ?, ?, ?, ?, ?, ?)", "sssssi", COMPILER(compiler),
          names, microseconds());
  int64_t id = tfcl_query_number(&d, "SELECT last_insert_rowid()");
  EXECUTE(&d, "INSERT INTO binaries VALUES (?, ?, ?)", "ibb", id, &checksum, sizeof checksum,
          program.binary.bytes, program.binary.length);
  for (char name[256]; tfcl_next_field(&names, " ", name, sizeof name);)
    EXECUTE(&d, "INSERT INTO kernels VALUES (?, ?)", "is", id, name);
  while (bytes_in_use(&d) > limit && tfcl_query_number(&d, "SELECT count(*) FROM programs"))
    EXECUTE(&d, "DELETE FROM programs WHERE id = (SELECT id FROM programs ORDER BY used LIMIT 1)",
            "");
  warn_once(tfcl_end_transaction(&d));
}

const char *tfcl_disk_explain_miss(tfcl_arena *arena, const tfcl_compiler *compiler,
                                   const char *name) {
  static const char *const parts[] = {"device", "driver", "options", "version of tfcl"};
  if (!tfcl_get_settings()->cache_size) return "the disk cache is off";
  const char *current[] = {COMPILER(compiler)};
  char reason[2 * sizeof *compiler] = "its source is new to the disk cache";
  tfcl_database d = begin(TFCL_READ);
  sqlite3_stmt *row = tfcl_query(&d,
                                 "SELECT device, driver, options, tfcl FROM kernels "
                                 "JOIN programs ON id = program WHERE name = ? "
                                 "ORDER BY device = ? DESC, used DESC",
                                 "ss", name, compiler->device);
  bool found = tfcl_next_row(&d, row);
  if (found) (void)snprintf(reason, sizeof reason, "the disk cache's copy cannot be used");
  for (int i = TFCL_COUNT(parts); found && i--;)
    if (!tfcl_equal(text_at(row, i), current[i]))
      (void)snprintf(reason, sizeof reason, "the disk cache has it for the %s \"%s\", not \"%s\"",
                     parts[i], text_at(row, i), current[i]);
  tfcl_status status = tfcl_end_transaction(&d);
  if (!status) return tfcl_format(arena, "%s", reason);
  tfcl_status_free(status);
  return "the disk cache cannot be read";
}

int64_t tfcl_disk_find_tuning(const tfcl_compiler *compiler, tfcl_fingerprint key) {
  tfcl_database d = begin(TFCL_READ);
  sqlite3_stmt *row =
      tfcl_query(&d, "SELECT winner FROM tunings WHERE device = ? AND driver = ? AND key = ?",
                 "ssb", compiler->device, compiler->driver, &key, sizeof key);
  int64_t best = tfcl_next_row(&d, row) ? sqlite3_column_int64(row, 0) : -1;
  warn_once(tfcl_end_transaction(&d));
  return best;
}

void tfcl_disk_add_tuning(const tfcl_compiler *compiler, tfcl_fingerprint key, int64_t best) {
  tfcl_database d = begin(TFCL_WRITE);
  EXECUTE(&d, "REPLACE INTO tunings VALUES (?, ?, ?, ?)", "ssbi", compiler->device,
          compiler->driver, &key, sizeof key, best);
  warn_once(tfcl_end_transaction(&d));
}

// Tables that came after format 1 are optional in it, and releases that do not know one ignore it.
#define HAS_TABLE(d, name) \
  tfcl_query_number(d, "SELECT count(*) FROM sqlite_master WHERE name = '" name "'")

static tfcl_status copy_configs(tfcl_arena *scratch, tfcl_database *d, sqlite3_stmt *row,
                                tfcl_arena *arena, tfcl_stored_configs *configs) {
  (void)scratch;
  while (tfcl_next_row(d, row))
    TFCL_PUSH(arena, *configs,
              (tfcl_stored_config){tfcl_format(arena, "%s", text_at(row, 0)),
                                   tfcl_format(arena, "%s", text_at(row, 1))});
  return TFCL_OK;
}

tfcl_stored_configs tfcl_disk_find_configs(tfcl_arena *arena, const tfcl_compiler *compiler) {
  tfcl_stored_configs configs = {0};
  tfcl_database d = begin(TFCL_READ);
  if (HAS_TABLE(&d, "tile_configs")) {
    sqlite3_stmt *row =
        tfcl_query(&d, "SELECT name, params FROM tile_configs WHERE device = ? AND driver = ?",
                   "ss", compiler->device, compiler->driver);
    d.status = TFCL_WITH_ARENA(copy_configs, &d, row, arena, &configs);
  }
  warn_once(tfcl_end_transaction(&d));
  return configs;
}

bool tfcl_disk_add_config(const tfcl_compiler *compiler, tfcl_stored_config config) {
  tfcl_database d = begin(TFCL_WRITE);
  tfcl_query_number(&d,
                    "CREATE TABLE IF NOT EXISTS tile_configs (device TEXT, driver TEXT, name TEXT, "
                    "params TEXT, PRIMARY KEY (device, driver, name)) WITHOUT ROWID");
  EXECUTE(&d, "REPLACE INTO tile_configs VALUES (?, ?, ?, ?)", "ssss", compiler->device,
          compiler->driver, config.name, config.params);
  warn_once(tfcl_end_transaction(&d));
  return !d.code;
}

bool tfcl_disk_find_conformance(tfcl_fingerprint key, tfcl_conformance_result *result) {
  tfcl_database d = begin(TFCL_READ);
  sqlite3_stmt *row = NULL;
  if (HAS_TABLE(&d, "verdicts"))
    row = tfcl_query(&d, "SELECT fault, libraries FROM verdicts WHERE key = ?", "b", &key,
                     sizeof key);
  bool found = row && tfcl_next_row(&d, row);
  *result = (tfcl_conformance_result){0};
  if (found) (void)snprintf(result->fault, sizeof result->fault, "%s", text_at(row, 0));
  if (found) (void)snprintf(result->libraries, sizeof result->libraries, "%s", text_at(row, 1));
  warn_once(tfcl_end_transaction(&d));
  return found;
}

void tfcl_disk_add_conformance(tfcl_fingerprint key, const tfcl_conformance_result *result) {
  tfcl_database d = begin(TFCL_WRITE);
  tfcl_query_number(&d,
                    "CREATE TABLE IF NOT EXISTS verdicts "
                    "(key BLOB PRIMARY KEY, fault TEXT, libraries TEXT) WITHOUT ROWID");
  EXECUTE(&d, "REPLACE INTO verdicts VALUES (?, ?, ?)", "bss", &key, sizeof key, result->fault,
          result->libraries);
  tfcl_status_free(tfcl_end_transaction(&d));
}

static tfcl_status summarize(tfcl_arena *scratch, tfcl_database *d, tfcl_strbuf *out) {
  (void)scratch;
  int64_t limit = tfcl_get_settings()->cache_size;
  tfcl_appendf(out, "size:     %.1f MiB of %.1f MiB%s\n", (double)bytes_in_use(d) / (1 << 20),
               (double)limit / (1 << 20), limit ? "" : " (off)");
  int64_t configs =
      HAS_TABLE(d, "tile_configs") ? tfcl_query_number(d, "SELECT count(*) FROM tile_configs") : 0;
  tfcl_appendf(out, "tunings:  %" PRId64 "\n",
               configs + tfcl_query_number(d, "SELECT count(*) FROM tunings"));
  tfcl_appendf(out, "kernels:  %" PRId64 "\n",
               tfcl_query_number(d, "SELECT count(*) FROM kernels"));
  tfcl_appendf(out, "programs: %" PRId64 "\n",
               tfcl_query_number(d, "SELECT count(*) FROM programs"));
  sqlite3_stmt *row =
      tfcl_query(d, "SELECT count(*), device, driver, tfcl FROM programs GROUP BY 2, 3, 4", "");
  while (tfcl_next_row(d, row))
    tfcl_appendf(out, "%8s  for %s; driver %s; tfcl %s\n", text_at(row, 0), text_at(row, 1),
                 text_at(row, 2), text_at(row, 3));
  return TFCL_OK;
}

tfcl_status tfcl_disk_describe(tfcl_strbuf *out) {
  char path[TFCL_MAX_PATH];
  tfcl_database_path(path);
  tfcl_appendf(out, "file:     %s\n", path);
  tfcl_database d = tfcl_begin_transaction(TFCL_READ);
  if (!d.status) d.status = TFCL_WITH_ARENA(summarize, &d, out);
  return tfcl_status_note(tfcl_end_transaction(&d), "%s", path);
}
