// listing.c: the worker's and the caller's sides of listing a driver's devices.
#include "device/listing.h"

#include <stdio.h>
#include <string.h>

#include "base/system.h"
#include "device/opencl.h"
#include "device/protocol.h"

enum { TIMEOUT_SECONDS = 20 };  // Waking several GPUs takes a driver a few seconds.

typedef struct {
  tfcl_installed_driver *at;
  int count;
} driver_list;

static void add_driver(void *context, const char *source, const char *library) {
  driver_list *list = context;
  for (int i = 0; i < list->count; i++)
    if (tfcl_equal(list->at[i].library, library)) return;
  if (list->count == TFCL_MAX_DRIVERS) return;
  tfcl_installed_driver *driver = &list->at[list->count++];
  (void)snprintf(driver->source, sizeof driver->source, "%s", source);
  (void)snprintf(driver->library, sizeof driver->library, "%s", library);
}

int tfcl_find_drivers(tfcl_installed_driver drivers[TFCL_MAX_DRIVERS]) {
  driver_list list = {drivers};
  tfcl_visit_drivers(add_driver, &list);
  return list.count;
}

tfcl_status tfcl_list_in_process(const char *library, tfcl_device *devices, int capacity,
                                 int *count) {
  tfcl_device_origin origin = {0};
  cl_device_id ids[TFCL_MAX_DEVICES];
  int id_count;
  *count = 0;
  (void)snprintf(origin.driver, sizeof origin.driver, "%s", library);
  TFCL_RETURN_IF_ERROR(tfcl_open_driver(&origin, ids, &id_count));
  if (tfcl_is_worker()) tfcl_record_loaded_libraries(&origin);
  for (; origin.index < id_count && *count < capacity; origin.index++)
    *count += tfcl_describe_device(ids[origin.index], &origin, &devices[*count]);
  return TFCL_OK;
}

static tfcl_status read_reply(tfcl_arena *scratch, tfcl_installed_driver *driver, int socket,
                              double deadline, tfcl_device *devices, int capacity) {
  tfcl_message reply = tfcl_receive_until(socket, scratch, deadline);
  // No worker could be started, so risk loading the driver in this process.
  if (reply.kind == TFCL_DISCONNECTED)
    return tfcl_list_in_process(driver->library, devices, capacity, &driver->devices);
  if (reply.kind == TFCL_ACCEPTED) reply = tfcl_receive_until(socket, scratch, deadline);
  if (reply.kind == TFCL_FAILED)
    return tfcl_error(TFCL_NOT_FOUND, "cannot be loaded (%s)", reply.bytes);
  driver->is_broken = reply.kind != TFCL_DEVICES;
  if (driver->is_broken)
    return tfcl_error(TFCL_INTERNAL, "%s when it is listed",
                      reply.kind == TFCL_TIMED_OUT ? "hangs" : "crashes");
  driver->devices = (int)tfcl_min_i64((int64_t)(reply.length / sizeof(tfcl_device)), capacity);
  memcpy(devices, reply.bytes, driver->devices * sizeof(tfcl_device));
  return TFCL_OK;
}

int tfcl_list_in_workers(tfcl_installed_driver *drivers, int count, tfcl_device *devices) {
  int sockets[TFCL_MAX_DRIVERS], found = 0;
  for (int i = 0; i < count; i++) {
    sockets[i] = tfcl_start_worker();
    tfcl_send(sockets[i], TFCL_LIST_DRIVER, drivers[i].library, strlen(drivers[i].library));
  }
  double deadline = tfcl_now() + TIMEOUT_SECONDS;
  for (int i = 0; i < count; i++) {
    tfcl_status status = TFCL_WITH_ARENA(read_reply, &drivers[i], sockets[i], deadline,
                                         devices + found, TFCL_MAX_DEVICES - found);
    if (status)
      (void)snprintf(drivers[i].problem, sizeof drivers[i].problem, "%s", status->message);
    tfcl_status_free(status);
    if (sockets[i] != TFCL_NO_SOCKET) tfcl_close_socket(sockets[i]);
    found += drivers[i].devices;
  }
  return found;
}
