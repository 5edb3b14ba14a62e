// system.c: the Linux implementation of system.h.
#include "base/system.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <link.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int64_t nanoseconds_on(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

double tfcl_now(void) { return 1e-9 * (double)nanoseconds_on(CLOCK_MONOTONIC); }
int64_t tfcl_wall_nanoseconds(void) { return nanoseconds_on(CLOCK_REALTIME); }

bool tfcl_get_entropy(void *bytes, size_t length) { return getentropy(bytes, length) == 0; }

tfcl_status tfcl_system_error(tfcl_code code) {
  char text[128];
  return tfcl_error(code, "%s", strerror_r(errno, text, sizeof text));
}

static char own_dir[PATH_MAX];

// Runs at load time, since the loader's path may be relative to a working directory that changes
// later. For a program, that path may be a bare command name.
__attribute__((constructor)) static void find_own_dir(void) {
  Dl_info self;
  bool found = dladdr(own_dir, &self) &&
               realpath(strchr(self.dli_fname, '/') ? self.dli_fname : "/proc/self/exe", own_dir);
  *(found ? strrchr(own_dir, '/') : own_dir) = '\0';
}

bool tfcl_installed_path(const char *name, char path[PATH_MAX]) {
  return *own_dir && snprintf(path, PATH_MAX, "%s/../tfcl/%s", own_dir, name) < PATH_MAX;
}

const char *tfcl_working_dir(char path[PATH_MAX]) { return getcwd(path, PATH_MAX); }

bool tfcl_visit_files(const char *pattern, void (*visit)(const char *path, void *context),
                      void *context) {
  glob_t found = {0};
  bool matched = glob(pattern, 0, NULL, &found) == 0;
  for (size_t i = 0; matched && i < found.gl_pathc; i++) visit(found.gl_pathv[i], context);
  globfree(&found);
  return matched;
}

static void record_if_inaccessible(const char *path, void *first) {
  if (!*(char *)first && access(path, R_OK | W_OK) != 0 && errno == EACCES)
    (void)snprintf(first, PATH_MAX, "%s", path);
}

bool tfcl_find_inaccessible(const char *pattern, char path[PATH_MAX]) {
  *path = '\0';
  return tfcl_visit_files(pattern, record_if_inaccessible, path) && *path;
}

tfcl_status tfcl_stat_file(const char *path, tfcl_file_info *info) {
  struct stat file;
  *info = (tfcl_file_info){0};
  if (stat(path, &file) != 0)
    return errno == ENOENT ? TFCL_OK : tfcl_system_error(TFCL_FAILED_PRECONDITION);
  bool shared = (file.st_uid != geteuid() && file.st_uid != 0) || file.st_mode & S_IWOTH ||
                (file.st_mode & S_IWGRP && file.st_gid != getegid());
  *info = (tfcl_file_info){true, S_ISREG(file.st_mode), !file.st_size, !shared};
  return TFCL_OK;
}

// Prefers mknod(): opening and closing the file would drop the POSIX locks that other threads of
// this process hold on it.
tfcl_status tfcl_create_private_file(const char *path) {
  char dir[PATH_MAX];
  for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
    if (snprintf(dir, sizeof dir, "%.*s", (int)(slash - path), path) > 0) mkdir(dir, 0700);
  if (mknod(path, S_IFREG | 0600, 0) == 0 || errno == EEXIST) return TFCL_OK;
  int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);  // Some systems lack mknod.
  if (file >= 0) close(file);
  return file >= 0 || errno == EEXIST ? TFCL_OK : tfcl_system_error(TFCL_FAILED_PRECONDITION);
}

const char *tfcl_environment_entry(int index) { return environ ? environ[index] : NULL; }
void tfcl_set_env_default(const char *name, const char *value) { setenv(name, value, false); }

void tfcl_swap_env(const char *name, char **value) {
  const char *now = getenv(name);
  if (now && *value ? strcmp(now, *value) == 0 : now == *value) return;
  char *old = now ? strdup(now) : NULL;
  if (*value)
    setenv(name, *value, true);
  else
    unsetenv(name);
  free(*value);
  *value = old;
}

void *tfcl_open_library(const char *name, tfcl_open_mode mode) {
  static const int flags[] = {
      [TFCL_OPEN_DEEPBIND] = RTLD_DEEPBIND, [TFCL_OPEN_IF_LOADED] = RTLD_NOLOAD};
  return dlopen(name, RTLD_NOW | RTLD_LOCAL | flags[mode]);
}

