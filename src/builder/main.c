// main.c: tfcl-build, which turns OpenCL C into a driver's binaries for the process that started
// it. Its standard input is a socket: see device/wire.h and device/builders.h.
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "device/device.h"
#include "device/wire.h"

enum { CALLER = STDIN_FILENO, IDLE_MS = 30 * 1000 };

// A driver cannot be told to stop, so this ends the process group, with any linker in it.
static void *end_with_caller(void *unused) {
  struct pollfd caller = {CALLER, POLLRDHUP};
  while (poll(&caller, 1, -1) != 1) continue;
  kill(0, SIGKILL);
  return unused;
}

static tfcl_device *find_device(tfcl_message wanted) {
  tfcl_device *devices;
  int count;
  tfcl_list_devices(&devices, &count);
  for (int i = 0; i < count && wanted.length == sizeof(tfcl_fingerprint); i++)
    if (memcmp(&devices[i].compiler.fingerprint, wanted.bytes, wanted.length) == 0)
      return &devices[i];
  return NULL;
}

static tfcl_status serve(tfcl_arena *scratch, void *unused) {
  (void)unused;
  tfcl_message wanted = tfcl_receive(CALLER, scratch), source = tfcl_receive(CALLER, scratch);
  tfcl_device *device = source.kind == TFCL_SOURCE ? find_device(wanted) : NULL;
  if (!device) return tfcl_error(TFCL_NOT_FOUND, "no such device");
  TFCL_PASS(tfcl_open_device(device));
  tfcl_send(CALLER, TFCL_ACCEPTED, NULL, 0);
  tfcl_program program;
  tfcl_status failure = tfcl_build_program(device, source.bytes, &program);
  if (failure) {
    tfcl_send(CALLER, TFCL_FAILED, failure->message, strlen(failure->message));
    tfcl_status_free(failure);
    return TFCL_OK;
  }
  tfcl_blob binary = tfcl_binary_of(scratch, program);
  tfcl_release_program(program);  // First, since a driver may remove the program's files with it.
  // PoCL gives a damaged binary if another process writes the same program to its cache meanwhile,
  // and aborts whoever loads that. Let it be this process.
  if (binary.length) tfcl_status_free(tfcl_load_program(device, binary, &program));
  if (binary.length) tfcl_release_program(program);
  tfcl_send(CALLER, TFCL_BINARY, binary.bytes, binary.length);
  return TFCL_OK;
}

// Takes nothing along from the caller: its children, terminal, files and ignored signals are its
// own affair. Returns false in the process that should exit.
static bool detach(void) {
  sigset_t none;
  if (fork() != 0 || setsid() < 0) return false;
  closefrom(STDERR_FILENO + 1);
  sigemptyset(&none);
  return pthread_sigmask(SIG_SETMASK, &none, NULL) == 0 && signal(SIGCHLD, SIG_DFL) != SIG_ERR;
}

int main(void) {
  pthread_t watcher;
  if (!detach() || pthread_create(&watcher, NULL, end_with_caller, NULL) != 0) _exit(0);
  while (poll(&(struct pollfd){CALLER, POLLIN}, 1, IDLE_MS) == 1 && !tfcl_guard(serve, NULL))
    continue;
  _exit(0);
}
