// device.h: OpenCL devices: discovery, memory, the command queue, programs and kernels.
// Thread-safe. Devices live as long as the process.
#pragma once

#include "base/map.h"
#include "plan/plan.h"
#include "plan/target.h"

// Everything but the source that determines a binary. Devices with equal compilers share binaries.
typedef struct {
  char device[512], driver[512], options[128], tfcl[32];  // `tfcl` is tfcl's version.
  tfcl_fingerprint fingerprint;                           // Of the members above.
} tfcl_compiler;

enum { TFCL_MAX_DEVICES = 64, TFCL_LIBRARIES_LENGTH = 4096 };
enum { TFCL_AMD = 0x1002, TFCL_INTEL = 0x8086, TFCL_NVIDIA = 0x10de };  // PCI vendor IDs.

// In the order of preference.
typedef enum {
  TFCL_DISCRETE_GPU,
  TFCL_INTEGRATED_GPU,
  TFCL_CPU_DEVICE,
  TFCL_OTHER_DEVICE
} tfcl_device_kind;

// What any process needs to open the device.
typedef struct {
  char driver[TFCL_MAX_PATH];             // The driver's library.
  char libraries[TFCL_LIBRARIES_LENGTH];  // It and those that it loads, one path per line.
  int index;                              // Among that driver's devices.
  int64_t address;                        // On the PCI bus, or 0 if that is not known.
  bool is_direct;                         // The library is no ICD: see opencl.h.
} tfcl_device_origin;

// A device's description. Another process may be sent all but its pointers.
typedef struct tfcl_device {
  int number;       // Its index in tfcl_list_devices(), or -1.
  int found_index;  // That in tfcl_found_device(), by which TFCL_DEVICES selects it.
  char name[256], vendor[256], platform[256];
  char board[256];  // The product name, under AMD's driver, whose `name` is only the chip's.
  int64_t vendor_id;
  tfcl_device_kind kind;
  int language;  // Its version of OpenCL C, times ten.
  bool is_gpu, is_mesa, is_pocl, is_direct3d, has_float64;
  bool compiles_only;  // Its driver runs no kernels, and serves to inspect them.
  int64_t memory;      // The most bytes that tfcl will allocate.
  tfcl_target target;
  tfcl_compiler compiler;
  tfcl_device_origin origin;
  tfcl_status rejected;  // Why it is not used, although the settings select it; or null.
  // Why the vendor path may not be used, or null. Without this function, all of the target's may.
  const char *(*path_fault)(struct tfcl_device *device, tfcl_vendor_path path);
  // If not null, is given each graph that is compiled, as its `unsplit` listing.
  void (*on_compile)(struct tfcl_device *device, const tfcl_target *target,
                     const tfcl_graph *graph);
  struct tfcl_driver *driver;
} tfcl_device;

// Lists, in order, the devices that the settings select and that pass `check`, if not null. The
// first call discovers them, without loading a driver in this process. Returns null, or if `count`
// is 0 the reason and a remedy. Every other driver or device that is skipped gives a warning.
typedef tfcl_status tfcl_device_check(tfcl_device *device);
const char *tfcl_list_devices(tfcl_device_check *check, tfcl_device **devices, int *count);

// After listing: the `count` that it gave, and the first of those devices with float64, or null.
int tfcl_device_count(void);
tfcl_device *tfcl_device_with_float64(void);

// After listing: each discovered device, selected or not, for display only. Null after the last.
const tfcl_device *tfcl_found_device(int index);

// For a worker, instead of listing: registers a device that the caller has sent.
tfcl_device *tfcl_adopt_device(tfcl_device *described);

// For a worker that has loaded one driver: sets `origin->libraries` to those loaded so far.
void tfcl_record_loaded_libraries(tfcl_device_origin *origin);

// Whether this process was forked from one that had loaded a driver, and so can use no device.
bool tfcl_is_forked(void);

