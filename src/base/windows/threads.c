// threads.c: threads.h, by slim reader/writer locks.
#include "base/threads.h"

#include <process.h>

#include "base/windows/win32.h"

_Static_assert(sizeof(SRWLOCK) == sizeof(tfcl_mutex) && sizeof(INIT_ONCE) == sizeof(tfcl_once) &&
                   sizeof(CONDITION_VARIABLE) == sizeof(tfcl_cond),
               "each is one pointer");

void tfcl_lock(tfcl_mutex *mutex) { AcquireSRWLockExclusive((SRWLOCK *)mutex); }
bool tfcl_try_lock(tfcl_mutex *mutex) { return TryAcquireSRWLockExclusive((SRWLOCK *)mutex); }
void tfcl_unlock(tfcl_mutex *mutex) { ReleaseSRWLockExclusive((SRWLOCK *)mutex); }

void tfcl_lock_shared(tfcl_rwlock *lock) { AcquireSRWLockShared((SRWLOCK *)lock); }
void tfcl_unlock_shared(tfcl_rwlock *lock) { ReleaseSRWLockShared((SRWLOCK *)lock); }
void tfcl_lock_exclusive(tfcl_rwlock *lock) { tfcl_lock(lock); }
void tfcl_unlock_exclusive(tfcl_rwlock *lock) { tfcl_unlock(lock); }

void tfcl_wait(tfcl_cond *condition, tfcl_mutex *mutex) {
  SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)mutex, INFINITE, 0);
}

void tfcl_notify_all(tfcl_cond *condition) {
  WakeAllConditionVariable((CONDITION_VARIABLE *)condition);
}

static void WINAPI call(void *run) {
  if (run) ((void (*)(void))run)();
}

void tfcl_call_once(tfcl_once *once, void (*run)(void)) {
  BOOL pending;
  if (!InitOnceBeginInitialize((INIT_ONCE *)once, 0, &pending, NULL) || !pending) return;
  run();
  InitOnceComplete((INIT_ONCE *)once, 0, NULL);
}

static unsigned WINAPI call_in_thread(void *run) { return call(run), 0; }

bool tfcl_start_thread(void (*run)(void)) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  HANDLE thread = (HANDLE)_beginthreadex(NULL, TFCL_STACK_BYTES, call_in_thread, run,
                                         STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
  return thread && CloseHandle(thread);
}

static DWORD main_thread, exit_key, local_keys[TFCL_THREAD_LOCAL_COUNT];

// Drivers, and Windows for this key, call back from any thread, so the library is never unloaded.
__attribute__((constructor)) static void record_main_thread(void) {
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     (const wchar_t *)&main_thread, &(HMODULE){NULL});
  main_thread = GetCurrentThreadId();
  exit_key = FlsAlloc(call);
  for (size_t i = 0; i < TFCL_COUNT(local_keys); i++) local_keys[i] = TlsAlloc();
}

bool tfcl_on_main_thread(void) { return GetCurrentThreadId() == main_thread; }

bool tfcl_at_thread_exit(void (*run)(void)) {
  return exit_key != FLS_OUT_OF_INDEXES && !FlsGetValue(exit_key) && FlsSetValue(exit_key, run);
}

tfcl_word tfcl_get_thread_local(tfcl_thread_local variable) {
  return (tfcl_word){TlsGetValue(local_keys[variable])};
}

void tfcl_set_thread_local(tfcl_thread_local variable, tfcl_word value) {
  TlsSetValue(local_keys[variable], value.pointer);
}
