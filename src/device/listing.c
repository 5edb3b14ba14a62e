// listing.c: both ends of listing a driver's devices.
#include "device/listing.h"

#include <stdio.h>
#include <string.h>

#include "base/system.h"
#include "device/opencl.h"
#include "device/protocol.h"

enum { PATIENCE_SECONDS = 20 };  // A driver that has to wake several cards takes a few.

tfcl_status tfcl_list_in_process(const char *library, tfcl_device *devices, int room, int *count) {
  tfcl_device_origin origin = {0};
  cl_device_id ids[TFCL_MAX_DEVICES];
  int offered;
  *count = 0;
  (void)snprintf(origin.driver, sizeof origin.driver, "%s", library);
  TFCL_RETURN_IF_ERROR(tfcl_open_driver(&origin, ids, &offered));
  if (tfcl_is_worker()) tfcl_note_opened_libraries(&origin);
  for (; origin.index < offered && *count < room; origin.index++)
    *count += tfcl_describe_device(ids[origin.index], &origin, &devices[*count]);
  return TFCL_OK;
}

typedef struct {
  tfcl_installed_driver *driver;
  int socket;
  double deadline;
  tfcl_device *devices;
  int room;
} listing;

static tfcl_status read_answer(tfcl_arena *scratch, void *context) {
  const listing *l = context;
  tfcl_installed_driver *driver = l->driver;
  tfcl_message answer = tfcl_receive_by(l->socket, scratch, l->deadline);
  // With no helper to be had, the risk has to be taken.
  if (answer.kind == TFCL_DISCONNECTED)
    return tfcl_list_in_process(driver->library, l->devices, l->room, &driver->devices);
  if (answer.kind == TFCL_ACCEPTED) answer = tfcl_receive_by(l->socket, scratch, l->deadline);
  if (answer.kind == TFCL_FAILED)
    return tfcl_error(TFCL_NOT_FOUND, "cannot be loaded (%s)", answer.bytes);
  driver->is_broken = answer.kind != TFCL_DEVICES;
  if (driver->is_broken)
    return tfcl_error(TFCL_INTERNAL, "%s when it is listed",
                      answer.kind == TFCL_TIMED_OUT ? "hangs" : "crashes");
  driver->devices = (int)tfcl_min_i64((int64_t)(answer.length / sizeof(tfcl_device)), l->room);
  memcpy(l->devices, answer.bytes, driver->devices * sizeof(tfcl_device));
  return TFCL_OK;
}

int tfcl_list_in_workers(tfcl_installed_driver *drivers, int count, tfcl_device *devices) {
  int sockets[TFCL_MAX_DRIVERS], found = 0;
  for (int i = 0; i < count; i++) {
    sockets[i] = tfcl_start_worker();
    tfcl_send(sockets[i], TFCL_LIST_DRIVER, drivers[i].library, strlen(drivers[i].library));
  }
  double deadline = tfcl_now() + PATIENCE_SECONDS;
  for (int i = 0; i < count; i++) {
    listing l = {&drivers[i], sockets[i], deadline, devices + found, TFCL_MAX_DEVICES - found};
    tfcl_status status = tfcl_with_arena(read_answer, &l);
    if (status)
      (void)snprintf(drivers[i].problem, sizeof drivers[i].problem, "%s", status->message);
    tfcl_status_free(status);
    if (sockets[i] != TFCL_NO_SOCKET) tfcl_close_socket(sockets[i]);
    found += drivers[i].devices;
  }
  return found;
}