// Prepares the device for all the functions below. Idempotent.
tfcl_status tfcl_open_device(tfcl_device *device);

// Memory is addressed as TensorFlow expects: an address may be offset like a pointer, but the host
// cannot read it. No two devices share an address.

// Reserves `bytes` at a page-aligned address. Fails with RESOURCE_EXHAUSTED, naming the sizes.
tfcl_status tfcl_alloc(tfcl_device *device, int64_t bytes, void **address);

// A small block that is committed at its first use, which may then fail. Returns null on failure.
void *tfcl_alloc_lazily(tfcl_device *device, int64_t bytes);

// Safe while queued work still uses the block.
void tfcl_free(void *address);

int64_t tfcl_allocated_bytes(const tfcl_device *device);

// A number that stays the same for this memory until something writes to it. The copies below note
// their own writes; whoever enqueues a kernel notes its results.
uint64_t tfcl_version_of(const void *address, int64_t bytes);
void tfcl_note_write(const void *address, int64_t bytes);

// Each device has one in-order queue. A driver may report a command's failure at any later call, so
// after such an error the device is lost, and every function here fails.

// `source` may be reused on return, although the device may receive the bytes later.
tfcl_status tfcl_upload(void *address, const void *source, int64_t bytes);

// Blocks until the bytes have arrived.
tfcl_status tfcl_download(void *destination, const void *address, int64_t bytes);

// Likewise for memory that no deferred work writes, which it therefore overtakes.
tfcl_status tfcl_download_now(void *destination, const void *address, int64_t bytes);

// The addresses may be on different devices.
tfcl_status tfcl_copy(void *destination, const void *source, int64_t bytes);
tfcl_status tfcl_fill(void *address, const void *pattern, int pattern_bytes, int64_t bytes);

// Waits for all that has been queued.
tfcl_status tfcl_finish(tfcl_device *device);

typedef struct tfcl_program *tfcl_program;
typedef struct tfcl_kernel *tfcl_kernel;

typedef struct {
  void *bytes;
  size_t length;
} tfcl_blob;

// Builds in this process; see also workers.h.
tfcl_status tfcl_build_program(tfcl_device *device, const char *source, tfcl_program *program);

// The binary must be intact: drivers crash on a corrupt one.
tfcl_status tfcl_load_program(tfcl_device *device, tfcl_blob binary, tfcl_program *program);

// Empty if the driver gives none.
tfcl_blob tfcl_binary_of(tfcl_arena *arena, tfcl_program program);

// A kernel retains its program, and a queued command its kernel. Releasing null does nothing.
tfcl_status tfcl_make_kernel(tfcl_program program, const char *name, tfcl_kernel *kernel);
tfcl_program tfcl_program_of(tfcl_kernel kernel);
void tfcl_release_program(tfcl_program program);
void tfcl_release_kernel(tfcl_kernel kernel);

// The program's dispatcher, for one of its kernels. The operands that this lacks stay null.
tfcl_status tfcl_make_dispatcher(const tfcl_device *device, tfcl_program program,
                                 tfcl_kernel *kernel);

// The kernel's maximum work-group size, which may be less than the device's.
int64_t tfcl_kernel_max_group_size(const tfcl_device *device, tfcl_kernel kernel);

// Fails if the launch exceeds the work-group or local memory limits, which may crash a driver.
tfcl_status tfcl_check_launch(const tfcl_device *device, tfcl_kernel kernel,
                              const tfcl_launch *launch);

// Enqueues a kernel with its operands at these addresses. It may not start before tfcl_flush().
tfcl_status tfcl_enqueue(tfcl_device *device, tfcl_kernel kernel, const tfcl_launch *launch,
                         void *const *operands, int64_t counter);

// Ends a run of `launches` launches. Submits the queued commands, unless they are too cheap to wake
// a CPU device for, and blocks if the host is too far ahead of the device.
tfcl_status tfcl_flush(tfcl_device *device, int launches);