const char *tfcl_library_error(void) { return dlerror(); }
void tfcl_close_library(void *library) { dlclose(library); }

void *tfcl_find_symbol(void *library, const char *name) {
  return dlsym(library ? library : RTLD_DEFAULT, name);
}

static bool depends_on(const struct link_map *library, const char *name) {
  const char *strings = NULL;
  for (const ElfW(Dyn) *entry = library->l_ld; entry->d_tag != DT_NULL; entry++)
    if (entry->d_tag == DT_STRTAB)
      strings = (const char *)entry->d_un.d_ptr;  // NOLINT(*int-to-ptr)
  for (const ElfW(Dyn) *entry = library->l_ld; strings && entry->d_tag != DT_NULL; entry++)
    if (entry->d_tag == DT_NEEDED && !strcmp(basename(strings + entry->d_un.d_val), name))
      return true;
  return false;
}

int tfcl_opened_libraries(const char **paths, int capacity) {
  int count = 0;
  const struct link_map *first = _r_debug.r_map;
  for (const struct link_map *library = first; library; library = library->l_next) {
    bool opened = strchr(library->l_name, '/') && library->l_addr != _r_debug.r_ldbase;
    for (const struct link_map *other = first; opened && other != library; other = other->l_next)
      opened = !depends_on(other, basename(library->l_name));
    if (opened && count < capacity) paths[count++] = library->l_name;
  }
  return count;
}

void *tfcl_reserve_addresses(size_t bytes) {
  void *start = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return start == MAP_FAILED ? NULL : start;
}

void tfcl_release_addresses(void *start, size_t bytes) { munmap(start, bytes); }

void tfcl_prefer_huge_pages(void *start, size_t bytes) {
  size_t skipped = -(uintptr_t)start % TFCL_HUGE_PAGE;
  if (start && bytes >= skipped + TFCL_HUGE_PAGE)
    madvise((char *)start + skipped, (bytes - skipped) / TFCL_HUGE_PAGE * TFCL_HUGE_PAGE,
            MADV_HUGEPAGE);
}

void *tfcl_alloc_huge_pages(size_t bytes) {
  bytes = tfcl_round_up((int64_t)bytes, TFCL_HUGE_PAGE);
  void *pages = aligned_alloc(TFCL_HUGE_PAGE, bytes);
  tfcl_prefer_huge_pages(pages, bytes);
  return pages;
}

bool tfcl_has_avx512_bf16(void) {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

bool tfcl_has_avx512_vnni(void) {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512vnni");
#else
  return false;
#endif
}

int tfcl_core_count(void) {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 0;
}

// New threads inherit their creator's policy. A policy that the user has set is left unchanged.
tfcl_status tfcl_with_batch_scheduling(tfcl_status (*work)(void *), void *context) {
  const struct sched_param params = {0};
  bool changed =
      sched_getscheduler(0) == SCHED_OTHER && sched_setscheduler(0, SCHED_BATCH, &params) == 0;
  tfcl_status status = work(context);
  if (changed) sched_setscheduler(0, SCHED_OTHER, &params);
  return status;
}

static int forks;
static void count_fork(void) { forks++; }
static void watch_forks(void) { pthread_atfork(NULL, NULL, count_fork); }

int tfcl_fork_generation(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  return forks;
}

int tfcl_start_worker_process(const char *path) {
  int sockets[2];
  posix_spawn_file_actions_t files;
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0) return TFCL_NO_SOCKET;
  pid_t child;
  posix_spawn_file_actions_init(&files);
  bool started =
      !posix_spawn_file_actions_adddup2(&files, sockets[1], TFCL_CALLER_SOCKET) &&
      !posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0) &&
      !posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO) &&
      !posix_spawn(&child, path, &files, NULL, (char *[]){(char *)path, NULL}, environ);
  posix_spawn_file_actions_destroy(&files);
  close(sockets[1]);
  while (started && waitpid(child, NULL, 0) < 0 && errno == EINTR) continue;
  if (!started) close(sockets[0]);
  return started ? sockets[0] : TFCL_NO_SOCKET;
}

// A driver's build cannot be cancelled, so this kills the process group, including any linker.
static void *exit_on_disconnect(void *unused) {
  struct pollfd caller = {TFCL_CALLER_SOCKET, POLLRDHUP};
  while (poll(&caller, 1, -1) != 1) continue;
  kill(0, SIGKILL);
  return unused;
}

