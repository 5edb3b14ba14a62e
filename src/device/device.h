// device.h: OpenCL devices: finding them, their memory, their queue and their kernels.
// Any thread may call. Devices last as long as the process.
#pragma once

#include "base/map.h"
#include "plan/plan.h"
#include "plan/target.h"

// All that decides the binary for a source. Devices with equal compilers can share binaries.
typedef struct {
  char device[512], driver[512], options[128], tfcl[32];  // The last is tfcl's version.
  tfcl_fingerprint fingerprint;                           // Of the above.
} tfcl_compiler;

enum { TFCL_MAX_DEVICES = 64, TFCL_LIBRARIES_LENGTH = 4096 };
enum { TFCL_AMD = 0x1002, TFCL_INTEL = 0x8086, TFCL_NVIDIA = 0x10de };  // PCI's numbers for them.

// In the order of preference.
typedef enum {
  TFCL_DISCRETE_GPU,
  TFCL_INTEGRATED_GPU,
  TFCL_CPU_DEVICE,
  TFCL_OTHER_DEVICE
} tfcl_device_kind;

// What any process needs to open the device.
typedef struct {
  char driver[PATH_MAX];                  // Its library.
  char libraries[TFCL_LIBRARIES_LENGTH];  // That and those that it opens, a path on each line.
  int index;                              // Among that driver's devices.
  int64_t address;                        // On the PCI bus, or 0 if that is not known.
} tfcl_device_origin;

// All but the last two members may be sent to another process.
typedef struct {
  int number;  // Its place in tfcl_list_devices(), or -1.
  char name[256], vendor[256], platform[256];
  char board[256];  // AMD's own driver has the product's name here, and only the chip's in `name`.
  int64_t vendor_id;
  tfcl_device_kind kind;
  int language;  // Its version of OpenCL C, times ten.
  bool is_gpu, is_mesa, has_float64;
  int64_t memory;  // The most that tfcl will allocate.
  tfcl_target target;
  tfcl_compiler compiler;
  tfcl_device_origin origin;
  tfcl_status rejected;  // Why it is not used, although it would have been chosen; or null.
  struct tfcl_driver *driver;
} tfcl_device;

// The devices that the settings select, in their order. The first call looks for them, but opens no
// driver in this process. If there are none, `count` is 0 and the answer is the reason, with its
// cure; otherwise the answer is null. Each other driver or device that is left out costs a warning.
const char *tfcl_list_devices(tfcl_device **devices, int *count);

// The same. If this is the first call, a device is chosen only if it passes the check.
typedef tfcl_status tfcl_device_check(tfcl_device *device);
const char *tfcl_list_checked_devices(tfcl_device_check *check, tfcl_device **devices, int *count);

// After that: each device that was found, selected or not, only to be described. Then null.
const tfcl_device *tfcl_found_device(int index);

// For a helper, in place of listing: makes a device that its caller has sent one of its own.
tfcl_device *tfcl_adopt_device(tfcl_device *described);

// For a helper that has opened one driver: sets `libraries` to what has been opened so far.
void tfcl_note_opened_libraries(tfcl_device_origin *origin);

// Whether this process was forked from one that had opened a device. Then it can use none.
bool tfcl_is_forked(void);

// Makes the device ready for everything below. It may be called again.
tfcl_status tfcl_open_device(tfcl_device *device);

// Memory is addressed as TensorFlow expects: an address may be offset like a pointer, but the host
// cannot read it. No two devices share an address.

// Reserves `bytes` at a page-aligned address. Fails with RESOURCE_EXHAUSTED, naming the sizes.
tfcl_status tfcl_alloc(tfcl_device *device, int64_t bytes, void **address);

// A small block whose memory is taken at its first use, which may fail instead. Or null.
void *tfcl_alloc_lazily(tfcl_device *device, int64_t bytes);

// Safe while queued work still uses the block.
void tfcl_free(void *address);

int64_t tfcl_allocated_bytes(const tfcl_device *device);

// Each device has one queue, which runs in order. A driver may report the failure of a command at
// any later call, so after such an error the device is lost, and everything here fails.

// Has read `source` when it returns; the device may get the bytes later.
tfcl_status tfcl_upload(void *address, const void *source, int64_t bytes);

// Waits for the bytes.
tfcl_status tfcl_download(void *destination, const void *address, int64_t bytes);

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

// Builds in this process; see also builders.h.
tfcl_status tfcl_build_program(tfcl_device *device, const char *source, tfcl_program *program);

// Drivers trust a binary, and crash on a damaged one.
tfcl_status tfcl_load_program(tfcl_device *device, tfcl_blob binary, tfcl_program *program);

// Empty if the driver gives none.
tfcl_blob tfcl_binary_of(tfcl_arena *arena, tfcl_program program);

// A kernel keeps its program alive, and queued work its kernel. Either may be null when released.
tfcl_status tfcl_make_kernel(tfcl_program program, const char *name, tfcl_kernel *kernel);
tfcl_program tfcl_program_of(tfcl_kernel kernel);
void tfcl_release_program(tfcl_program program);
void tfcl_release_kernel(tfcl_kernel kernel);

// The most work-items that a group of this kernel may have, which may be fewer than the device's.
int64_t tfcl_group_limit(const tfcl_device *device, tfcl_kernel kernel);

// Whether the device has room for the kernel's groups and local memory. Drivers may crash if not.
tfcl_status tfcl_check_launch(const tfcl_device *device, tfcl_kernel kernel,
                              const tfcl_launch *launch);

// Queues a kernel with its operands at these addresses. It may not start before tfcl_flush().
tfcl_status tfcl_enqueue(tfcl_device *device, tfcl_kernel kernel, const tfcl_launch *launch,
                         void *const *operands);

// Starts what has been queued, unless that is too little to wake a processor for, and waits if the
// host is too far ahead of the device. It ends a piece of work that had that many launches.
tfcl_status tfcl_flush(tfcl_device *device, int launches);
