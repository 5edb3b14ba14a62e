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
#define COMPILER(c) (c)->device, (c)->driver, (c)->options, (c)->tfcl

typedef struct {
  tfcl_arena *arena;
  const tfcl_compiler *compiler;
  const char *name;
  tfcl_cached_program program;
  int64_t id;  // Of the program that was found, or 0.
  bool intact;
  const char *reason;
} request;

static void warn_once(tfcl_status status) {
  static atomic_flag warned = ATOMIC_FLAG_INIT;
  char path[PATH_MAX];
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

static void find_program(tfcl_database *d, void *context) {
  request *r = context;
  sqlite3_stmt *row = tfcl_query(d,
                                 "SELECT id, names, bytes, checksum FROM kernels "
                                 "JOIN programs ON id = program JOIN binaries USING (program) "
                                 "WHERE name = ? AND " SAME_COMPILER " ORDER BY program DESC",
                                 "sssss", r->name, COMPILER(r->compiler));
  if (!tfcl_next_row(d, row)) return;
  r->id = sqlite3_column_int64(row, 0);
  r->program.names = tfcl_format(r->arena, "%s", text_at(row, 1));
  const void *bytes = sqlite3_column_blob(row, 2), *stored = sqlite3_column_blob(row, 3);
  size_t length = bytes ? sqlite3_column_bytes(row, 2) : 0;
  r->program.binary = (tfcl_blob){tfcl_arena_copy(r->arena, bytes, length), length};
  tfcl_fingerprint actual = checksum_of(r->compiler, r->program);
  r->intact = stored && sqlite3_column_bytes(row, 3) == sizeof actual &&
              memcmp(stored, &actual, sizeof actual) == 0 &&
              tfcl_is_one_of(r->name, r->program.names);
}

static void touch_or_delete(tfcl_database *d, void *context) {
  const request *r = context;
  tfcl_next_row(d, r->intact ? tfcl_query(d, "UPDATE programs SET used = ? WHERE id = ?", "ii",
                                          microseconds(), r->id)
                             : tfcl_query(d, "DELETE FROM programs WHERE id = ?", "i", r->id));
}

bool tfcl_disk_find(tfcl_arena *arena, const tfcl_compiler *compiler, const char *name,
                    tfcl_cached_program *found) {
  request r = {arena, compiler, name};
  if (tfcl_get_settings()->cache_size) warn_once(tfcl_transact(TFCL_READ, find_program, &r));
  if (r.id && !r.intact) warn_once(tfcl_error(TFCL_INTERNAL, "a program in it is damaged"));
  // No warning, since the cache may be read-only.
  if (r.id) tfcl_status_free(tfcl_transact(TFCL_TOUCH, touch_or_delete, &r));
  *found = r.program;
  return r.intact;
}

static int64_t bytes_in_use(tfcl_database *d) {
  return tfcl_query_number(d,
                           "SELECT (page_count - freelist_count) * page_size "
                           "FROM pragma_page_count, pragma_freelist_count, pragma_page_size");
}

static void add_program(tfcl_database *d, void *context) {
  const request *r = context;
  const char *names = r->program.names;
  tfcl_fingerprint checksum = checksum_of(r->compiler, r->program);
  // Another process may have built the same program meanwhile.
  tfcl_next_row(d,
                tfcl_query(d,
                           "DELETE FROM programs WHERE names = ? AND " SAME_COMPILER
                           " AND id IN (SELECT program FROM kernels WHERE name = CAST(? AS TEXT))",
                           "sssssb", names, COMPILER(r->compiler), names, strcspn(names, " ")));
  tfcl_next_row(d, tfcl_query(d, "INSERT INTO programs VALUES (NULL, ?, ?, ?, ?, ?, ?)", "sssssi",
                              COMPILER(r->compiler), names, microseconds()));
  int64_t id = tfcl_query_number(d, "SELECT last_insert_rowid()");
  tfcl_next_row(d, tfcl_query(d, "INSERT INTO binaries VALUES (?, ?, ?)", "ibb", id, &checksum,
                              sizeof checksum, r->program.binary.bytes, r->program.binary.length));
  for (size_t length; *names; names += length + (names[length] == ' ')) {
    length = strcspn(names, " ");
    tfcl_next_row(d, tfcl_query(d, "INSERT INTO kernels VALUES (?, CAST(? AS TEXT))", "ib", id,
                                names, length));
  }
  while (bytes_in_use(d) > tfcl_get_settings()->cache_size) {
    tfcl_query_number(d,
                      "DELETE FROM programs WHERE id = "
                      "(SELECT id FROM programs ORDER BY used LIMIT 1)");
    if (!tfcl_query_number(d, "SELECT changes()")) break;
  }
}

void tfcl_disk_add(const tfcl_compiler *compiler, tfcl_cached_program program) {
  if (!program.binary.length || (int64_t)program.binary.length > tfcl_get_settings()->cache_size)
    return;
  warn_once(
      tfcl_transact(TFCL_WRITE, add_program, &(request){.compiler = compiler, .program = program}));
}

static void compare_compilers(tfcl_database *d, void *context) {
  static const char *const parts[] = {"device", "driver", "options", "version of tfcl"};
  request *r = context;
  const char *current[] = {COMPILER(r->compiler)};
  sqlite3_stmt *row = tfcl_query(d,
                                 "SELECT device, driver, options, tfcl FROM kernels "
                                 "JOIN programs ON id = program WHERE name = ? "
                                 "ORDER BY device = ? DESC, used DESC",
                                 "ss", r->name, r->compiler->device);
  if (!tfcl_next_row(d, row)) return;
  r->reason = "the disk cache's copy cannot be used";
  for (int i = TFCL_COUNT(parts); i--;)
    if (!tfcl_equal(text_at(row, i), current[i]))
      r->reason = tfcl_format(r->arena, "the disk cache has it for the %s \"%s\", not \"%s\"",
                              parts[i], text_at(row, i), current[i]);
}

const char *tfcl_disk_explain_miss(tfcl_arena *arena, const tfcl_compiler *compiler,
                                   const char *name) {
  if (!tfcl_get_settings()->cache_size) return "the disk cache is off";
  request r = {arena, compiler, name, .reason = "its source is new to the disk cache"};
  tfcl_status status = tfcl_transact(TFCL_READ, compare_compilers, &r);
  if (status) r.reason = "the disk cache cannot be read";
  tfcl_status_free(status);
  return r.reason;
}

typedef struct {
  const tfcl_compiler *compiler;
  tfcl_fingerprint key;
  int64_t best;
} tuning_row;

static void find_tuning(tfcl_database *d, void *context) {
  tuning_row *t = context;
  sqlite3_stmt *row =
      tfcl_query(d, "SELECT winner FROM tunings WHERE device = ? AND driver = ? AND key = ?", "ssb",
                 t->compiler->device, t->compiler->driver, &t->key, sizeof t->key);
  if (tfcl_next_row(d, row)) t->best = sqlite3_column_int64(row, 0);
}

int64_t tfcl_disk_find_tuning(const tfcl_compiler *compiler, tfcl_fingerprint key) {
  tuning_row t = {compiler, key, -1};
  if (tfcl_get_settings()->cache_size) warn_once(tfcl_transact(TFCL_READ, find_tuning, &t));
  return t.best;
}

static void add_tuning(tfcl_database *d, void *context) {
  const tuning_row *t = context;
  tfcl_next_row(
      d, tfcl_query(d, "REPLACE INTO tunings VALUES (?, ?, ?, ?)", "ssbi", t->compiler->device,
                    t->compiler->driver, &t->key, sizeof t->key, t->best));
}

void tfcl_disk_add_tuning(const tfcl_compiler *compiler, tfcl_fingerprint key, int64_t best) {
  if (tfcl_get_settings()->cache_size)
    warn_once(tfcl_transact(TFCL_WRITE, add_tuning, &(tuning_row){compiler, key, best}));
}

typedef struct {
  tfcl_fingerprint key;
  tfcl_conformance_result result;
  bool found;
} conformance_row;

static void find_conformance(tfcl_database *d, void *context) {
  conformance_row *c = context;
  if (!tfcl_query_number(d, "SELECT count(*) FROM sqlite_master WHERE name = 'verdicts'")) return;
  sqlite3_stmt *row = tfcl_query(d, "SELECT fault, libraries FROM verdicts WHERE key = ?", "b",
                                 &c->key, sizeof c->key);
  if (!(c->found = tfcl_next_row(d, row))) return;
  (void)snprintf(c->result.fault, sizeof c->result.fault, "%s", text_at(row, 0));
  (void)snprintf(c->result.libraries, sizeof c->result.libraries, "%s", text_at(row, 1));
}

bool tfcl_disk_find_conformance(tfcl_fingerprint key, tfcl_conformance_result *result) {
  conformance_row c = {key};
  if (tfcl_get_settings()->cache_size) warn_once(tfcl_transact(TFCL_READ, find_conformance, &c));
  *result = c.result;
  return c.found;
}

// The table is optional in format 1, and releases that do not know it ignore it.
static void add_conformance(tfcl_database *d, void *context) {
  const conformance_row *c = context;
  tfcl_query_number(d,
                    "CREATE TABLE IF NOT EXISTS verdicts "
                    "(key BLOB PRIMARY KEY, fault TEXT, libraries TEXT) WITHOUT ROWID");
  tfcl_next_row(d, tfcl_query(d, "REPLACE INTO verdicts VALUES (?, ?, ?)", "bss", &c->key,
                              sizeof c->key, c->result.fault, c->result.libraries));
}

void tfcl_disk_add_conformance(tfcl_fingerprint key, const tfcl_conformance_result *result) {
  if (tfcl_get_settings()->cache_size)
    tfcl_status_free(tfcl_transact(TFCL_WRITE, add_conformance, &(conformance_row){key, *result}));
}

typedef struct {
  int64_t bytes, programs, kernels, tunings;
  tfcl_strbuf compilers;
} summary;

static void summarize(tfcl_database *d, void *context) {
  summary *s = context;
  s->bytes = bytes_in_use(d);
  s->programs = tfcl_query_number(d, "SELECT count(*) FROM programs");
  s->kernels = tfcl_query_number(d, "SELECT count(*) FROM kernels");
  s->tunings = tfcl_query_number(d, "SELECT count(*) FROM tunings");
  sqlite3_stmt *row =
      tfcl_query(d, "SELECT count(*), device, driver, tfcl FROM programs GROUP BY 2, 3, 4", "");
  while (tfcl_next_row(d, row))
    tfcl_appendf(&s->compilers, "%8s  for %s; driver %s; tfcl %s\n", text_at(row, 0),
                 text_at(row, 1), text_at(row, 2), text_at(row, 3));
}

tfcl_status tfcl_disk_describe(tfcl_strbuf *out) {
  char path[PATH_MAX];
  tfcl_database_path(path);
  summary s = {.compilers = {.arena = out->arena}};
  TFCL_RETURN_IF_ERROR(tfcl_status_note(tfcl_transact(TFCL_READ, summarize, &s), "%s", path));
  int64_t limit = tfcl_get_settings()->cache_size;
  tfcl_appendf(out, "file:     %s\n", path);
  tfcl_appendf(out, "size:     %.1f MiB of %.1f MiB%s\n", (double)s.bytes / (1 << 20),
               (double)limit / (1 << 20), limit ? "" : " (off)");
  tfcl_appendf(out, "tunings:  %" PRId64 "\n", s.tunings);
  tfcl_appendf(out, "kernels:  %" PRId64 "\nprograms: %" PRId64 "\n%s", s.kernels, s.programs,
               tfcl_string(&s.compilers));
  return TFCL_OK;
}
