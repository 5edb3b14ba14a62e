// main.c: tfcl-build, the compile worker. It does what could crash or block its caller: listing
// devices, checking conformance, and building. Its standard input is a socket: see protocol.h.
#include <string.h>

#include "base/system.h"
#include "device/listing.h"
#include "device/protocol.h"
#include "runtime/conformance/conformance.h"

enum { CALLER = TFCL_CALLER_SOCKET, IDLE_MS = 30 * 1000 };

static tfcl_status list_devices(tfcl_arena *scratch, const char *library) {
  tfcl_device *devices = TFCL_NEW(scratch, tfcl_device, TFCL_MAX_DEVICES);
  int count;
  TFCL_RETURN_IF_ERROR(tfcl_list_in_process(library, devices, TFCL_MAX_DEVICES, &count));
  tfcl_send(CALLER, TFCL_DEVICES, devices, count * sizeof *devices);
  return TFCL_OK;
}

static tfcl_status check_conformance(tfcl_check_request *request) {
  tfcl_conformance_result result;
  TFCL_RETURN_IF_ERROR(tfcl_check_conformance(request, &result));
  tfcl_send(CALLER, TFCL_CONFORMANCE_RESULT, &result, sizeof result);
  return TFCL_OK;
}

static tfcl_status build(tfcl_arena *scratch, tfcl_device *device, const char *source) {
  tfcl_program program;
  TFCL_RETURN_IF_ERROR(tfcl_build_program(device, source, &program));
  tfcl_blob binary = tfcl_binary_of(scratch, program);
  tfcl_release_program(program);  // First, since a driver may remove the program's files with it.
  // PoCL returns a corrupt binary if another process writes the same program to its cache
  // meanwhile, and aborts when that is loaded. Load it here, so that only the worker dies.
  if (binary.length) tfcl_status_free(tfcl_load_program(device, binary, &program));
  if (binary.length) tfcl_release_program(program);
  tfcl_send(CALLER, TFCL_BINARY, binary.bytes, binary.length);
  return TFCL_OK;
}

static tfcl_status serve(tfcl_arena *scratch) {
  tfcl_message request = tfcl_receive(CALLER, scratch);
  tfcl_message last = request.kind == TFCL_BUILD_FOR ? tfcl_receive(CALLER, scratch) : request;
  if (last.kind == TFCL_DISCONNECTED) return tfcl_error(TFCL_CANCELLED, "the caller has exited");
  tfcl_device *device =
      request.kind == TFCL_LIST_DRIVER ? NULL : tfcl_adopt_device((tfcl_device *)request.bytes);
  if (request.kind == TFCL_BUILD_FOR) TFCL_RETURN_IF_ERROR(tfcl_open_device(device));
  tfcl_send(CALLER, TFCL_ACCEPTED, NULL, 0);
  tfcl_status failure = !device ? list_devices(scratch, request.bytes)
                        : request.kind == TFCL_BUILD_FOR
                            ? build(scratch, device, last.bytes)
                            : check_conformance((tfcl_check_request *)request.bytes);
  if (failure) tfcl_send(CALLER, TFCL_FAILED, failure->message, strlen(failure->message));
  tfcl_status_free(failure);
  return TFCL_OK;
}

static void serve_until_idle(void) {
  while (tfcl_await_sockets((int[]){CALLER}, 1, IDLE_MS) && !TFCL_WITH_ARENA(serve)) continue;
}

int main(void) {
  tfcl_set_env("TFCL_CACHE_SIZE", "0");  // Only the caller uses the disk cache.
  tfcl_run_as_worker(serve_until_idle);
}
