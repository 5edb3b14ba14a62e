// processes.c: workers at the end of a named pipe. An anonymous one could be neither waited for nor
// used both ways. A socket is the pipe's handle, which has 32 significant bits.
#include <inttypes.h>
#include <wchar.h>

#include "base/threads.h"
#include "base/windows/win32.h"

enum { PIPE_BYTES = 1 << 16, WATCH_MS = 100, START_MS = 60000 };

#define PIPE_PREFIX L"\\\\.\\pipe\\tfcl-"

// In ntdll.dll, and in none of MinGW's headers.
BOOLEAN NTAPI RtlDllShutdownInProgress(void);

// Windows ends the other threads, a driver's among them, before it runs the DLLs' destructors.
int tfcl_fork_generation(void) { return RtlDllShutdownInProgress(); }

static HANDLE caller;  // In a worker.

static HANDLE pipe_of(int socket) {
  return socket == TFCL_CALLER_SOCKET ? caller : LongToHandle(socket);
}

// Any process could find the pipe's name, so this checks who has connected.
static bool accept_worker(HANDLE pipe, const PROCESS_INFORMATION *worker) {
  OVERLAPPED request = {.hEvent = CreateEventW(NULL, TRUE, FALSE, NULL)};
  if (!request.hEvent) return false;
  bool connected = ConnectNamedPipe(pipe, &request) || GetLastError() == ERROR_PIPE_CONNECTED;
  if (!connected && GetLastError() == ERROR_IO_PENDING) {
    WaitForMultipleObjects(2, (HANDLE[]){request.hEvent, worker->hProcess}, FALSE, START_MS);
    CancelIoEx(pipe, &request);
    connected = GetOverlappedResult(pipe, &request, &(DWORD){0}, TRUE);
  }
  CloseHandle(request.hEvent);
  ULONG client;
  return connected && GetNamedPipeClientProcessId(pipe, &client) && client == worker->dwProcessId;
}

// The worker's command line is the pipe's name: an inheritable handle would also reach any child
// that another thread starts meanwhile. It has a hidden console of its own, which any linker that a
// driver starts shares. Its working directory is one that nobody will want to delete.
static bool spawn(const char *path, HANDLE pipe, wchar_t *name) {
  STARTUPINFOW startup = {sizeof startup, .dwFlags = STARTF_FORCEOFFFEEDBACK};
  PROCESS_INFORMATION worker;
  wchar_t folder[MAX_PATH];
  if (!GetSystemDirectoryW(folder, TFCL_COUNT(folder)) ||
      !CreateProcessW(tfcl_widen_path(path).text, name, NULL, NULL, FALSE,
                      CREATE_NO_WINDOW | CREATE_UNICODE_ENVIRONMENT, NULL, folder, &startup,
                      &worker))
    return false;
  bool accepted = accept_worker(pipe, &worker);
  if (!accepted) TerminateProcess(worker.hProcess, 1);
  CloseHandle(worker.hThread), CloseHandle(worker.hProcess);
  return accepted;
}

int tfcl_start_worker_process(const char *path) {
  uint64_t random = 0;
  wchar_t name[64];
  tfcl_get_entropy(&random, sizeof random);
  (void)swprintf(name, TFCL_COUNT(name), PIPE_PREFIX L"%lu-%llx", GetCurrentProcessId(), random);
  HANDLE pipe = CreateNamedPipeW(
      name, PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | FILE_FLAG_FIRST_PIPE_INSTANCE,
      PIPE_TYPE_BYTE | PIPE_REJECT_REMOTE_CLIENTS, 1, PIPE_BYTES, PIPE_BYTES, 0, NULL);
  if (pipe == INVALID_HANDLE_VALUE) return TFCL_NO_SOCKET;
  return spawn(path, pipe, name) ? HandleToLong(pipe) : (CloseHandle(pipe), TFCL_NO_SOCKET);
}

// A driver's build cannot be cancelled, and its DLL may hang in an orderly exit.
static _Noreturn void terminate(void) {
  for (;;) TerminateProcess(GetCurrentProcess(), 0);
}

