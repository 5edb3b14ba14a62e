// database.c: opens the file safely, checks its format, and turns SQLite's codes into errors.
#include "runtime/cache/database.h"

#include <stdatomic.h>
#include <stdio.h>

#include "base/settings.h"
#include "base/system.h"

enum {
  APPLICATION_ID = 0x7466636c,  // "tfcl".
  FORMAT_VERSION = 1,
  BUSY_TIMEOUT_MS = 3000,
};

// Binaries have their own table, so that updating a program's `used` does not rewrite its binary.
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

// Set after a lock timeout. Later transactions do not wait, until a write succeeds again.
static atomic_bool lock_timed_out;

static bool check(tfcl_database *d, int code) {
  if (!d->code && code != SQLITE_ROW && code != SQLITE_DONE) d->code = code;
  return !d->code;
}

static void execute(tfcl_database *d, const char *sql) {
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

static void path_of(const char *suffix, char path[TFCL_MAX_PATH]) {
  const char *dir = tfcl_get_settings()->cache_dir;
  if (!*dir || snprintf(path, TFCL_MAX_PATH, "%s" TFCL_DIR_SEPARATOR "tfcl-programs.sqlite%s", dir,
                        suffix) >= TFCL_MAX_PATH)
    *path = '\0';
}

void tfcl_database_path(char path[TFCL_MAX_PATH]) { path_of("", path); }

// The cache holds code that will run in this process.
static tfcl_status check_private(const char *path, tfcl_file_info *file) {
  TFCL_RETURN_IF_ERROR(tfcl_stat_file(path, file));
  if (file->is_private || !file->exists) return TFCL_OK;
  return tfcl_error(TFCL_FAILED_PRECONDITION, "another user could write to %s", path);
}

static tfcl_status check_format(tfcl_database *d) {
  int64_t application = tfcl_query_number(d, "PRAGMA application_id");
  int64_t format = tfcl_query_number(d, "PRAGMA user_version");
  bool empty = !application && !tfcl_query_number(d, "SELECT count(*) FROM sqlite_master");
  if (!d->code && empty && d->access != TFCL_WRITE) d->code = SQLITE_DONE;
  if (d->code) return TFCL_OK;
  if (empty) {
    char pragmas[128];
    (void)snprintf(pragmas, sizeof pragmas, "PRAGMA application_id = %d; PRAGMA user_version = %d",
                   APPLICATION_ID, FORMAT_VERSION);
    execute(d, pragmas);
    execute(d, schema);
  } else if (application != APPLICATION_ID || format != FORMAT_VERSION) {
    return tfcl_error(TFCL_FAILED_PRECONDITION, "it is %s; `tfcl cache clear` removes it",
                      application == APPLICATION_ID ? "in the format of another release of tfcl"
                                                    : "some other program's database");
  }
  return TFCL_OK;
}

static tfcl_status handle_error(int code) {
  char path[TFCL_MAX_PATH], backup[TFCL_MAX_PATH];
  tfcl_database_path(path);
  path_of(".damaged", backup);
  // The statements are known to be valid, so an error in one means that the schema is corrupt.
  bool corrupt = code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR ||
                 code == SQLITE_CONSTRAINT || code == SQLITE_MISMATCH || code == SQLITE_TOOBIG;
  if (!corrupt) return tfcl_error(TFCL_FAILED_PRECONDITION, "%s", sqlite3_errstr(code));
  return tfcl_error(TFCL_FAILED_PRECONDITION, "it is damaged%s",
                    tfcl_rename_file(path, backup) ? ", and has been set aside" : "");
}

// The journal keeps the file consistent if a process is killed. Nothing is synced: after a power
// cut the checksums detect any corruption, and everything can be rebuilt.
static tfcl_status open_and_begin(tfcl_database *d) {
  char path[TFCL_MAX_PATH], long_path[TFCL_MAX_PATH];
  tfcl_file_info file;
  tfcl_database_path(path);
  if (!tfcl_long_path(path, long_path))
    return tfcl_error(TFCL_FAILED_PRECONDITION, "there is no home folder; set TFCL_CACHE_DIR");
  TFCL_RETURN_IF_ERROR(tfcl_stat_file(path, &file));
  if (!file.exists && d->access != TFCL_WRITE) return TFCL_OK;
  if (!file.exists)
    TFCL_RETURN_IF_ERROR(tfcl_create_private_file(path));  // SQLite would let others read it.
  TFCL_RETURN_IF_ERROR(check_private(tfcl_get_settings()->cache_dir, &file));
  TFCL_RETURN_IF_ERROR(check_private(path, &file));
  if (!file.is_regular) return tfcl_error(TFCL_FAILED_PRECONDITION, "it is not a regular file");
  d->code = sqlite3_open_v2(long_path, &d->connection, SQLITE_OPEN_READWRITE, NULL);
  if (!d->code && d->access != TFCL_TOUCH && !lock_timed_out)
    sqlite3_busy_timeout(d->connection, BUSY_TIMEOUT_MS);
  execute(d, "PRAGMA synchronous = OFF; PRAGMA foreign_keys = ON; PRAGMA cell_size_check = ON");
  if (!file.bytes && d->access == TFCL_WRITE) execute(d, "PRAGMA auto_vacuum = FULL");
  execute(d, d->access == TFCL_READ ? "BEGIN" : "BEGIN IMMEDIATE");
  return check_format(d);
}

tfcl_database tfcl_begin_transaction(tfcl_access access) {
  tfcl_database d = {access, .code = SQLITE_DONE};
  if ((d.status = open_and_begin(&d))) d.code = SQLITE_DONE;
  return d;
}

tfcl_status tfcl_end_transaction(tfcl_database *d) {
  for (sqlite3_stmt *s; d->connection && (s = sqlite3_next_stmt(d->connection, NULL));)
    sqlite3_finalize(s);
  execute(d, "COMMIT");
  sqlite3_close(d->connection);
  if (d->code == SQLITE_BUSY && d->access != TFCL_TOUCH) lock_timed_out = true;
  if (!d->code && d->access != TFCL_READ) lock_timed_out = false;
  return d->status || !d->code || d->code == SQLITE_DONE ? d->status : handle_error(d->code);
}

tfcl_status tfcl_remove_database(void) {
  static const char *const suffixes[] = {"", "-journal", ".damaged"};
  for (size_t i = 0; i < TFCL_COUNT(suffixes); i++) {
    char path[TFCL_MAX_PATH];
    path_of(suffixes[i], path);
    TFCL_RETURN_IF_ERROR(tfcl_remove_file(path));
  }
  return TFCL_OK;
}
