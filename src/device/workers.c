// workers.c: the pool of compile workers, and the loop that dispatches jobs to them. A worker is
// known only by its socket, and exits when that is closed.
#include "device/workers.h"

#include <string.h>

#include "base/progress.h"
#include "base/system.h"
#include "device/driver.h"
#include "device/protocol.h"

enum {
  MAX_WORKERS = TFCL_MAX_SOCKETS,
  MAX_GPU_WORKERS = 2,  // Each opens the device, which takes some of its memory.
  POLL_MS = 50,
  NONE = TFCL_NO_SOCKET,
};

static struct {
  tfcl_mutex lock;
  int idle[MAX_WORKERS], idle_count;
  int busy;
  int fork_generation;
} pool;

// A forked child leaves the workers that it inherits to its parent.
static void lock_pool(void) {
  tfcl_lock(&pool.lock);
  if (pool.fork_generation != tfcl_fork_generation()) pool.idle_count = 0;
  pool.fork_generation = tfcl_fork_generation();
}

int tfcl_worker_count(const tfcl_device *device) {
  if (tfcl_is_worker()) return 1;  // A worker builds in its own process.
  int count = tfcl_core_count() ? tfcl_core_count() : MAX_WORKERS;
  return (int)tfcl_clamp(count, 1, device->kind == TFCL_CPU_DEVICE ? MAX_WORKERS : MAX_GPU_WORKERS);
}

void tfcl_adopt_worker(const tfcl_device *device, int socket) {
  lock_pool();
  bool fits = pool.idle_count + pool.busy < tfcl_worker_count(device);
  if (fits) pool.idle[pool.idle_count++] = socket;
  tfcl_unlock(&pool.lock);
  if (!fits) tfcl_close_socket(socket);
}

// A slot in the pool, and the job that holds it.
typedef struct {
  int job, socket;
  bool fresh;  // Its worker was started for this job.
  bool accepted;
  bool retried;  // An earlier attempt at this job crashed or failed.
} slot;

static bool acquire_slot(const tfcl_device *device, int job, slot *s) {
  int limit = tfcl_worker_count(device);
  lock_pool();
  bool acquired = pool.busy < limit;
  if (acquired) *s = (slot){job, pool.idle_count ? pool.idle[--pool.idle_count] : NONE};
  pool.busy += acquired;
  tfcl_unlock(&pool.lock);
  return acquired;
}

static void disconnect(slot *s) {
  if (s->socket != NONE) tfcl_close_socket(s->socket);
  s->socket = NONE;
}

static void release_slot(const slot *s) {
  lock_pool();
  if (s->socket != NONE) pool.idle[pool.idle_count++] = s->socket;
  pool.busy--;
  tfcl_unlock(&pool.lock);
}

typedef struct {
  tfcl_device *device;
  const tfcl_build_job *jobs;
  tfcl_build_done *done;
  void *context;
  slot slots[MAX_WORKERS];
  int active;
  int current;  // The slot being handled.
  int kernels_left;
} batch;

// Releases the current slot, and passes its job's binary to the callback.
static tfcl_status finish_job(batch *b, tfcl_blob binary) {
  int job = b->slots[b->current].job;
  release_slot(&b->slots[b->current]);
  b->slots[b->current] = b->slots[--b->active];
  b->kernels_left -= b->jobs[job].kernels;
  tfcl_report_progress(0, b->jobs[job].kernels);
  return b->done(b->context, job, binary);
}

// A failure to send is detected when the reply is read.
static tfcl_status send_job(batch *b) {
  slot *s = &b->slots[b->current];
  s->fresh = s->socket == NONE;
  if (s->fresh) s->socket = tfcl_start_worker();
  if (s->socket == NONE) return finish_job(b, (tfcl_blob){0});
  const char *source = b->jobs[s->job].source;
  if (tfcl_send(s->socket, TFCL_BUILD_FOR, b->device, sizeof *b->device))
    tfcl_send(s->socket, TFCL_SOURCE, source, strlen(source));
  return TFCL_OK;
}

static tfcl_status read_reply(tfcl_arena *scratch, batch *b) {
  slot *s = &b->slots[b->current];
  tfcl_message reply = tfcl_receive(s->socket, scratch);
  switch (reply.kind) {
    case TFCL_ACCEPTED: s->accepted = true; return TFCL_OK;
    case TFCL_BINARY: return finish_job(b, (tfcl_blob){reply.bytes, reply.length});
    case TFCL_FAILED:
      if (!s->retried) break;
      return tfcl_error(b->jobs[s->job].custom ? TFCL_INVALID_ARGUMENT : TFCL_INTERNAL, "%s",
                        reply.bytes);
    default: disconnect(s);
  }
  // A reused worker may have exited while idle, so start a new one.
  if (!s->accepted) return s->fresh ? finish_job(b, (tfcl_blob){0}) : send_job(b);
  if (s->retried)
    return tfcl_error(TFCL_INTERNAL,
                      "the compiler of %s crashed or was killed (TFCL_DEBUG=3 shows its source)",
                      b->device->name);
  // Retry once: a driver may fail because another process is writing this program to its cache.
  s->accepted = false, s->retried = true;
  return send_job(b);
}

static tfcl_status await_replies(batch *b) {
  int sockets[MAX_WORKERS];
  for (int i = 0; i < b->active; i++) sockets[i] = b->slots[i].socket;
  uint32_t ready = tfcl_await_sockets(sockets, b->active, POLL_MS);
  tfcl_report_progress(0, 0);
  for (b->current = b->active - 1; b->current >= 0; b->current--)
    if (tfcl_has_bit(ready, b->current)) TFCL_RETURN_IF_ERROR(TFCL_WITH_ARENA(read_reply, b));
  return TFCL_OK;
}

tfcl_status tfcl_build_in_workers(tfcl_device *device, const tfcl_build_job *jobs, int count,
                                  tfcl_build_done *done, void *context) {
  TFCL_RETURN_IF_ERROR(tfcl_check_device(device));
  tfcl_status status = TFCL_OK;
  batch b = {device, jobs, done, context};
  for (int i = 0; i < count; i++) b.kernels_left += jobs[i].kernels;
  tfcl_report_progress(b.kernels_left, 0);
  for (int next = 0; next < count || b.active;) {
    if (tfcl_is_interrupted()) TFCL_TRY(tfcl_error(TFCL_CANCELLED, "compiling was interrupted"));
    if (next < count && acquire_slot(device, next, &b.slots[b.active])) {
      b.current = b.active++, next++;
      TFCL_TRY(send_job(&b));
    } else {
      TFCL_TRY(await_replies(&b));
    }
  }
done:
  for (int i = 0; i < b.active; i++) {
    disconnect(&b.slots[i]);
    release_slot(&b.slots[i]);
  }
  tfcl_report_progress(-b.kernels_left, 0);
  return status;
}
