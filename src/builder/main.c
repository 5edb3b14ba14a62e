// main.c: tfcl-build, which turns OpenCL C into a driver's binaries for the process that started
// it. Its standard input is a socket: see device/wire.h and device/builders.h.
#include <string.h>

#include "base/system.h"
#include "device/device.h"
#include "device/wire.h"

enum { CALLER = TFCL_CALLERS_SOCKET, IDLE_MS = 30 * 1000 };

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

static void serve_until_idle(void) {
  while (tfcl_await_sockets((int[]){CALLER}, 1, IDLE_MS) && !tfcl_guard(serve, NULL)) continue;
}

int main(void) { tfcl_be_helper(serve_until_idle); }