static void close_if_inherited(const char *path, void *unused) {
  (void)unused;
  long file = strtol(basename(path), NULL, 10);
  if (file > STDERR_FILENO) close((int)file);
}

// Daemonizes: drops the caller's parenthood, terminal, open files and signal state. Returns false
// in the process that should exit.
static bool daemonize(void) {
  sigset_t none;
  if (fork() != 0 || setsid() < 0) return false;
  tfcl_visit_files("/proc/self/fd/*", close_if_inherited, NULL);  // closefrom() needs glibc 2.34.
  sigemptyset(&none);
  return pthread_sigmask(SIG_SETMASK, &none, NULL) == 0 && signal(SIGCHLD, SIG_DFL) != SIG_ERR;
}

static bool is_worker;
bool tfcl_is_worker(void) { return is_worker; }

_Noreturn void tfcl_run_as_worker(void (*serve)(void)) {
  pthread_t watcher;
  is_worker = true;
  if (daemonize() && pthread_create(&watcher, NULL, exit_on_disconnect, NULL) == 0) serve();
  _exit(0);
}

static bool transfer(int socket, bool sending, char *bytes, size_t length) {
  while (length) {
    ssize_t transferred =
        sending ? send(socket, bytes, length, MSG_NOSIGNAL) : recv(socket, bytes, length, 0);
    if (transferred < 0 && errno == EINTR) continue;
    if (transferred <= 0) return false;
    bytes += transferred, length -= transferred;
  }
  return true;
}

bool tfcl_send_bytes(int socket, const void *bytes, size_t length) {
  return transfer(socket, true, (char *)bytes, length);
}
bool tfcl_receive_bytes(int socket, void *bytes, size_t length) {
  return transfer(socket, false, bytes, length);
}

void tfcl_close_socket(int socket) {
  shutdown(socket, SHUT_RDWR);  // A forked child may have a copy.
  close(socket);
}

uint32_t tfcl_await_sockets(const int *sockets, int count, int milliseconds) {
  struct pollfd polled[TFCL_MAX_SOCKETS];
  for (int i = 0; i < count; i++) polled[i] = (struct pollfd){sockets[i], POLLIN};
  poll(polled, count, milliseconds);
  uint32_t ready = 0;
  for (int i = 0; i < count; i++) ready |= (uint32_t)(polled[i].revents != 0) << i;
  return ready;
}

tfcl_status tfcl_preserve_signal_handlers(tfcl_status (*work)(void *), void *context) {
  static const int signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGPIPE, SIGTERM,
                                SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ};
  struct sigaction actions[TFCL_COUNT(signals)];
  stack_t stack;
  for (size_t i = 0; i < TFCL_COUNT(signals); i++) sigaction(signals[i], NULL, &actions[i]);
  bool has_stack = sigaltstack(NULL, &stack) == 0 && !(stack.ss_flags & SS_DISABLE);
  tfcl_status status = work(context);
  for (size_t i = 0; i < TFCL_COUNT(signals); i++) sigaction(signals[i], &actions[i], NULL);
  if (has_stack) sigaltstack(&stack, NULL);
  return status;
}

static sem_t wakeup;  // sem_post() is async-signal-safe.
static struct sigaction host_action;
static atomic_bool interrupted;

bool tfcl_init_wakeup(void) {
  return sem_init(&wakeup, 0, 0) == 0 && sigaction(SIGINT, NULL, &host_action) == 0;
}
void tfcl_signal_wakeup(void) { sem_post(&wakeup); }

static void on_interrupt(int signal_number) {
  int saved_errno = errno;
  host_action.sa_handler(signal_number);
  interrupted = true;
  sem_post(&wakeup);
  errno = saved_errno;
}

// Wraps only the host's own handler: any other might chain to on_interrupt(), and so recurse.
void tfcl_wake_on_interrupt(void) {
  struct sigaction action;
  if (sigaction(SIGINT, NULL, &action) != 0 || action.sa_handler != host_action.sa_handler ||
      action.sa_flags & SA_SIGINFO || action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)
    return;
  action.sa_handler = on_interrupt;
  sigaction(SIGINT, &action, NULL);
}

bool tfcl_await_wakeup(void) {
  while (sem_wait(&wakeup) != 0) continue;  // Interrupted by a signal.
  return atomic_exchange(&interrupted, false);
}
