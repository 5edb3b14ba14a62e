// processes.c: forks, and workers that are daemons at the end of a socket.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/system.h"
#include "base/threads.h"

static int forks;
static void count_fork(void) { forks++; }
static void watch_forks(void) { pthread_atfork(NULL, NULL, count_fork); }

int tfcl_fork_generation(void) {
  static tfcl_once once;
  tfcl_call_once(&once, watch_forks);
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
static void exit_on_disconnect(void) {
  struct pollfd caller = {TFCL_CALLER_SOCKET, POLLRDHUP};
  while (poll(&caller, 1, -1) != 1) continue;
  kill(0, SIGKILL);
}

// closefrom() needs glibc 2.34.
static void close_inherited_files(void) {
  DIR *files = opendir("/proc/self/fd");
  for (struct dirent *entry; files && (entry = readdir(files));) {
    long file = strtol(entry->d_name, NULL, 10);
    if (file > STDERR_FILENO && file != dirfd(files)) close((int)file);
  }
  if (files) closedir(files);
}

// Daemonizes: drops the caller's parenthood, terminal, open files and signal state. Returns false
// in the process that should exit.
static bool daemonize(void) {
  sigset_t none;
  if (fork() != 0 || setsid() < 0) return false;
  close_inherited_files();
  sigemptyset(&none);
  return pthread_sigmask(SIG_SETMASK, &none, NULL) == 0 && signal(SIGCHLD, SIG_DFL) != SIG_ERR;
}

static bool is_worker;
bool tfcl_is_worker(void) { return is_worker; }

_Noreturn void tfcl_run_as_worker(void (*serve)(void)) {
  is_worker = true;
  if (daemonize() && tfcl_start_thread(exit_on_disconnect)) serve();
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
