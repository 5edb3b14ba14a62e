// builders.c: the pool of builders, and the loop that hands jobs to them. A builder is no child of
// this process and is known only by its socket: hanging up ends it.
#include "device/builders.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/install.h"
#include "base/log.h"
#include "base/progress.h"
#include "device/driver.h"
#include "device/wire.h"

enum {
  MAX_BUILDERS = 8,
  MAX_GPU_BUILDERS = 2,  // Each opens the device, which takes some of its memory.
  TICK_MS = 50,
  NONE = -1,
};

static struct {
  pthread_mutex_t lock;
  int idle[MAX_BUILDERS], idle_count;
  int busy;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

int tfcl_builder_count(const tfcl_device *device) {
  cpu_set_t cores;
  int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : MAX_BUILDERS;
  return (int)tfcl_clamp(count, 1, device->driver->is_processor ? MAX_BUILDERS : MAX_GPU_BUILDERS);
}

// Returns the socket of a new builder, or NONE.
static int start_builder(void) {
  char path[PATH_MAX];
  int ends[2];
  posix_spawn_file_actions_t files;
  if (!tfcl_installed_path("tfcl-build", path) ||
      socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    return NONE;
  pid_t starter;
  posix_spawn_file_actions_init(&files);
  bool started =
      !posix_spawn_file_actions_adddup2(&files, ends[1], STDIN_FILENO) &&
      !posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0) &&
      !posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO) &&
      !posix_spawn(&starter, path, &files, NULL, (char *[]){path, NULL}, environ);
  posix_spawn_file_actions_destroy(&files);
  close(ends[1]);
  while (started && waitpid(starter, NULL, 0) < 0 && errno == EINTR) continue;
  if (!started) close(ends[0]);
  return started ? ends[0] : NONE;
}

// A place in the pool, and the job that it is taken for.
typedef struct {
  int job, socket;
  bool fresh;  // Its builder was started for this job.
  bool accepted;
} seat;

static bool take_seat(const tfcl_device *device, int job, seat *s) {
  int limit = tfcl_builder_count(device);
  pthread_mutex_lock(&pool.lock);
  bool taken = pool.busy < limit;
  if (taken) *s = (seat){job, pool.idle_count ? pool.idle[--pool.idle_count] : NONE};
  pool.busy += taken;
  pthread_mutex_unlock(&pool.lock);
  return taken;
}

static void hang_up(seat *s) {
  if (s->socket == NONE) return;
  shutdown(s->socket, SHUT_RDWR);  // A forked child may have a copy.
  close(s->socket);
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
  const tfcl_job *jobs;
  tfcl_job_done *done;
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
  if (s->fresh) s->socket = start_builder();
  if (s->socket == NONE) return finish_job(b, (tfcl_blob){0});
  const tfcl_fingerprint *compiler = &b->device->compiler.fingerprint;
  const char *source = b->jobs[s->job].source;
  if (tfcl_send(s->socket, TFCL_DEVICE, compiler, sizeof *compiler))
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
      return tfcl_error(b->jobs[s->job].custom ? TFCL_INVALID_ARGUMENT : TFCL_INTERNAL, "%s",
                        answer.bytes);
    default: hang_up(s);
  }
  if (s->accepted)
    return tfcl_error(TFCL_INTERNAL,
                      "the compiler of %s crashed or was killed (TFCL_DEBUG=3 shows its source)",
                      b->device->name);
  // One that is not fresh has left for lack of work.
  return s->fresh ? finish_job(b, (tfcl_blob){0}) : send_job(b);
}

static tfcl_status await_answers(batch *b) {
  struct pollfd sockets[MAX_BUILDERS];
  for (int i = 0; i < b->seated; i++) sockets[i] = (struct pollfd){b->seats[i].socket, POLLIN};
  poll(sockets, b->seated, TICK_MS);
  tfcl_note_progress(0, 0);
  for (b->current = b->seated - 1; b->current >= 0; b->current--)
    if (sockets[b->current].revents) TFCL_PASS(tfcl_guard(read_answer, b));
  return TFCL_OK;
}

tfcl_status tfcl_build_apart(tfcl_device *device, const tfcl_job *jobs, int count,
                             tfcl_job_done *done, void *context) {
  TFCL_PASS(tfcl_check_device(device));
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
