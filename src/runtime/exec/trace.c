// trace.c: writes the trace to an in-memory stream.
#include "runtime/exec/trace.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(FILE *) stream;
static char *buffer;
static size_t buffer_length;
static atomic_long calls;
static _Thread_local long current_call;

bool tfcl_tracing(void) { return stream != NULL || tfcl_logging(TFCL_LOG_TIMINGS); }

void tfcl_trace_call(const char *name, int ops) {
  if (!stream) return;
  current_call = ++calls;
  pthread_mutex_lock(&lock);
  if (stream) (void)fprintf(stream, "call\t%ld\t%d\t%s\n", current_call, ops, name);
  pthread_mutex_unlock(&lock);
}

void tfcl_trace_notes(const char *kind, const char *lines) {
  if (!stream || !lines) return;
  pthread_mutex_lock(&lock);
  for (size_t length; stream && *lines; lines += length + (lines[length] != '\0')) {
    length = strcspn(lines, "\n");
    (void)fprintf(stream, "%s\t%ld\t%.*s\n", kind, current_call, (int)length, lines);
  }
  pthread_mutex_unlock(&lock);
}

void tfcl_trace_kernel(const tfcl_launch *launch, int device, double seconds) {
  tfcl_log(TFCL_LOG_TIMINGS, "%9.3f ms  %s", 1e3 * seconds, launch->label);
  pthread_mutex_lock(&lock);
  // Whole nanoseconds, since the host's locale may write a fraction with a comma.
  if (stream)
    (void)fprintf(stream, "kernel\t%ld\t%.0f\t%" PRId64 "\t%" PRId64 "\t%d\t%s\n", current_call,
                  1e9 * seconds, launch->bytes, launch->flops, device, launch->label);
  pthread_mutex_unlock(&lock);
}

bool tfcl_start_trace(void) {
  pthread_mutex_lock(&lock);
  FILE *started = stream == NULL ? open_memstream(&buffer, &buffer_length) : NULL;
  if (started) stream = started;
  pthread_mutex_unlock(&lock);
  return started;
}

char *tfcl_stop_trace(void) {
  pthread_mutex_lock(&lock);
  FILE *finished = atomic_exchange(&stream, NULL);
  char *text = finished && fclose(finished) == 0 ? buffer : NULL;
  pthread_mutex_unlock(&lock);
  return text;
}
