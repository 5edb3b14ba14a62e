// database.h: the SQLite file behind the disk cache. Any thread or process may use it at any time.
// It is open only during a transaction, so it may be removed, and the process may fork.
#pragma once

#include <sqlite3.h>

#include "base/arena.h"

typedef enum {
  TFCL_READ,   // Does no work if there is no cache yet.
  TFCL_TOUCH,  // Writes, but neither creates the cache nor waits for other writers.
  TFCL_WRITE,
} tfcl_access;

// One transaction. It keeps the first error and ignores later calls, so only its end needs a check.
typedef struct {
  tfcl_access access;
  sqlite3 *connection;
  int code;            // SQLite's error, or SQLITE_DONE if the file is not to be used.
  tfcl_status status;  // Any other error.
} tfcl_database;

// No allocation may unwind between these two. The second fails if the file cannot be trusted or
// used. A corrupt file is renamed, so that the next write creates a new one.
tfcl_database tfcl_begin_transaction(tfcl_access access);
tfcl_status tfcl_end_transaction(tfcl_database *d);

// Prepares a statement, which lasts for the transaction. `types` has a letter per parameter: s for
// a string, i for an int64_t, and b for a pointer and a size_t.
sqlite3_stmt *tfcl_query(tfcl_database *d, const char *sql, const char *types, ...);

// Runs the statement up to its next row. Returns whether there is one.
bool tfcl_next_row(tfcl_database *d, sqlite3_stmt *statement);

// The first value of a statement without parameters; 0 if there is none.
int64_t tfcl_query_number(tfcl_database *d, const char *sql);

// The path is empty if there is no cache directory.
void tfcl_database_path(char path[TFCL_MAX_PATH]);

// Removes the file, its journal and any corrupt copy, whatever state they are in.
tfcl_status tfcl_remove_database(void);
