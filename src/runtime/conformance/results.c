// results.c: gets a device's verdict from the disk cache, or else from a helper.
#include <stdio.h>
#include <string.h>

#include "base/key.h"
#include "base/log.h"
#include "base/system.h"
#include "device/protocol.h"
#include "runtime/conformance/conformance.h"

enum {
  REVISION = 1,  // Raise it when the check changes, or a fault is newly worked around.
  PATIENCE_SECONDS = 120,
  TRIES = 2,  // A driver may fail only because another process is writing to its cache.
};

typedef struct {
  tfcl_device *device;
  bool afresh;
  tfcl_fingerprint key;
  tfcl_conformance_result verdict;
} inquiry;

// The libraries that listing opens stand for where the driver is installed.
static tfcl_fingerprint key_of(tfcl_arena *arena, const tfcl_device *device) {
  tfcl_strbuf key = {.arena = arena};
  tfcl_key_number(&key, REVISION);
  tfcl_key_number(&key, device->target.schedule);
  tfcl_key_bytes(&key, &device->compiler.fingerprint, sizeof(tfcl_fingerprint));
  tfcl_key_string(&key, device->origin.libraries);
  return tfcl_key_fingerprint(&key);
}

// Without a helper, the verdict is left open.
static tfcl_message answer_of(tfcl_arena *arena, int socket, double deadline) {
  static const tfcl_conformance_result open = {.inconclusive = true};
  if (tfcl_receive_by(socket, arena, deadline).kind == TFCL_ACCEPTED)
    return tfcl_receive_by(socket, arena, deadline);
  return (tfcl_message){TFCL_CONFORMANCE_RESULT, sizeof open, (char *)&open};
}

static bool is_a_pass(tfcl_message answer) {
  const tfcl_conformance_result *verdict = (const tfcl_conformance_result *)answer.bytes;
  return answer.kind == TFCL_CONFORMANCE_RESULT && !*verdict->fault && !verdict->inconclusive;
}

// The first answer that is no pass, or else the last.
static tfcl_message ask_helpers(tfcl_arena *arena, const tfcl_device *device) {
  int sockets[TFCL_CHECK_PARTS];
  for (int i = 0; i < TFCL_CHECK_PARTS; i++) {
    sockets[i] = tfcl_start_worker();
    tfcl_send(sockets[i], TFCL_CHECK_DEVICE, &(tfcl_check_request){*device, i},
              sizeof(tfcl_check_request));
  }
  double deadline = tfcl_now() + PATIENCE_SECONDS;
  tfcl_message answer;
  for (int i = 0; i < TFCL_CHECK_PARTS; i++) {
    if (!i || is_a_pass(answer)) answer = answer_of(arena, sockets[i], deadline);
    if (sockets[i] != TFCL_NO_SOCKET) tfcl_close_socket(sockets[i]);
  }
  return answer;
}

// Only a verdict is remembered. A crash or an error may pass, as when another program has the card.
static tfcl_status run_check(tfcl_arena *arena, inquiry *q) {
  double start = tfcl_now();
  tfcl_message answer = {TFCL_DISCONNECTED};
  for (int i = 0; i < TRIES && (answer.kind == TFCL_DISCONNECTED || answer.kind == TFCL_FAILED);
       i++)
    answer = ask_helpers(arena, q->device);
  if (answer.kind == TFCL_FAILED) {
    for (char *end = answer.bytes; (end = strchr(end, '\n'));) *end = ' ';
    return tfcl_error(TFCL_INTERNAL, "it cannot run tfcl's check (%.300s)", answer.bytes);
  }
  if (answer.kind != TFCL_CONFORMANCE_RESULT)
    return tfcl_error(TFCL_INTERNAL, "its driver %s in tfcl's check",
                      answer.kind == TFCL_TIMED_OUT ? "hangs" : "crashes");
  memcpy(&q->verdict, answer.bytes, sizeof q->verdict);
  tfcl_log(TFCL_LOG_COMPILES, "checked %s in %.2f s", q->device->name, tfcl_now() - start);
  if (!q->verdict.inconclusive) tfcl_disk_add_conformance(q->key, &q->verdict);
  return TFCL_OK;
}

static tfcl_status inquire(tfcl_arena *scratch, void *context) {
  static inquiry last;  // Identical devices are checked once, even with no disk cache.
  inquiry *q = context;
  q->key = key_of(scratch, q->device);
  if (tfcl_same_fingerprint(q->key, last.key))
    q->verdict = last.verdict;
  else if (q->afresh || !tfcl_disk_find_conformance(q->key, &q->verdict))
    TFCL_RETURN_IF_ERROR(run_check(scratch, q));
  last = *q;
  if (*q->verdict.fault)
    return tfcl_error(TFCL_INTERNAL, "it computes wrongly (%s)", q->verdict.fault);
  if (*q->verdict.libraries)
    memcpy(q->device->origin.libraries, q->verdict.libraries, sizeof q->verdict.libraries);
  return TFCL_OK;
}

tfcl_status tfcl_check_once(tfcl_device *device) {
  return tfcl_with_arena(inquire, &(inquiry){device});
}

tfcl_status tfcl_check_afresh(tfcl_device *device) {
  return tfcl_with_arena(inquire, &(inquiry){device, .afresh = true});
}
