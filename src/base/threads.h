// threads.h: threads and locks. A lock, a condition or a `once` starts as zeros, and needs no
// destruction. No lock is recursive.
#pragma once

#include "base/base.h"

void tfcl_lock(tfcl_mutex *mutex);
bool tfcl_try_lock(tfcl_mutex *mutex);
void tfcl_unlock(tfcl_mutex *mutex);

void tfcl_lock_shared(tfcl_rwlock *lock);
void tfcl_unlock_shared(tfcl_rwlock *lock);
void tfcl_lock_exclusive(tfcl_rwlock *lock);
void tfcl_unlock_exclusive(tfcl_rwlock *lock);

// A wait may also end for no reason.
void tfcl_wait(tfcl_cond *condition, tfcl_mutex *mutex);
void tfcl_notify_all(tfcl_cond *condition);

void tfcl_call_once(tfcl_once *once, void (*run)(void));

// Nothing waits for the thread. Returns whether it has started.
bool tfcl_start_thread(void (*run)(void));

// Whether this is the thread that loaded tfcl.
bool tfcl_on_main_thread(void);

// Calls `run` when this thread exits. Returns false, and does not, if the thread has asked before.
bool tfcl_at_thread_exit(void (*run)(void));

// All thread-local variables, each at first 0. MinGW's `_Thread_local` would abort if memory ran
// out, and is freed at exit while TensorFlow's destructors may still call.
typedef enum {
  TFCL_ARENA_SCOPE,
  TFCL_IS_ENQUEUEING,
  TFCL_TRACED_CALL,
  TFCL_HIDE_DEPTH,
  TFCL_THREAD_LOCAL_COUNT
} tfcl_thread_local;

typedef union {
  void *pointer;
  int64_t number;
} tfcl_word;

tfcl_word tfcl_get_thread_local(tfcl_thread_local variable);
void tfcl_set_thread_local(tfcl_thread_local variable, tfcl_word value);
