// init.c: the entry points that TensorFlow calls, in this order, when it loads the plugin.
//
// An error status from any of them would abort the process. So a failure only prints a warning and
// leaves the plugin idle: it registers a platform with another name and no devices.
#include <string.h>

#include "base/log.h"
#include "plugin/device/device.h"
#include "plugin/grappler/pass.h"
#include "plugin/kernels/op_kernel.h"
#include "plugin/lowering/lowering.h"
#include "runtime/autotune/tunings.h"

static struct {
  int loads;     // TensorFlow loads a plugin once for each path that leads to it.
  bool has_ops;  // Custom ops run on the CPU even if there is no device.
  char idle_names[26][sizeof "TFCL_IDLE_A"];
  const char *name;  // The platform name and device type for the current load.
} plugin;

static void initialize(void) {
  if (tfcl_get_settings()->disable) return;
  tfcl_status status = tfcl_load_tensorflow();
  if (status == TFCL_OK) status = tfcl_define_ops();
  if (status == TFCL_OK) status = TFCL_WITH_ARENA(tfcl_load_tf_ops);
  plugin.has_ops = status == TFCL_OK;
  if (plugin.has_ops) tfcl_load_kernel_path(), tfcl_check_replacements();
  tfcl_device *devices = NULL;
  int count = 0;
  const char *problem = status ? status->message : tfcl_list_tuned_devices(&devices, &count);
  tfcl_set_visible_devices(devices, count);
  if (problem) tfcl_warn("%s. TensorFlow will run without an OpenCL device.", problem);
  tfcl_status_free(status);
  for (int i = 0; i < count; i++)
    tfcl_log(TFCL_LOG_COMPILES, "device %d is %s, with the %s schedule", i, devices[i].name,
             devices[i].target.schedule == TFCL_SCHEDULE_CPU ? "cpu" : "gpu");
}

static void destroy_platform(SP_Platform *platform) { (void)platform; }
static void destroy_platform_fns(SP_PlatformFns *functions) { (void)functions; }

TFCL_EXPORT void SE_InitPlugin(SE_PlatformRegistrationParams *params, TF_Status *status) {
  (void)status;
  int load = plugin.loads++;
  if (load == 0) initialize();
  char *idle_name = plugin.idle_names[load % TFCL_COUNT(plugin.idle_names)];
  memcpy(idle_name, "TFCL_IDLE_A", sizeof *plugin.idle_names);
  idle_name[strlen(idle_name) - 1] = (char)('A' + load % TFCL_COUNT(plugin.idle_names));
  plugin.name = load == 0 && tfcl_visible_device(0) ? TFCL_DEVICE_TYPE : idle_name;

  params->platform->struct_size = SP_PLATFORM_STRUCT_SIZE;
  params->platform->name = params->platform->type = plugin.name;
  params->platform->use_bfc_allocator = params->platform->force_memory_growth = true;
  tfcl_init_platform_fns(params->platform_fns);
  params->destroy_platform = destroy_platform;
  params->destroy_platform_fns = destroy_platform_fns;
}

TFCL_EXPORT void TF_InitKernel(void) {
  if (plugin.loads != 1 || !plugin.has_ops) return;
  tfcl_status status = TFCL_WITH_ARENA(tfcl_register_kernels);
  if (status == TFCL_OK) return;
  tfcl_warn("%s. TensorFlow will run without an OpenCL device.", status->message);
  tfcl_status_free(status);
  tfcl_set_visible_devices(NULL, 0);
}

TFCL_EXPORT void TF_InitGraph(TP_OptimizerRegistrationParams *params, TF_Status *status) {
  (void)status;
  params->struct_size = TP_OPTIMIZER_REGISTRATION_PARAMS_STRUCT_SIZE;
  params->optimizer_configs->struct_size = TP_OPTIMIZER_CONFIGS_STRUCT_SIZE;
  params->optimizer->struct_size = TP_OPTIMIZER_STRUCT_SIZE;
  params->device_type = plugin.name;
  params->optimizer->optimize_func = tfcl_optimize_graph;
}

static void destroy_profiler(TP_Profiler *profiler) { (void)profiler; }
static void destroy_profiler_fns(TP_ProfilerFns *functions) { (void)functions; }

TFCL_EXPORT void TF_InitProfiler(TF_ProfilerRegistrationParams *params, TF_Status *status) {
  (void)status;
  params->struct_size = TF_PROFILER_REGISTRATION_PARAMS_STRUCT_SIZE;
  params->profiler->struct_size = TP_PROFILER_STRUCT_SIZE;
  params->profiler->device_type = plugin.name;
  tfcl_init_profiler_fns(params->profiler_fns);
  params->destroy_profiler = destroy_profiler;
  params->destroy_profiler_fns = destroy_profiler_fns;
}
