// threads.c: threads.h, by POSIX threads.
#include "base/threads.h"

void tfcl_lock(tfcl_mutex *mutex) { pthread_mutex_lock(mutex); }
bool tfcl_try_lock(tfcl_mutex *mutex) { return pthread_mutex_trylock(mutex) == 0; }
void tfcl_unlock(tfcl_mutex *mutex) { pthread_mutex_unlock(mutex); }

void tfcl_lock_shared(tfcl_rwlock *lock) { pthread_rwlock_rdlock(lock); }
void tfcl_unlock_shared(tfcl_rwlock *lock) { pthread_rwlock_unlock(lock); }
void tfcl_lock_exclusive(tfcl_rwlock *lock) { pthread_rwlock_wrlock(lock); }
void tfcl_unlock_exclusive(tfcl_rwlock *lock) { pthread_rwlock_unlock(lock); }

void tfcl_wait(tfcl_cond *condition, tfcl_mutex *mutex) { pthread_cond_wait(condition, mutex); }
void tfcl_notify_all(tfcl_cond *condition) { pthread_cond_broadcast(condition); }

void tfcl_call_once(tfcl_once *once, void (*run)(void)) { pthread_once(once, run); }

static void call(void *run) { ((void (*)(void))run)(); }
static void *call_in_thread(void *run) { return call(run), NULL; }

bool tfcl_start_thread(void (*run)(void)) {
  pthread_t thread;
  return pthread_create(&thread, NULL, call_in_thread, run) == 0 && pthread_detach(thread) == 0;
}

static pthread_t main_thread;
static pthread_key_t exit_key;
static bool has_exit_key;

__attribute__((constructor)) static void record_main_thread(void) {
  main_thread = pthread_self();
  has_exit_key = pthread_key_create(&exit_key, call) == 0;
}

bool tfcl_on_main_thread(void) { return pthread_equal(pthread_self(), main_thread); }

bool tfcl_at_thread_exit(void (*run)(void)) {
  return has_exit_key && !pthread_getspecific(exit_key) && pthread_setspecific(exit_key, run) == 0;
}

static _Thread_local tfcl_word locals[TFCL_THREAD_LOCAL_COUNT];

tfcl_word tfcl_get_thread_local(tfcl_thread_local variable) { return locals[variable]; }
void tfcl_set_thread_local(tfcl_thread_local variable, tfcl_word value) {
  locals[variable] = value;
}
