// progress.c: a semaphore wakes the attendant, since a signal handler may post to one.
#include "base/progress.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/log.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static tfcl_news spell;
static double last_noted;

static sem_t has_news;
static atomic_bool attended, signalled, interrupted;
static struct sigaction hosts_action;

void tfcl_note_progress(int more, int finished) {
  if (!attended) return;
  pthread_mutex_lock(&lock);
  double now = tfcl_now();
  if (spell.built < spell.kernels)
    spell.seconds += now - last_noted;
  else if (now - last_noted > 1)
    spell = (tfcl_news){0};
  last_noted = now;
  spell.kernels += more;
  spell.built += finished;
  pthread_mutex_unlock(&lock);
  sem_post(&has_news);
}

bool tfcl_is_interrupted(void) { return interrupted; }
void tfcl_set_interrupted(bool value) { interrupted = value; }

static void on_interrupt(int number) {
  int saved = errno;
  hosts_action.sa_handler(number);
  signalled = true;
  sem_post(&has_news);
  errno = saved;
}

// Only the host's own handler is ever wrapped. Any other might itself pass the signal on to this
// one, which would make a loop.
void tfcl_watch_for_interrupts(void) {
  struct sigaction action;
  if (!attended || sigaction(SIGINT, NULL, &action) != 0) return;
  if (action.sa_handler != hosts_action.sa_handler || action.sa_flags & SA_SIGINFO ||
      action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)
    return;
  action.sa_handler = on_interrupt;
  sigaction(SIGINT, &action, NULL);
}

void tfcl_attend(void) {
  attended = sem_init(&has_news, 0, 0) == 0 && sigaction(SIGINT, NULL, &hosts_action) == 0;
}

void tfcl_await_news(tfcl_news *news) {
  while (sem_wait(&has_news) != 0) continue;  // A signal has ended the wait.
  pthread_mutex_lock(&lock);
  *news = spell;
  pthread_mutex_unlock(&lock);
  news->signalled = atomic_exchange(&signalled, false);
}
