// progress.c: counts the kernels in a burst of builds, and wakes the build monitor.
#include "base/progress.h"

#include <stdatomic.h>

#include "base/settings.h"
#include "base/system.h"
#include "base/threads.h"

static tfcl_mutex lock;
static tfcl_build_progress burst;
static double last_update;
static atomic_int waiters;

static atomic_bool monitored, interrupted;

void tfcl_report_progress(int added, int finished) {
  if (!monitored) return;
  tfcl_lock(&lock);
  double now = tfcl_now();
  if (burst.built < burst.kernels)
    burst.seconds += waiters ? now - last_update : 0;
  else if (now - last_update > 1)
    burst = (tfcl_build_progress){0};
  last_update = now;
  burst.kernels += added;
  burst.built += finished;
  tfcl_unlock(&lock);
  tfcl_signal_wakeup();
}

void tfcl_count_waiters(int change) {
  waiters += change;
  if (monitored && change < 0) tfcl_signal_wakeup();
}

bool tfcl_is_interrupted(void) { return interrupted; }
void tfcl_set_interrupted(bool value) { interrupted = value; }

void tfcl_watch_for_interrupts(void) {
  if (monitored) tfcl_wake_on_interrupt();
}

void tfcl_start_build_monitor(void) { monitored = tfcl_init_wakeup(); }

void tfcl_await_build_progress(tfcl_build_progress *progress) {
  bool signalled = tfcl_await_wakeup();
  tfcl_lock(&lock);
  *progress = burst;
  tfcl_unlock(&lock);
  progress->signalled = signalled;
  if (!waiters || !tfcl_get_settings()->progress) progress->seconds = 0;
}
