// trace.c: collects the trace as text.
#include "runtime/exec/trace.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "base/log.h"
#include "base/threads.h"

static tfcl_mutex lock;
static atomic_bool started;
static tfcl_arena arena;
static tfcl_strbuf records;
static _Atomic int64_t calls;

static int64_t current_call(void) { return tfcl_get_thread_local(TFCL_TRACED_CALL).number; }

bool tfcl_tracing(void) { return started || tfcl_logging(TFCL_LOG_TIMINGS); }

static tfcl_status append(tfcl_arena *scratch, const char *format, va_list args) {
  (void)scratch;
  tfcl_vappendf(&records, format, args);
  return TFCL_OK;
}

// The record is dropped if memory runs out.
TFCL_PRINTF(1, 2) static void record(const char *format, ...) {
  va_list args;
  va_start(args, format);
  tfcl_lock(&lock);
  if (started) tfcl_status_free(TFCL_WITH_ARENA(append, format, args));
  tfcl_unlock(&lock);
  va_end(args);
}

void tfcl_trace_call(const char *name, int ops) {
  if (!started) return;
  tfcl_set_thread_local(TFCL_TRACED_CALL, (tfcl_word){.number = ++calls});
  record("call\t%" PRId64 "\t%d\t%s\n", current_call(), ops, name);
}

void tfcl_trace_notes(const char *kind, const char *lines) {
  for (size_t length; started && lines && *lines; lines += length + (lines[length] != '\0')) {
    length = strcspn(lines, "\n");
    record("%s\t%" PRId64 "\t%.*s\n", kind, current_call(), (int)length, lines);
  }
}

void tfcl_trace_kernel(const tfcl_launch *launch, int device, double seconds) {
  tfcl_log(TFCL_LOG_TIMINGS, "%9.3f ms  %s", 1e3 * seconds, launch->label);
  // Whole nanoseconds, since the host's locale may write a fraction with a comma.
  record("kernel\t%" PRId64 "\t%.0f\t%" PRId64 "\t%" PRId64 "\t%d\t%s\n", current_call(),
         1e9 * seconds, launch->bytes, launch->flops, device, launch->label);
}

bool tfcl_start_trace(void) {
  tfcl_lock(&lock);
  bool was_started = atomic_exchange(&started, true);
  if (!was_started) records = (tfcl_strbuf){.arena = &arena};
  tfcl_unlock(&lock);
  return !was_started;
}

char *tfcl_stop_trace(void) {
  tfcl_lock(&lock);
  char *text = atomic_exchange(&started, false) ? strdup(tfcl_string(&records)) : NULL;
  tfcl_arena_release(&arena);
  tfcl_unlock(&lock);
  return text;
}
