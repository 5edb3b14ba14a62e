// protocol.h: the messages between tfcl and a compile worker. Both ends come from the same build.
//
// A worker sends ACCEPTED and later the reply or FAILED, or disconnects if it cannot serve.
#pragma once

#include "base/arena.h"

typedef enum {
  // Results of receiving that are not messages.
  TFCL_DISCONNECTED,
  TFCL_TIMED_OUT,

  // Requests.
  TFCL_LIST_DRIVER,   // A library's name. The reply is DEVICES.
  TFCL_CHECK_DEVICE,  // A tfcl_check_request. The reply is CONFORMANCE_RESULT.
  TFCL_BUILD_FOR,     // A tfcl_device, followed by SOURCE. The reply is BINARY.
  TFCL_SOURCE,

  // Replies.
  TFCL_ACCEPTED,
  TFCL_DEVICES,             // An array of tfcl_device.
  TFCL_CONFORMANCE_RESULT,  // A tfcl_conformance_result.
  TFCL_BINARY,
  TFCL_FAILED,  // The error's text.
} tfcl_message_kind;

typedef struct {
  tfcl_message_kind kind;
  size_t length;
  char *bytes;  // Null-terminated, and aligned for any type.
} tfcl_message;

// Returns a new worker's socket, or TFCL_NO_SOCKET, which acts as a disconnected socket below.
int tfcl_start_worker(void);

// Returns false if the peer has disconnected.
bool tfcl_send(int socket, tfcl_message_kind kind, const void *bytes, size_t length);
tfcl_message tfcl_receive(int socket, tfcl_arena *arena);

// Waits for a message only until tfcl_now() reaches the deadline.
tfcl_message tfcl_receive_until(int socket, tfcl_arena *arena, double deadline);
