// plugin.h: the parts that the entry points in init.c put together.
#pragma once

#include "plugin/tf.h"
#include "runtime/function.h"

#define TFCL_CLUSTER_OP "TfclCluster"

// The devices that TensorFlow is offered: none until the plugin has loaded, or if it cannot work.
int tfcl_offered_devices(tfcl_device **devices);

// stream.c. A stream is simply its device, which has one queue for all of them.
void tfcl_fill_platform(SP_PlatformFns *functions);

static inline tfcl_device *tfcl_device_of(SP_Stream stream) { return (tfcl_device *)stream; }

// registry.c: the cluster op, and a kernel for each op of the table in each of its types.
tfcl_status tfcl_register_kernels(tfcl_arena *scratch, void *unused);

// kernel.c and call.c: the one kernel behind all of those.
typedef struct {
  tfcl_function function;
  bool is_cluster;
  const char *refusal;    // If not null, the op is not built, and running it is this error.
  const char *fallbacks;  // For the trace: the host math in this cluster's graph.
  tfcl_arena arena;
} tfcl_op_kernel;

void *tfcl_create_kernel(TF_OpKernelConstruction *construction);
void tfcl_delete_kernel(void *kernel);
void tfcl_call_kernel(void *kernel, TF_OpKernelContext *context);

// fallbacks.c: whether the op computes, as opposed to passing on, storing or describing tensors.
bool tfcl_is_math(const char *op);

// pass.c: the graph pass.
void tfcl_optimize_graph(void *unused, const TF_Buffer *input, const TF_GrapplerItem *item,
                         TF_Buffer *output, TF_Status *status);
