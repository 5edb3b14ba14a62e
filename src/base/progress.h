// progress.h: what passes between threads that wait for a build and a thread of the host program
// that attends to the user. Without an attendant, nothing is shown and nothing is interrupted.
// Any thread may call.
#pragma once

#include "base/base.h"

// For threads that wait.

// Adds to the numbers of kernels that are to be built, and that are no longer waited for. Call it
// a few times a second while waiting, if need be with zeros.
void tfcl_note_progress(int more, int finished);

// Whether waiting should end, because the user has asked for that.
bool tfcl_is_interrupted(void);

// Call ahead of slow work: the host may have set its handler for SIGINT again since the last call.
void tfcl_watch_for_interrupts(void);

// For the attendant.

// A spell of building lasts until there has been none for a second.
typedef struct {
  bool signalled;      // SIGINT has come since the last news. The host's handler has had it too.
  int kernels, built;  // In this spell. Nobody is waiting if they are equal.
  double seconds;      // Spent building in this spell.
} tfcl_build_progress;

// Call once, while the handler for SIGINT is the host's own.
void tfcl_start_build_monitor(void);

// Blocks until there is news.
void tfcl_await_build_progress(tfcl_build_progress *news);

void tfcl_set_interrupted(bool interrupted);
