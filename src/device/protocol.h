// protocol.h: the messages between tfcl and a builder, over a socket. Both ends are from one build.
//
// A builder that can serve a request says ACCEPTED, and later answers or says FAILED; one that
// cannot hangs up.
#pragma once

#include "base/arena.h"

typedef enum {
  // No message.
  TFCL_DISCONNECTED,  // The other end has gone.
  TFCL_TIMED_OUT,     // The time is up.

  // Requests.
  TFCL_LIST_DRIVER,   // A library's name. The answer is DEVICES.
  TFCL_CHECK_DEVICE,  // A tfcl_check_request. The answer is VERDICT.
  TFCL_BUILD_FOR,     // A tfcl_device, followed by SOURCE. The answer is BINARY.
  TFCL_SOURCE,

  // Answers.
  TFCL_ACCEPTED,
  TFCL_DEVICES,             // An array of tfcl_device.
  TFCL_CONFORMANCE_RESULT,  // A tfcl_conformance_result.
  TFCL_BINARY,
  TFCL_FAILED,  // The error's text.
} tfcl_message_kind;

typedef struct {
  tfcl_message_kind kind;
  size_t length;
  char *bytes;  // Followed by a zero, and aligned for any type.
} tfcl_message;

// Returns the socket of a new builder, or TFCL_NO_SOCKET, which below counts as one that has gone.
int tfcl_start_worker(void);

// Returns false if the other end has gone.
bool tfcl_send(int socket, tfcl_message_kind kind, const void *bytes, size_t length);
tfcl_message tfcl_receive(int socket, tfcl_arena *arena);

// Waits for a message only until tfcl_now() reaches the deadline.
tfcl_message tfcl_receive_by(int socket, tfcl_arena *arena, double deadline);
