// interrupts.c: a semaphore that SIGINT also signals.
#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/system.h"

static sem_t wakeup;  // sem_post() is async-signal-safe.
static struct sigaction host_action;
static atomic_bool interrupted;

bool tfcl_init_wakeup(void) {
  return sem_init(&wakeup, 0, 0) == 0 && sigaction(SIGINT, NULL, &host_action) == 0;
}
void tfcl_signal_wakeup(void) { sem_post(&wakeup); }

static void on_interrupt(int signal_number) {
  int saved_errno = errno;
  host_action.sa_handler(signal_number);
  interrupted = true;
  sem_post(&wakeup);
  errno = saved_errno;
}

// Wraps only the host's own handler: any other might chain to on_interrupt(), and so recurse.
void tfcl_wake_on_interrupt(void) {
  struct sigaction action;
  if (sigaction(SIGINT, NULL, &action) != 0 || action.sa_handler != host_action.sa_handler ||
      action.sa_flags & SA_SIGINFO || action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)
    return;
  action.sa_handler = on_interrupt;
  sigaction(SIGINT, &action, NULL);
}

bool tfcl_await_wakeup(void) {
  while (sem_wait(&wakeup) != 0) continue;  // Interrupted by a signal.
  return atomic_exchange(&interrupted, false);
}
