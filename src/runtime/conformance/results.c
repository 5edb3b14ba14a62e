// results.c: gets a device's conformance result from the disk cache, or else from workers.
#include <stdio.h>
#include <string.h>

#include "base/key.h"
#include "base/log.h"
#include "base/system.h"
#include "base/threads.h"
#include "device/protocol.h"
#include "device/workers.h"
#include "runtime/conformance/conformance.h"

enum {
  REVISION = 2,  // Raise it when the check changes, or a fault is newly worked around.
  TIMEOUT_SECONDS = 120,
  MAX_ATTEMPTS = 2,  // A driver may fail only because another process is writing to its cache.
};

// The libraries loaded during listing identify the driver's installation.
static tfcl_fingerprint key_of(tfcl_arena *arena, const tfcl_device *device) {
  tfcl_strbuf key = {.arena = arena};
  tfcl_key_number(&key, REVISION);
  tfcl_key_number(&key, device->target.schedule);
  tfcl_key_bytes(&key, &device->compiler.fingerprint, sizeof(tfcl_fingerprint));
  tfcl_key_string(&key, device->origin.libraries);
  return tfcl_key_fingerprint(&key);
}

// If no worker accepts the request, the result is inconclusive.
static tfcl_message await_reply(tfcl_arena *arena, int socket, double deadline) {
  static const tfcl_conformance_result inconclusive = {.inconclusive = true};
  if (tfcl_receive_until(socket, arena, deadline).kind == TFCL_ACCEPTED)
    return tfcl_receive_until(socket, arena, deadline);
  return (tfcl_message){TFCL_CONFORMANCE_RESULT, sizeof inconclusive, (char *)&inconclusive};
}

static bool passed(tfcl_message reply) {
  const tfcl_conformance_result *result = (const tfcl_conformance_result *)reply.bytes;
  return reply.kind == TFCL_CONFORMANCE_RESULT && !*result->fault && !result->inconclusive;
}

// Returns the first reply that is not a pass, or else the last.
static tfcl_message run_in_workers(tfcl_arena *arena, const tfcl_device *device) {
  int sockets[TFCL_CHECK_PARTS];
  for (int i = 0; i < TFCL_CHECK_PARTS; i++) {
    sockets[i] = tfcl_start_worker();
    tfcl_send(sockets[i], TFCL_CHECK_DEVICE, &(tfcl_check_request){*device, i},
              sizeof(tfcl_check_request));
  }
  double deadline = tfcl_now() + TIMEOUT_SECONDS;
  tfcl_message reply;
  for (int i = 0; i < TFCL_CHECK_PARTS; i++) {
    if (!i || passed(reply)) reply = await_reply(arena, sockets[i], deadline);
    if (passed(reply))
      tfcl_adopt_worker(device, sockets[i]);
    else if (sockets[i] != TFCL_NO_SOCKET)
      tfcl_close_socket(sockets[i]);
  }
  return reply;
}

// Only a conclusive result is cached: a crash or error may be transient, as when the GPU is busy.
static tfcl_status run_check(tfcl_arena *arena, const tfcl_device *device, tfcl_fingerprint key,
                             tfcl_conformance_result *result) {
  double start = tfcl_now();
  tfcl_message reply = {TFCL_DISCONNECTED};
  for (int i = 0;
       i < MAX_ATTEMPTS && (reply.kind == TFCL_DISCONNECTED || reply.kind == TFCL_FAILED); i++)
    reply = run_in_workers(arena, device);
  if (reply.kind == TFCL_FAILED) {
    for (char *end = reply.bytes; (end = strchr(end, '\n'));) *end = ' ';
    return tfcl_error(TFCL_INTERNAL, "it cannot run tfcl's check (%.300s)", reply.bytes);
  }
  if (reply.kind != TFCL_CONFORMANCE_RESULT)
    return tfcl_error(TFCL_INTERNAL, "its driver %s in tfcl's check",
                      reply.kind == TFCL_TIMED_OUT ? "hangs" : "crashes");
  memcpy(result, reply.bytes, sizeof *result);
  tfcl_log(TFCL_LOG_COMPILES, "checked %s in %.2f s", device->name, tfcl_now() - start);
  if (!result->inconclusive) tfcl_disk_add_conformance(key, result);
  return TFCL_OK;
}

