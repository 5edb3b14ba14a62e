// task_loop.cl: shares a launch's tasks among a processor's cores as they come free. A driver hands out
// work-groups in large runs, so a core that is slow or starts late would keep the others waiting.
// There is a group for each task, and each draws tasks until none is left. That makes twice as
// many draws as tasks, and the last one clears the counter for the next launch.
const uint tasks = get_global_size(0);
uint task;
while ((task = atomic_inc(tfcl_draws)) < tasks) {
  $CALLS;
}
if (task == 2 * tasks - 1) atomic_xchg(tfcl_draws, 0);
