// progress.c: counts the kernels in a spell of building, and wakes the attendant with the bell.
#include "base/progress.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/system.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static tfcl_build_progress spell;
static double last_noted;

static atomic_bool attended, interrupted;

void tfcl_note_progress(int more, int finished) {
  if (!attended) return;
  pthread_mutex_lock(&lock);
  double now = tfcl_now();
  if (spell.built < spell.kernels)
    spell.seconds += now - last_noted;
  else if (now - last_noted > 1)
    spell = (tfcl_build_progress){0};
  last_noted = now;
  spell.kernels += more;
  spell.built += finished;
  pthread_mutex_unlock(&lock);
  tfcl_signal_wakeup();
}

bool tfcl_is_interrupted(void) { return interrupted; }
void tfcl_set_interrupted(bool value) { interrupted = value; }

void tfcl_watch_for_interrupts(void) {
  if (attended) tfcl_wake_on_interrupt();
}

void tfcl_start_build_monitor(void) { attended = tfcl_init_wakeup(); }

void tfcl_await_build_progress(tfcl_build_progress *news) {
  bool signalled = tfcl_await_wakeup();
  pthread_mutex_lock(&lock);
  *news = spell;
  pthread_mutex_unlock(&lock);
  news->signalled = signalled;
}