// A crash is stored too, since it costs only this path. Without a worker the path is not used.
static tfcl_status judge_path(tfcl_arena *arena, const tfcl_device *device, tfcl_vendor_path path,
                              tfcl_conformance_result *result) {
  tfcl_fingerprint parts[] = {key_of(arena, device), {path}},
                   key = tfcl_fingerprint_of(parts, sizeof parts);
  if (tfcl_disk_find_conformance(key, result)) return TFCL_OK;
  int socket = tfcl_start_worker();
  tfcl_send(socket, TFCL_CHECK_DEVICE, &(tfcl_check_request){*device, TFCL_CHECK_PARTS + (int)path},
            sizeof(tfcl_check_request));
  tfcl_message reply = await_reply(arena, socket, tfcl_now() + TIMEOUT_SECONDS);
  if (socket != TFCL_NO_SOCKET) tfcl_close_socket(socket);
  bool answered = reply.kind == TFCL_CONFORMANCE_RESULT;
  if (answered && !passed(reply)) return tfcl_error(TFCL_INTERNAL, "it could not be checked");
  if (!answered)
    (void)snprintf(result->fault, sizeof result->fault, "%s",
                   reply.kind == TFCL_FAILED      ? reply.bytes
                   : reply.kind == TFCL_TIMED_OUT ? "the driver hangs on it"
                                                  : "the driver crashes on it");
  tfcl_disk_add_conformance(key, result);
  return TFCL_OK;
}

static const char *path_fault(tfcl_device *device, tfcl_vendor_path path) {
  static tfcl_mutex lock;
  static struct verdict {
    bool known;
    char fault[256];
  } verdicts[TFCL_MAX_DEVICES][TFCL_PATH_COUNT];
  struct verdict *v = &verdicts[device->number][path];
  tfcl_lock(&lock);
  if (!v->known) {
    tfcl_conformance_result result = {""};
    tfcl_status status = TFCL_WITH_ARENA(judge_path, device, path, &result);
    (void)snprintf(v->fault, sizeof v->fault, "%s", status ? status->message : result.fault);
    tfcl_status_free(status);
    tfcl_log(TFCL_LOG_COMPILES, "%s the %s of %s%s%s", *v->fault ? "not using" : "using",
             tfcl_path_name(path), device->name, *v->fault ? ": " : "", v->fault);
    v->known = true;
  }
  tfcl_unlock(&lock);
  return *v->fault ? v->fault : NULL;
}

static tfcl_status check_device(tfcl_arena *scratch, tfcl_device *device, bool use_cache) {
  // Identical devices are checked once, even with no disk cache.
  static tfcl_fingerprint checked;
  static tfcl_conformance_result result;
  tfcl_fingerprint key = key_of(scratch, device);
  if (!tfcl_same_fingerprint(key, checked)) {
    checked = (tfcl_fingerprint){0};
    if (!use_cache || !tfcl_disk_find_conformance(key, &result))
      TFCL_RETURN_IF_ERROR(run_check(scratch, device, key, &result));
    checked = key;
  }
  if (*result.fault) return tfcl_error(TFCL_INTERNAL, "it computes wrongly (%s)", result.fault);
  device->path_fault = path_fault;
  if (*result.libraries)
    memcpy(device->origin.libraries, result.libraries, sizeof result.libraries);
  return TFCL_OK;
}

tfcl_status tfcl_check_once(tfcl_device *device) {
  return TFCL_WITH_ARENA(check_device, device, true);
}

tfcl_status tfcl_check_afresh(tfcl_device *device) {
  return TFCL_WITH_ARENA(check_device, device, false);
}
