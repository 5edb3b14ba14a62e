// workers.c: the pool of builders, and the loop that hands jobs to them. A builder is no child of
// this process and is known only by its socket: hanging up ends it.
#include "device/workers.h"

#include <string.h>

#include "base/log.h"
#include "base/progress.h"
#include "base/system.h"
#include "device/driver.h"
#include "device/protocol.h"

enum {
  MAX_BUILDERS = TFCL_MAX_SOCKETS,
  MAX_GPU_BUILDERS = 2,  // Each opens the device, which takes some of its memory.
  TICK_MS = 50,
  NONE = TFCL_NO_SOCKET,
};

static struct {
  pthread_mutex_t lock;
  int idle[MAX_BUILDERS], idle_count;
  int busy;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

int tfcl_worker_count(const tfcl_device *device) {
  if (tfcl_is_worker()) return 1;  // It has none of its own, and builds by itself.
  int count = tfcl_core_count() ? tfcl_core_count() : MAX_BUILDERS;
  return (int)tfcl_clamp(count, 1, device->driver->is_cpu ? MAX_BUILDERS : MAX_GPU_BUILDERS);
}

// A place in the pool, and the job that it is taken for.
typedef struct {
  int job, socket;
  bool fresh;  // Its builder was started for this job.
  bool accepted;
  bool repeated;  // Another builder has died at this job.
} seat;

static bool take_seat(const tfcl_device *device, int job, seat *s) {
  int limit = tfcl_worker_count(device);
  pthread_mutex_lock(&pool.lock);
  bool taken = pool.busy < limit;
  if (taken) *s = (seat){job, pool.idle_count ? pool.idle[--pool.idle_count] : NONE};
  pool.busy += taken;
  pthread_mutex_unlock(&pool.lock);
  return taken;
}

static void hang_up(seat *s) {
  if (s->socket != NONE) tfcl_close_socket(s->socket);
  s->socket = NONE;
}

static void leave_seat(const seat *s) {
  pthread_mutex_lock(&pool.lock);
  if (s->socket != NONE) pool.idle[pool.idle_count++] = s->socket;
  pool.busy--;
  pthread_mutex_unlock(&pool.lock);
}

typedef struct {
  tfcl_device *device;
  const tfcl_build_job *jobs;
  tfcl_build_done *done;
  void *context;
  seat seats[MAX_BUILDERS];
  int seated;
  int current;  // The seat that is being attended to.
  int kernels_left;
} batch;

// Frees the current seat, and hands its job's binary over.
static tfcl_status finish_job(batch *b, tfcl_blob binary) {
  int job = b->seats[b->current].job;
  leave_seat(&b->seats[b->current]);
  b->seats[b->current] = b->seats[--b->seated];
  b->kernels_left -= b->jobs[job].kernels;
  tfcl_note_progress(0, b->jobs[job].kernels);
  return b->done(b->context, job, binary);
}

// If sending fails, that shows when the answer is read.
static tfcl_status send_job(batch *b) {
  seat *s = &b->seats[b->current];
  s->fresh = s->socket == NONE;
  if (s->fresh) s->socket = tfcl_start_worker();
  if (s->socket == NONE) return finish_job(b, (tfcl_blob){0});
  const char *source = b->jobs[s->job].source;
  if (tfcl_send(s->socket, TFCL_BUILD_FOR, b->device, sizeof *b->device))
    tfcl_send(s->socket, TFCL_SOURCE, source, strlen(source));
  return TFCL_OK;
}

static tfcl_status read_answer(tfcl_arena *scratch, void *context) {
  batch *b = context;
  seat *s = &b->seats[b->current];
  tfcl_message answer = tfcl_receive(s->socket, scratch);
  switch (answer.kind) {
    case TFCL_ACCEPTED: s->accepted = true; return TFCL_OK;
    case TFCL_BINARY: return finish_job(b, (tfcl_blob){answer.bytes, answer.length});
    case TFCL_FAILED:
      if (!s->repeated) break;
      return tfcl_error(b->jobs[s->job].custom ? TFCL_INVALID_ARGUMENT : TFCL_INTERNAL, "%s",
                        answer.bytes);
    default: hang_up(s);
  }
  // One that is not fresh has left for lack of work.
  if (!s->accepted) return s->fresh ? finish_job(b, (tfcl_blob){0}) : send_job(b);
  if (s->repeated)
    return tfcl_error(TFCL_INTERNAL,
                      "the compiler of %s crashed or was killed (TFCL_DEBUG=3 shows its source)",
                      b->device->name);
  // A driver may crash or fail only because another process was writing this program to its cache.
  s->accepted = false, s->repeated = true;
  return send_job(b);
}

static tfcl_status await_answers(batch *b) {
  int sockets[MAX_BUILDERS];
  for (int i = 0; i < b->seated; i++) sockets[i] = b->seats[i].socket;
  uint32_t ready = tfcl_await_sockets(sockets, b->seated, TICK_MS);
  tfcl_note_progress(0, 0);
  for (b->current = b->seated - 1; b->current >= 0; b->current--)
    if (tfcl_has_bit(ready, b->current)) TFCL_RETURN_IF_ERROR(tfcl_with_arena(read_answer, b));
  return TFCL_OK;
}

tfcl_status tfcl_build_in_workers(tfcl_device *device, const tfcl_build_job *jobs, int count,
                                  tfcl_build_done *done, void *context) {
  TFCL_RETURN_IF_ERROR(tfcl_check_device(device));
  tfcl_status status = TFCL_OK;
  batch b = {device, jobs, done, context};
  for (int i = 0; i < count; i++) b.kernels_left += jobs[i].kernels;
  tfcl_note_progress(b.kernels_left, 0);
  for (int next = 0; next < count || b.seated;) {
    if (tfcl_is_interrupted()) TFCL_TRY(tfcl_error(TFCL_CANCELLED, "compiling was interrupted"));
    if (next < count && take_seat(device, next, &b.seats[b.seated])) {
      b.current = b.seated++, next++;
      TFCL_TRY(send_job(&b));
    } else {
      TFCL_TRY(await_answers(&b));
    }
  }
done:
  for (int i = 0; i < b.seated; i++) {
    hang_up(&b.seats[i]);
    leave_seat(&b.seats[i]);
  }
  tfcl_note_progress(-b.kernels_left, 0);
  return status;
}
