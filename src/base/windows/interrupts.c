// interrupts.c: a semaphore that Ctrl-C also signals.
#include <stdatomic.h>

#include "base/threads.h"
#include "base/windows/win32.h"

static HANDLE wakeup;
static atomic_bool interrupted;

bool tfcl_init_wakeup(void) { return (wakeup = CreateSemaphoreW(NULL, 0, LONG_MAX, NULL)); }
void tfcl_signal_wakeup(void) { ReleaseSemaphore(wakeup, 1, NULL); }

// Returns false, so that the host program's handler runs next.
static BOOL WINAPI on_interrupt(DWORD event) {
  if (event != CTRL_C_EVENT) return FALSE;
  interrupted = true;
  tfcl_signal_wakeup();
  return FALSE;
}

static void add_handler(void) { SetConsoleCtrlHandler(on_interrupt, TRUE); }

void tfcl_wake_on_interrupt(void) {
  static tfcl_once once;
  tfcl_call_once(&once, add_handler);
}

bool tfcl_await_wakeup(void) {
  WaitForSingleObject(wakeup, INFINITE);
  return atomic_exchange(&interrupted, false);
}
