// system.h: everything that tfcl needs from the operating system, beyond C11 and POSIX threads. To
// port tfcl, write another system.c. Thread-safe.
#pragma once

#include <limits.h>

#include "base/status.h"

// Time and entropy.

// Seconds on a monotonic clock, and nanoseconds since 1970.
double tfcl_now(void);
int64_t tfcl_wall_nanoseconds(void);

// Returns false if the system cannot provide random bytes.
bool tfcl_get_entropy(void *bytes, size_t length);

// Files and the environment.

// A status with the message for `errno`.
tfcl_status tfcl_system_error(tfcl_code code);

// The path of ../tfcl/`name` relative to this library or program. Returns false if it is unknown.
bool tfcl_installed_path(const char *name, char path[PATH_MAX]);

// Returns null on failure.
const char *tfcl_working_dir(char path[PATH_MAX]);

// Calls `visit` for each file that matches the glob pattern. Returns whether there was any.
bool tfcl_visit_files(const char *pattern, void (*visit)(const char *path, void *context),
                      void *context);

// Finds the first matching file that this user may not both read and write. Returns whether any.
bool tfcl_find_inaccessible(const char *pattern, char path[PATH_MAX]);

typedef struct {
  bool exists, is_regular, is_empty;
  bool is_private;  // No other user could write to it.
} tfcl_file_info;

// A missing file is not an error.
tfcl_status tfcl_stat_file(const char *path, tfcl_file_info *info);

// Creates an empty file and its directories, private to this user, unless they exist.
tfcl_status tfcl_create_private_file(const char *path);

// An environment variable as NAME=VALUE, or null after the last.
const char *tfcl_environment_entry(int index);
void tfcl_set_env_default(const char *name, const char *value);

// Exchanges an environment variable's value with `*value`, a malloc()ed string or null for unset.
// The environment is not touched if the two are equal.
void tfcl_swap_env(const char *name, char **value);

// Libraries.

typedef enum {
  TFCL_OPEN_PLAIN,
  TFCL_OPEN_DEEPBIND,  // Its dependencies' symbols take precedence over the process's.
  TFCL_OPEN_IF_LOADED,
} tfcl_open_mode;

// Returns null on failure; tfcl_library_error() then gives the reason.
void *tfcl_open_library(const char *name, tfcl_open_mode mode);
const char *tfcl_library_error(void);
void tfcl_close_library(void *library);

// A null `library` searches the process's global scope.
void *tfcl_find_symbol(void *library, const char *name);

// Lists up to `capacity` libraries that were opened at run time, not as dependencies, in load
// order. Returns their number. No other thread may be closing one.
int tfcl_opened_libraries(const char **paths, int capacity);

// Memory. Allocations return null on failure.

// Reserves a range of the address space that cannot be read or written.
void *tfcl_reserve_addresses(size_t bytes);
void tfcl_release_addresses(void *start, size_t bytes);

// Uses huge pages if the system allows. Release with free().
enum { TFCL_HUGE_PAGE = 2 << 20 };
void *tfcl_alloc_huge_pages(size_t bytes);

// Asks for them for memory that is about to be filled. Small pages' faults cost more than a copy.
void tfcl_prefer_huge_pages(void *start, size_t bytes);

// Processes.

// The number of cores that this process may use, or 0 if it is unknown.
int tfcl_core_count(void);

// Whether this is an x86 processor with AVX-512's dot products of bfloat16 values, or of bytes.
bool tfcl_has_avx512_bf16(void);
bool tfcl_has_avx512_vnni(void);

// Runs `work`. Threads that it starts get their full share of CPU time, but do not preempt a
// running thread when they wake.
tfcl_status tfcl_with_batch_scheduling(tfcl_status (*work)(void *), void *context);

// A number that changes in the child at every fork after the first call.
int tfcl_fork_generation(void);

// Starts a worker and returns its socket, which is the only link to it: it is not a child process.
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

// Signals.

// Runs `work`, then restores the handlers for external signals and the thread's signal stack.
tfcl_status tfcl_preserve_signal_handlers(tfcl_status (*work)(void *), void *context);

// Initializes the process's one wakeup semaphore, and records the current SIGINT handler as the
// host program's. If it returns false, the three functions below must not be called.
bool tfcl_init_wakeup(void);
void tfcl_signal_wakeup(void);

// Makes SIGINT also signal the wakeup, if the host program's handler is the one installed.
void tfcl_wake_on_interrupt(void);

// Waits for one wakeup. Returns whether SIGINT has arrived since the last call.
bool tfcl_await_wakeup(void);
