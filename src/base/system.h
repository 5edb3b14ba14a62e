// system.h: all that tfcl asks of the operating system, beyond C11 and POSIX threads. A port is
// another system.c. Any thread may call.
#pragma once

#include <limits.h>

#include "base/status.h"

// Time and chance.

// Seconds since some fixed moment, and nanoseconds since 1970.
double tfcl_now(void);
int64_t tfcl_wall_nanoseconds(void);

// Returns false if the system has no random bytes to give.
bool tfcl_get_entropy(void *bytes, size_t length);

// Files and the environment.

// The error that `errno` stands for.
tfcl_status tfcl_system_error(tfcl_code code);

// The path of a file in the folder tfcl/, which lies beside the folder of this library or program.
// Returns false if that cannot be told.
bool tfcl_installed_path(const char *name, char path[PATH_MAX]);

// Null if it cannot be told.
const char *tfcl_working_folder(char path[PATH_MAX]);

// Returns whether any file matches the pattern.
bool tfcl_visit_files(const char *pattern, void (*visit)(const char *path, void *context),
                      void *context);

// Whether a file that matches the pattern may not be both read and written; if so, sets `path`.
bool tfcl_find_inaccessible(const char *pattern, char path[PATH_MAX]);

typedef struct {
  bool exists, is_plain, is_empty;
  bool is_private;  // No other user could write to it.
} tfcl_file_info;

// That there is no such file is no error.
tfcl_status tfcl_stat_file(const char *path, tfcl_file_info *facts);

// Makes an empty file and its folders for this user alone, unless they are there.
tfcl_status tfcl_make_private_file(const char *path);

// NAME=VALUE, or null after the last.
const char *tfcl_environment_entry(int index);
void tfcl_set_default_variable(const char *name, const char *value);

// Gives the variable the value `*value`, which is null for none, and leaves its old one there. The
// string is from malloc(). The environment is not touched if the two are equal.
void tfcl_swap_variable(const char *name, char **value);

// Libraries.

typedef enum {
  TFCL_OPEN_PLAIN,
  TFCL_OPEN_DEEPBIND,  // It prefers its own libraries' symbols to the process's.
  TFCL_OPEN_IF_LOADED,
} tfcl_open_mode;

// Null on failure, which the next function then explains.
void *tfcl_open_library(const char *name, tfcl_open_mode how);
const char *tfcl_library_error(void);
void tfcl_close_library(void *library);

// With a null library, from the process's global scope.
void *tfcl_find_symbol(void *library, const char *name);

// The path of each library that was opened at run time, and not just needed by another, in order.
// Then null. No other thread may be closing one.
const char *tfcl_opened_library(int index);

// Memory. What cannot be had is null.

// Addresses that nothing else will get, and that cannot be read.
void *tfcl_reserve_addresses(size_t bytes);
void tfcl_release_addresses(void *start, size_t bytes);

// For free(). They are huge pages if the system allows.
enum { TFCL_HUGE_PAGE = 2 << 20 };
void *tfcl_alloc_huge_pages(size_t bytes);

// Processes.

// The cores that this process may use, or 0 if that is not known.
int tfcl_core_count(void);

// Runs `work`. Any thread that it starts has its full share of the cores, but on waking does not
// push a running thread off one.
tfcl_status tfcl_with_batch_scheduling(tfcl_status (*work)(void *), void *context);

// Changes in the child at each fork, once it has been called.
int tfcl_fork_generation(void);

// A helper is no child of its caller, and each knows the other only by a socket.
enum { TFCL_NO_SOCKET = -1, TFCL_CALLERS_SOCKET = 0, TFCL_MAX_SOCKETS = 8 };
int tfcl_start_worker_process(const char *path);

// For a helper's main(): runs `serve` apart from all else of the caller's, and then exits. It is
// killed, with its children, when the caller hangs up.
_Noreturn void tfcl_run_as_worker(void (*serve)(void));
bool tfcl_is_worker(void);

// Moves all the bytes. Returns false if the other end has gone.
bool tfcl_send_bytes(int socket, const void *bytes, size_t length);
bool tfcl_receive_bytes(int socket, void *bytes, size_t length);
void tfcl_close_socket(int socket);

// Waits until a socket has bytes or has been hung up. Returns the set of those, as a bit mask.
uint32_t tfcl_await_sockets(const int *sockets, int count, int milliseconds);

// Signals.

// Runs `work`, and puts back any handler that it has replaced for a signal from outside, and the
// thread's stack for signals.
tfcl_status tfcl_keep_signal_handlers(tfcl_status (*work)(void *), void *context);

// Takes the present handler for SIGINT as the host's own, and sets up the one bell. Returns false
// if it cannot, and then the rest must not be called.
bool tfcl_init_wakeup(void);
void tfcl_signal_wakeup(void);

// While the host's own handler is in place: makes SIGINT also ring the bell.
void tfcl_wake_on_interrupt(void);

// Waits for one ring. Returns whether SIGINT has come since the last call.
bool tfcl_await_wakeup(void);
