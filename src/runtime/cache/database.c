// database.c: opens the file safely, checks its format, and turns SQLite's codes into errors.
#include "runtime/cache/database.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/settings.h"
#include "base/system.h"

enum {
  APPLICATION = 0x7466636c,  // "tfcl".
  FORMAT = 1,
  PATIENCE_MS = 3000,
};

// A binary has a table of its own so that noting a program's use does not write it again.
static const char schema[] =
    "CREATE TABLE programs (id INTEGER PRIMARY KEY, device TEXT, driver TEXT, options TEXT,"
    "  tfcl TEXT, names TEXT, used INTEGER);"
    "CREATE TABLE binaries (program INTEGER PRIMARY KEY REFERENCES programs ON DELETE CASCADE,"
    "  checksum BLOB, bytes BLOB);"
    "CREATE TABLE kernels (program INTEGER REFERENCES programs ON DELETE CASCADE, name TEXT,"
    "  PRIMARY KEY (program, name)) WITHOUT ROWID;"
    "CREATE INDEX kernels_by_name ON kernels (name);"
    "CREATE TABLE tunings (device TEXT, driver TEXT, key BLOB, winner INTEGER,"
    "  PRIMARY KEY (device, driver, key)) WITHOUT ROWID;";

struct tfcl_database {
  sqlite3 *connection;
  int code;
  tfcl_access access;
  tfcl_database_work *work;
  void *context;
};

// A lock that has outlasted our patience is not waited for again, until it has been seen to lift.
static atomic_bool stuck;

static bool check(tfcl_database *d, int code) {
  if (!d->code && code != SQLITE_ROW && code != SQLITE_DONE) d->code = code;
  return !d->code;
}

static void run(tfcl_database *d, const char *sql) {
  if (!d->code) check(d, sqlite3_exec(d->connection, sql, NULL, NULL, NULL));
}

sqlite3_stmt *tfcl_query(tfcl_database *d, const char *sql, const char *types, ...) {
  sqlite3_stmt *s = NULL;
  if (d->code || !check(d, sqlite3_prepare_v2(d->connection, sql, -1, &s, NULL))) return NULL;
  va_list args;
  va_start(args, types);
  for (int i = 1; *types; i++, types++) {
    if (*types == 'i') {
      check(d, sqlite3_bind_int64(s, i, va_arg(args, int64_t)));
      continue;
    }
    const char *bytes = va_arg(args, const char *);
    check(d, *types == 's' ? sqlite3_bind_text(s, i, bytes, -1, SQLITE_STATIC)
                           : sqlite3_bind_blob64(s, i, bytes, va_arg(args, size_t), SQLITE_STATIC));
  }
  va_end(args);
  return s;
}

bool tfcl_next_row(tfcl_database *d, sqlite3_stmt *statement) {
  int code = d->code ? d->code : sqlite3_step(statement);
  return check(d, code) && code == SQLITE_ROW;
}

int64_t tfcl_query_number(tfcl_database *d, const char *sql) {
  sqlite3_stmt *statement = tfcl_query(d, sql, "");
  int64_t number = tfcl_next_row(d, statement) ? sqlite3_column_int64(statement, 0) : 0;
  sqlite3_finalize(statement);
  return number;
}

static void path_of(const char *suffix, char path[PATH_MAX]) {
  const char *folder = tfcl_get_settings()->cache_dir;
  if (!*folder || snprintf(path, PATH_MAX, "%s/tfcl-programs.sqlite%s", folder, suffix) >= PATH_MAX)
    *path = '\0';
}

void tfcl_database_path(char path[PATH_MAX]) { path_of("", path); }

// The cache holds code that will run in this process.
static tfcl_status check_private(const char *path, tfcl_file_info *file) {
  TFCL_RETURN_IF_ERROR(tfcl_stat_file(path, file));
  if (file->is_private || !file->exists) return TFCL_OK;
  return tfcl_error(TFCL_FAILED_PRECONDITION, "another user could write to %s", path);
}

