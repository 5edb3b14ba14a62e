// profiler.c: gives TensorFlow's profiler a plane for each device, with its kernels and copies.
#include <inttypes.h>
#include <string.h>

#include "base/system.h"
#include "device/timeline.h"
#include "plugin/api/node_def.h"
#include "plugin/device/device.h"

enum { KERNEL_DETAILS = 1, COPY_DETAILS };

// TensorFlow runs one profile at a time.
static struct {
  int64_t start;
  tfcl_arena arena;  // Owns `space`, from the end of a profile until it is collected.
  Tf__Space space;
} profile = {.space = TF__SPACE__INIT};

#define MESSAGE(type, initial) \
  ((type *)tfcl_arena_copy(&profile.arena, &(type)initial, sizeof(type)))

static Tf__Space__Name *new_name(int64_t id, const char *name) {
  Tf__Space__Name *entry = MESSAGE(Tf__Space__Name, TF__SPACE__NAME__INIT);
  entry->value = MESSAGE(Tf__Space__Name__Value, TF__SPACE__NAME__VALUE__INIT);
  entry->id = entry->value->id = id;
  entry->value->name = tfcl_format(&profile.arena, "%s", name);
  return entry;
}

// The details are in the form that XProf reads for CUDA.
static Tf__Space__Event *new_event(const tfcl_span *span, int name) {
  const int64_t *items = span->grid.items, *group = span->grid.group;
  Tf__Space__Stat *details = MESSAGE(Tf__Space__Stat, TF__SPACE__STAT__INIT);
  details->name = span->bytes ? COPY_DETAILS : KERNEL_DETAILS;
  details->text = span->bytes ? tfcl_format(&profile.arena, "num_bytes:%" PRId64, span->bytes)
                              : tfcl_format(&profile.arena, "grid:%d,%d,%d block:%d,%d,%d",
                                            (int)(items[0] / group[0]), (int)(items[1] / group[1]),
                                            (int)(items[2] / group[2]), (int)group[0],
                                            (int)group[1], (int)group[2]);
  Tf__Space__Event *event = MESSAGE(Tf__Space__Event, TF__SPACE__EVENT__INIT);
  event->name = name;
  event->start_picoseconds = 1000 * (span->start - profile.start);
  event->picoseconds = 1000 * (span->end - span->start);
  event->stat = details;
  return event;
}

typedef struct {
  const tfcl_device *device;
  tfcl_span *spans;
  int count;
} recording;

static tfcl_status add_plane(tfcl_arena *scratch, void *context) {
  const recording *r = context;
  tfcl_arena *arena = &profile.arena;
  Tf__Space__Line *line = MESSAGE(Tf__Space__Line, TF__SPACE__LINE__INIT);
  line->id = 1, line->start_nanoseconds = profile.start;
  line->name = tfcl_format(arena, "Stream #1(%s)", r->device->name);
  line->events = TFCL_NEW(arena, Tf__Space__Event *, line->n_events = r->count);
  TFCL_LIST(Tf__Space__Name *) names = {0};
  tfcl_map by_name = {.arena = scratch};
  for (int i = 0; i < r->count; i++) {
    const char *name = r->spans[i].name;
    int id = tfcl_map_add(&by_name, name, strlen(name), names.count + 1);
    if (id > names.count) TFCL_PUSH(arena, names, new_name(id, name));
    line->events[i] = new_event(&r->spans[i], id);
  }
  Tf__Space__Plane *plane = MESSAGE(Tf__Space__Plane, TF__SPACE__PLANE__INIT);
  // XProf analyses only the planes of GPUs and TPUs.
  plane->name = tfcl_format(arena, "/device:GPU:%d", r->device->number);
  plane->id = r->device->number, plane->line = line;
  plane->event_names = names.at, plane->n_event_names = names.count;
  Tf__Space__Name *stats[] = {new_name(KERNEL_DETAILS, "kernel_details"),
                              new_name(COPY_DETAILS, "memcpy_details")};
  plane->stat_names = tfcl_arena_copy(arena, stats, sizeof stats);
  plane->n_stat_names = TFCL_COUNT(stats);
  TFCL_LIST(Tf__Space__Plane *) planes = {profile.space.planes, (int)profile.space.n_planes,
                                          (int)profile.space.n_planes};
  TFCL_PUSH(arena, planes, plane);
  profile.space.planes = planes.at, profile.space.n_planes = planes.count;
  return TFCL_OK;
}

static void forget(void) {
  tfcl_arena_release(&profile.arena);
  profile.space = (Tf__Space)TF__SPACE__INIT;
}

static int devices_of(const TP_Profiler *profiler, tfcl_device **devices) {
  return tfcl_equal(profiler->device_type, TFCL_DEVICE_TYPE) ? tfcl_offered_devices(devices) : 0;
}

// Any error is only reported after all the devices have had their turn.
static void keep_first(tfcl_status failure, TF_Status *status) {
  if (failure && tf.GetCode(status) == TF_OK)
    tfcl_give_status(failure, status);
  else
    tfcl_status_free(failure);
}

static void start(const TP_Profiler *profiler, TF_Status *status) {
  tfcl_device *devices;
  int count = devices_of(profiler, &devices);
  if (count) forget(), profile.start = tfcl_wall_nanoseconds();
  for (int i = 0; i < count; i++) keep_first(tfcl_start_timeline(&devices[i]), status);
}

static void stop(const TP_Profiler *profiler, TF_Status *status) {
  tfcl_device *devices;
  for (int i = 0, count = devices_of(profiler, &devices); i < count; i++) {
    recording r = {&devices[i]};
    keep_first(tfcl_stop_timeline(&devices[i], &r.spans, &r.count), status);
    if (r.count) keep_first(tfcl_with_arena(add_plane, &r), status);
    tfcl_free_spans(r.spans, r.count);
  }
}

// TensorFlow asks for the size first, with no buffer.
static void collect(const TP_Profiler *profiler, uint8_t *buffer, size_t *size, TF_Status *status) {
  (void)status;
  tfcl_device *devices;
  *size = devices_of(profiler, &devices) ? tf__space__get_packed_size(&profile.space) : 0;
  if (!buffer || !*size) return;
  tf__space__pack(&profile.space, buffer);
  forget();
}

void tfcl_fill_profiler(TP_ProfilerFns *functions) {
  functions->struct_size = TP_PROFILER_FNS_STRUCT_SIZE;
  functions->start = start;
  functions->stop = stop;
  functions->collect_data_xspace = collect;
}
