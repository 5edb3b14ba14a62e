// task_loop.cl: dynamic scheduling of a launch's tasks over a CPU's cores. A driver hands out
// work-groups in large batches, so a core that is slow or starts late would delay the launch. There
// is a work-group per task, and each takes tasks from a counter until none is left. That makes
// twice as many increments as tasks, and the last one resets the counter for the next launch.
const uint tasks = get_global_size(0);
uint task;
while ((task = atomic_inc(tfcl_task_counter)) < tasks) {
  $CALLS;
}
if (task == 2 * tasks - 1) atomic_xchg(tfcl_task_counter, 0);