static tfcl_status check_format_and_work(tfcl_arena *scratch, void *context) {
  (void)scratch;
  tfcl_database *d = context;
  int64_t application = tfcl_query_number(d, "PRAGMA application_id");
  int64_t format = tfcl_query_number(d, "PRAGMA user_version");
  bool empty = !application && !tfcl_query_number(d, "SELECT count(*) FROM sqlite_master");
  if (d->code || (empty && d->access != TFCL_WRITE)) return TFCL_OK;
  if (empty) {
    char marks[128];
    (void)snprintf(marks, sizeof marks, "PRAGMA application_id = %d; PRAGMA user_version = %d",
                   APPLICATION, FORMAT);
    run(d, marks);
    run(d, schema);
  } else if (application != APPLICATION || format != FORMAT) {
    return tfcl_error(TFCL_FAILED_PRECONDITION, "it is %s; `tfcl cache clear` removes it",
                      application == APPLICATION ? "in the format of another release of tfcl"
                                                 : "some other program's database");
  }
  d->work(d, d->context);
  return TFCL_OK;
}

static tfcl_status explain(int code, const char *path) {
  char aside[PATH_MAX];
  path_of(".damaged", aside);
  // Our statements are right, so errors in them mean that the schema is not.
  bool damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR ||
                 code == SQLITE_CONSTRAINT || code == SQLITE_MISMATCH || code == SQLITE_TOOBIG;
  if (!damaged) return tfcl_error(TFCL_FAILED_PRECONDITION, "%s", sqlite3_errstr(code));
  return tfcl_error(TFCL_FAILED_PRECONDITION, "it is damaged%s",
                    rename(path, aside) == 0 ? ", and has been set aside" : "");
}

// The journal keeps the file whole if a process is killed. Nothing is synced, since after a power
// cut the checksums find the damage, and all can be built again.
static tfcl_status transact(tfcl_database *d, const char *path, bool is_new) {
  check(d, sqlite3_open_v2(path, &d->connection, SQLITE_OPEN_READWRITE, NULL));
  if (!d->code && d->access != TFCL_TOUCH && !stuck)
    sqlite3_busy_timeout(d->connection, PATIENCE_MS);
  run(d, "PRAGMA synchronous = OFF; PRAGMA foreign_keys = ON; PRAGMA cell_size_check = ON");
  if (is_new && d->access == TFCL_WRITE) run(d, "PRAGMA auto_vacuum = FULL");
  run(d, d->access == TFCL_READ ? "BEGIN" : "BEGIN IMMEDIATE");
  tfcl_status status = tfcl_with_arena(check_format_and_work, d);
  for (sqlite3_stmt *s; d->connection && (s = sqlite3_next_stmt(d->connection, NULL));)
    sqlite3_finalize(s);
  if (status == TFCL_OK) run(d, "COMMIT");
  sqlite3_close(d->connection);
  if (d->code == SQLITE_BUSY && d->access != TFCL_TOUCH) stuck = true;
  if (!d->code && d->access != TFCL_READ) stuck = false;
  return status == TFCL_OK && d->code ? explain(d->code, path) : status;
}

tfcl_status tfcl_transact(tfcl_access access, tfcl_database_work *work, void *context) {
  char path[PATH_MAX];
  tfcl_file_info file;
  tfcl_database_path(path);
  if (!*path) return tfcl_error(TFCL_FAILED_PRECONDITION, "set HOME or TFCL_CACHE_DIR");
  TFCL_RETURN_IF_ERROR(tfcl_stat_file(path, &file));
  if (!file.exists && access != TFCL_WRITE) return TFCL_OK;
  if (!file.exists)
    TFCL_RETURN_IF_ERROR(tfcl_make_private_file(path));  // SQLite would let others read it.
  TFCL_RETURN_IF_ERROR(check_private(tfcl_get_settings()->cache_dir, &file));
  TFCL_RETURN_IF_ERROR(check_private(path, &file));
  if (!file.is_plain) return tfcl_error(TFCL_FAILED_PRECONDITION, "it is no plain file");
  return transact(&(tfcl_database){.access = access, work, context}, path, file.is_empty);
}

tfcl_status tfcl_remove_database(void) {
  static const char *const suffixes[] = {"", "-journal", ".damaged"};
  for (size_t i = 0; i < TFCL_COUNT(suffixes); i++) {
    char path[PATH_MAX];
    path_of(suffixes[i], path);
    if (remove(path) != 0 && errno != ENOENT) return tfcl_system_error(TFCL_FAILED_PRECONDITION);
  }
  return TFCL_OK;
}
