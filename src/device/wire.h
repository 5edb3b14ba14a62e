// wire.h: the messages between tfcl and a builder, over a socket. Both ends are from one build.
//
// A request is a DEVICE and a SOURCE. A builder that can serve it says ACCEPTED, and later BINARY
// or FAILED; one that cannot hangs up.
#pragma once

#include "base/arena.h"

typedef enum {
  TFCL_HUNG_UP,  // No message: the other end has gone.
  TFCL_DEVICE,   // The fingerprint of the device's compiler.
  TFCL_SOURCE,
  TFCL_ACCEPTED,
  TFCL_BINARY,
  TFCL_FAILED,  // The error's text.
} tfcl_message_kind;

typedef struct {
  tfcl_message_kind kind;
  size_t length;
  char *bytes;  // Followed by a zero.
} tfcl_message;

// Returns false if the other end has gone.
bool tfcl_send(int socket, tfcl_message_kind kind, const void *bytes, size_t length);
tfcl_message tfcl_receive(int socket, tfcl_arena *arena);
