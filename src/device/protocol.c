// protocol.c: a message is its kind, its length and its bytes.
#include "device/protocol.h"

#include "base/system.h"

bool tfcl_send(int socket, tfcl_message_kind kind, const void *bytes, size_t length) {
  uint64_t header[] = {kind, length};
  return tfcl_send_bytes(socket, header, sizeof header) && tfcl_send_bytes(socket, bytes, length);
}

tfcl_message tfcl_receive(int socket, tfcl_arena *arena) {
  uint64_t header[2];
  if (!tfcl_receive_bytes(socket, header, sizeof header)) return (tfcl_message){TFCL_DISCONNECTED};
  tfcl_message message = {header[0], header[1], tfcl_arena_alloc(arena, header[1] + 1, 1)};
  return tfcl_receive_bytes(socket, message.bytes, message.length)
             ? message
             : (tfcl_message){TFCL_DISCONNECTED};
}

tfcl_message tfcl_receive_until(int socket, tfcl_arena *arena, double deadline) {
  enum { POLL_MS = 100 };
  while (socket != TFCL_NO_SOCKET && !tfcl_await_sockets(&socket, 1, POLL_MS))
    if (tfcl_now() > deadline) return (tfcl_message){TFCL_TIMED_OUT};
  return tfcl_receive(socket, arena);
}

int tfcl_start_worker(void) {
  char path[TFCL_MAX_PATH];
  bool found = !tfcl_is_worker() && tfcl_installed_path("tfcl-build" TFCL_PROGRAM_SUFFIX, path);
  return found ? tfcl_start_worker_process(path) : TFCL_NO_SOCKET;
}
