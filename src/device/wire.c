// wire.c: a message is its kind, its length and its bytes.
#include "device/wire.h"

#include <errno.h>
#include <sys/socket.h>

static bool transfer(int socket, bool sending, char *bytes, size_t length) {
  while (length) {
    ssize_t moved =
        sending ? send(socket, bytes, length, MSG_NOSIGNAL) : recv(socket, bytes, length, 0);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return false;
    bytes += moved, length -= moved;
  }
  return true;
}

bool tfcl_send(int socket, tfcl_message_kind kind, const void *bytes, size_t length) {
  uint64_t header[] = {kind, length};
  return transfer(socket, true, (char *)header, sizeof header) &&
         transfer(socket, true, (char *)bytes, length);
}

tfcl_message tfcl_receive(int socket, tfcl_arena *arena) {
  uint64_t header[2];
  if (!transfer(socket, false, (char *)header, sizeof header)) return (tfcl_message){TFCL_HUNG_UP};
  tfcl_message message = {header[0], header[1], tfcl_arena_alloc(arena, header[1] + 1, 1)};
  return transfer(socket, false, message.bytes, message.length) ? message
                                                                : (tfcl_message){TFCL_HUNG_UP};
}
