// system.h: everything that tfcl needs from the operating system, beyond C11 and threads.h. linux/
// and windows/ implement it. Paths and other text are in UTF-8. Thread-safe.
#pragma once

#include <stdio.h>

#include "base/status.h"

// host.c: time, entropy, the environment, the console, and what the C libraries spell differently.

// Seconds on a monotonic clock, and nanoseconds since 1970.
double tfcl_now(void);
int64_t tfcl_wall_nanoseconds(void);

// Returns false if the system cannot provide random bytes.
bool tfcl_get_entropy(void *bytes, size_t length);

// The number of cores that this process may use, or 0 if it is unknown.
int tfcl_core_count(void);

// A copy of an environment variable's value, which the caller frees; or null.
char *tfcl_get_env(const char *name);
void tfcl_set_env(const char *name, const char *value);  // A null value unsets it.

// Calls `visit` with each variable, as NAME=VALUE.
void tfcl_visit_env(void (*visit)(const char *entry));

// Replaces the arguments of main() by their UTF-8, which lasts as long as the process.
void tfcl_decode_arguments(int count, char **arguments);

// Writes to standard error, in one piece.
void tfcl_write_error(const char *text);

// strtod() whatever the locale is, and lgamma() without a global variable for the sign.
double tfcl_parse_real(const char *text, char **end);
double tfcl_lgamma(double x);

// Makes this thread's `long double` arithmetic use all its bits, until the result is restored.
unsigned tfcl_extend_precision(void);
void tfcl_restore_precision(unsigned previous);

// files.c. A function that fills a path returns false if it is unknown or too long.

// The path of ../tfcl/`name` relative to this library or program.
bool tfcl_installed_path(const char *name, char path[TFCL_MAX_PATH]);

// The folder that holds this user's caches.
bool tfcl_user_cache_dir(char path[TFCL_MAX_PATH]);

// Resolves the working directory, and a leading `~`, which no shell may have expanded.
bool tfcl_absolute_path(const char *given, char path[TFCL_MAX_PATH]);

// The spelling in which another library can open an absolute path of any length.
bool tfcl_long_path(const char *given, char path[TFCL_MAX_PATH]);

// `mode` is 'r' or 'w'. The file is binary, and no child process inherits it.
tfcl_status tfcl_open_file(const char *path, char mode, FILE **file);

// A status with the message for `errno`.
tfcl_status tfcl_system_error(tfcl_code code);

typedef struct {
  bool exists, is_regular;
  bool is_private;  // No other user could write to it.
  int64_t bytes;
} tfcl_file_info;

// For these two, a missing file is not an error.
tfcl_status tfcl_stat_file(const char *path, tfcl_file_info *info);
tfcl_status tfcl_remove_file(const char *path);

// Replaces any file at `to`. Returns whether that succeeded.
bool tfcl_rename_file(const char *from, const char *to);

// A failure shows when a file is made there.
void tfcl_create_dir(const char *path);

// Creates an empty file and its directories, private to this user, unless they exist.
tfcl_status tfcl_create_private_file(const char *path);

// libraries.c.

typedef enum {
  TFCL_OPEN_PLAIN,
  TFCL_OPEN_DEEPBIND,  // Its dependencies' symbols take precedence over the process's.
  TFCL_OPEN_IF_LOADED,
} tfcl_open_mode;

// Takes an absolute path, or a name for the system to search. Returns null on failure;
// tfcl_library_error() then gives the reason.
void *tfcl_open_library(const char *name, tfcl_open_mode mode);
tfcl_status tfcl_library_error(tfcl_code code);
void tfcl_close_library(void *library);

// A null `library` searches the process's global scope, if the system has one.
void *tfcl_find_symbol(void *library, const char *name);

// Lists up to `capacity` libraries that were opened at run time, not as dependencies, in load
// order; or none where there is no global scope. No other thread may be closing one.
int tfcl_opened_libraries(const char **paths, int capacity);

// drivers.c.

// Calls `visit` with the library of each OpenCL driver, and the file that names it or else itself.
typedef void tfcl_driver_visitor(void *context, const char *source, const char *library);
void tfcl_visit_drivers(tfcl_driver_visitor *visit, void *context);

// An error that gives `cause`, and tells the user how to get a device.
tfcl_status tfcl_no_device_error(const char *cause);

// Runs `work`, which loads a driver, and keeps that from disturbing the host program.
tfcl_status tfcl_contain_driver(tfcl_status (*work)(void *), void *context);

// memory.c. Allocations return null on failure.

// Reserves a range of the address space that cannot be read or written.
void *tfcl_reserve_addresses(size_t bytes);
void tfcl_release_addresses(void *start, size_t bytes);

// `alignment` is a power of two.
void *tfcl_alloc_aligned(size_t bytes, size_t alignment);
void tfcl_free_aligned(void *memory);

// Fails where a program cannot ask for huge pages. Release with tfcl_free_aligned().
enum { TFCL_HUGE_PAGE = 2 << 20 };
void *tfcl_alloc_huge_pages(size_t bytes);

// Asks for them for memory that is about to be filled. Small pages' faults cost more than a copy.
void tfcl_prefer_huge_pages(void *start, size_t bytes);

// processes.c. On Windows a socket is a named pipe.

// A number that changes, after the first call, whenever the process has lost its other threads: in
// the child of a fork, and on Windows once it is exiting.
int tfcl_fork_generation(void);

// Starts a worker and returns its socket, which is the only link to it. It has no window, and gets
// no signal from the terminal.
enum { TFCL_NO_SOCKET = -1, TFCL_CALLER_SOCKET = 0, TFCL_MAX_SOCKETS = 8 };
int tfcl_start_worker_process(const char *path);

// For a worker's main(): detaches from the caller, runs `serve`, and exits. The worker and its
// children are killed when the caller disconnects.
_Noreturn void tfcl_run_as_worker(void (*serve)(void));
bool tfcl_is_worker(void);

// Both transfer all the bytes, and return false if the peer has disconnected.
bool tfcl_send_bytes(int socket, const void *bytes, size_t length);
bool tfcl_receive_bytes(int socket, void *bytes, size_t length);
void tfcl_close_socket(int socket);

// Waits until a socket is readable or disconnected. Returns those sockets as a bit mask.
uint32_t tfcl_await_sockets(const int *sockets, int count, int milliseconds);

// interrupts.c.

// Initializes the process's one wakeup semaphore, and records the current handler of Ctrl-C as the
// host program's. If it returns false, the three functions below must not be called.
bool tfcl_init_wakeup(void);
void tfcl_signal_wakeup(void);

// Makes Ctrl-C also signal the wakeup, if the host program's handler is the one installed.
void tfcl_wake_on_interrupt(void);

// Waits for one wakeup. Returns whether Ctrl-C has arrived since the last call.
bool tfcl_await_wakeup(void);