static void exit_on_disconnect(void) {
  while (PeekNamedPipe(caller, NULL, 0, NULL, NULL, NULL)) Sleep(WATCH_MS);
  terminate();
}

// The job's only handle closes with this process, which ends its children.
static void join_own_job(void) {
  HANDLE job = CreateJobObjectW(NULL, NULL);
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {.BasicLimitInformation.LimitFlags =
                                                     JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE |
                                                     JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION};
  if (job &&
      SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits))
    AssignProcessToJobObject(job, GetCurrentProcess());
}

static bool is_worker;
bool tfcl_is_worker(void) { return is_worker; }

_Noreturn void tfcl_run_as_worker(void (*serve)(void)) {
  is_worker = true;
  SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);  // A crash must open no dialog.
  if (wcsncmp(GetCommandLineW(), PIPE_PREFIX, wcslen(PIPE_PREFIX)) != 0) terminate();
  caller = CreateFileW(GetCommandLineW(), GENERIC_READ | GENERIC_WRITE, 0, NULL, OPEN_EXISTING,
                       FILE_FLAG_OVERLAPPED, NULL);
  join_own_job();
  if (tfcl_start_thread(exit_on_disconnect)) serve();
  terminate();
}

static bool transfer(int socket, bool sending, char *bytes, size_t length) {
  HANDLE pipe = pipe_of(socket), event = CreateEventW(NULL, TRUE, FALSE, NULL);
  while (event && length) {
    OVERLAPPED request = {.hEvent = event};
    DWORD wanted = (DWORD)tfcl_min_i64((int64_t)length, PIPE_BYTES), transferred;
    bool done = sending ? WriteFile(pipe, bytes, wanted, NULL, &request)
                        : ReadFile(pipe, bytes, wanted, NULL, &request);
    if (!done && GetLastError() != ERROR_IO_PENDING) break;
    if (!GetOverlappedResult(pipe, &request, &transferred, TRUE) || !transferred) break;
    bytes += transferred, length -= transferred;
  }
  if (event) CloseHandle(event);
  return !length;
}

bool tfcl_send_bytes(int socket, const void *bytes, size_t length) {
  return socket != TFCL_NO_SOCKET && transfer(socket, true, (char *)bytes, length);
}

bool tfcl_receive_bytes(int socket, void *bytes, size_t length) {
  return socket != TFCL_NO_SOCKET && transfer(socket, false, bytes, length);
}

void tfcl_close_socket(int socket) {
  DisconnectNamedPipe(pipe_of(socket));
  CloseHandle(pipe_of(socket));
}

// A read of no bytes completes once there are some, or the pipe is broken.
uint32_t tfcl_await_sockets(const int *sockets, int count, int milliseconds) {
  OVERLAPPED reads[TFCL_MAX_SOCKETS] = {0};
  HANDLE events[TFCL_MAX_SOCKETS] = {0};
  uint32_t ready = 0, pending = 0;
  DWORD unused;
  for (int i = 0; i < count; i++) {
    events[i] = reads[i].hEvent = CreateEventW(NULL, TRUE, FALSE, NULL);
    bool waits = events[i] && !ReadFile(pipe_of(sockets[i]), &unused, 0, NULL, &reads[i]) &&
                 GetLastError() == ERROR_IO_PENDING;
    *(waits ? &pending : &ready) |= 1U << i;
  }
  if (!count) Sleep(milliseconds);
  if (count && !ready) WaitForMultipleObjects(count, events, FALSE, milliseconds);
  for (int i = 0; i < count; i++) {
    if (tfcl_has_bit(pending, i)) {
      CancelIoEx(pipe_of(sockets[i]), &reads[i]);
      if (GetOverlappedResult(pipe_of(sockets[i]), &reads[i], &unused, TRUE) ||
          GetLastError() != ERROR_OPERATION_ABORTED)
        ready |= 1U << i;
    }
    if (events[i]) CloseHandle(events[i]);
  }
  return ready;
}
