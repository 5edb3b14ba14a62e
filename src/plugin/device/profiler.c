// profiler.c: gives TensorFlow's profiler an XPlane per device, with its kernels and copies.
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
  Tf__XSpace space;
} profile = {.space = TF__XSPACE__INIT};

#define NEW_MESSAGE(type, initial) \
  ((type *)tfcl_arena_copy(&profile.arena, &(type)initial, sizeof(type)))

static Tf__XMetadataEntry *new_metadata(int64_t id, const char *name) {
  Tf__XMetadataEntry *entry = NEW_MESSAGE(Tf__XMetadataEntry, TF__XMETADATA_ENTRY__INIT);
  entry->value = NEW_MESSAGE(Tf__XMetadata, TF__XMETADATA__INIT);
  entry->id = entry->value->id = id;
  entry->value->name = tfcl_format(&profile.arena, "%s", name);
  return entry;
}

// The details are in the format that XProf parses for CUDA.
static Tf__XEvent *new_event(const tfcl_span *span, int metadata_id) {
  const int64_t *items = span->grid.items, *group = span->grid.group;
  Tf__XStat *details = NEW_MESSAGE(Tf__XStat, TF__XSTAT__INIT);
  details->metadata_id = span->bytes ? COPY_DETAILS : KERNEL_DETAILS;
  details->str_value =
      span->bytes
          ? tfcl_format(&profile.arena, "num_bytes:%" PRId64, span->bytes)
          : tfcl_format(&profile.arena, "grid:%d,%d,%d block:%d,%d,%d", (int)(items[0] / group[0]),
                        (int)(items[1] / group[1]), (int)(items[2] / group[2]), (int)group[0],
                        (int)group[1], (int)group[2]);
  Tf__XEvent *event = NEW_MESSAGE(Tf__XEvent, TF__XEVENT__INIT);
  event->metadata_id = metadata_id;
  event->offset_ps = 1000 * (span->start - profile.start);
  event->duration_ps = 1000 * (span->end - span->start);
  event->stat = details;
  return event;
}

static tfcl_status add_plane(tfcl_arena *scratch, const tfcl_device *device, const tfcl_span *spans,
                             int count) {
  tfcl_arena *arena = &profile.arena;
  Tf__XLine *line = NEW_MESSAGE(Tf__XLine, TF__XLINE__INIT);
  line->id = 1, line->timestamp_ns = profile.start;
  line->name = tfcl_format(arena, "Stream #1(%s)", device->name);
  line->events = TFCL_NEW(arena, Tf__XEvent *, line->n_events = count);
  TFCL_LIST(Tf__XMetadataEntry *) metadata = {0};
  tfcl_map by_name = {.arena = scratch};
  for (int i = 0; i < count; i++) {
    const char *name = spans[i].name;
    int id = tfcl_map_add(&by_name, name, strlen(name), metadata.count + 1);
    if (id > metadata.count) TFCL_PUSH(arena, metadata, new_metadata(id, name));
    line->events[i] = new_event(&spans[i], id);
  }
  Tf__XPlane *plane = NEW_MESSAGE(Tf__XPlane, TF__XPLANE__INIT);
  // XProf analyses only the planes of GPUs and TPUs.
  plane->name = tfcl_format(arena, "/device:GPU:%d", device->number);
  plane->id = device->number, plane->line = line;
  plane->event_metadata = metadata.at, plane->n_event_metadata = metadata.count;
  Tf__XMetadataEntry *stats[] = {new_metadata(KERNEL_DETAILS, "kernel_details"),
                                 new_metadata(COPY_DETAILS, "memcpy_details")};
  plane->stat_metadata = tfcl_arena_copy(arena, stats, sizeof stats);
  plane->n_stat_metadata = TFCL_COUNT(stats);
  TFCL_LIST(Tf__XPlane *) planes = {profile.space.planes, (int)profile.space.n_planes,
                                    (int)profile.space.n_planes};
  TFCL_PUSH(arena, planes, plane);
  profile.space.planes = planes.at, profile.space.n_planes = planes.count;
  return TFCL_OK;
}

static void reset_profile(void) {
  tfcl_arena_release(&profile.arena);
  profile.space = (Tf__XSpace)TF__XSPACE__INIT;
}

// An idle plugin's profiler has another device type, and so no devices.
static tfcl_device *device_of(const TP_Profiler *profiler, int index) {
  return tfcl_equal(profiler->device_type, TFCL_DEVICE_TYPE) ? tfcl_visible_device(index) : NULL;
}

// Records the first error, so that the caller can go on with the other devices.
static void keep_first_error(tfcl_status failure, TF_Status *status) {
  if (failure && tf.GetCode(status) == TF_OK)
    tfcl_status_to_tf(failure, status);
  else
    tfcl_status_free(failure);
}

static void start(const TP_Profiler *profiler, TF_Status *status) {
  if (device_of(profiler, 0)) reset_profile(), profile.start = tfcl_wall_nanoseconds();
  for (int i = 0; device_of(profiler, i); i++)
    keep_first_error(tfcl_start_timeline(device_of(profiler, i)), status);
}

static void stop(const TP_Profiler *profiler, TF_Status *status) {
  tfcl_device *device;
  for (int i = 0, count; (device = device_of(profiler, i)); i++) {
    tfcl_span *spans;
    keep_first_error(tfcl_stop_timeline(device, &spans, &count), status);
    if (count) keep_first_error(TFCL_WITH_ARENA(add_plane, device, spans, count), status);
    tfcl_free_spans(spans, count);
  }
}

// TensorFlow asks for the size first, with no buffer.
static void collect_data(const TP_Profiler *profiler, uint8_t *buffer, size_t *size,
                         TF_Status *status) {
  (void)status;
  *size = device_of(profiler, 0) ? tf__xspace__get_packed_size(&profile.space) : 0;
  if (!buffer || !*size) return;
  tf__xspace__pack(&profile.space, buffer);
  reset_profile();
}

void tfcl_init_profiler_fns(TP_ProfilerFns *functions) {
  functions->struct_size = TP_PROFILER_FNS_STRUCT_SIZE;
  functions->start = start;
  functions->stop = stop;
  functions->collect_data_xspace = collect_data;
}
