// drivers.c: finds OpenCL drivers through ICD vendor files and the loaders' environment variables,
// and undoes what loading one does to the process.
#include "base/linux/drivers.h"

#include <errno.h>
#include <glob.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

typedef struct {
  tfcl_driver_visitor *visit;
  void *context;
  int count;
} driver_list;

static void add_library(driver_list *s, const char *source, const char *library) {
  if (*library) s->visit(s->context, source, library), s->count++;
}

static void add_vendor_file(driver_list *s, const char *path) {
  char library[TFCL_MAX_PATH];
  FILE *file = fopen(path, "re");
  if (!file) return;
  if (fgets(library, sizeof library, file)) {
    library[strcspn(library, "\r\n")] = '\0';
    add_library(s, path, library);
  }
  (void)fclose(file);
}

// Returns whether any file matches.
static bool add_vendor_files(driver_list *s, const char *dir, const char *pattern) {
  char path[TFCL_MAX_PATH];
  glob_t found = {0};
  bool matched = snprintf(path, sizeof path, "%s/%s", dir, pattern) < (int)sizeof path &&
                 glob(path, 0, NULL, &found) == 0;
  for (size_t i = 0; matched && i < found.gl_pathc; i++) add_vendor_file(s, found.gl_pathv[i]);
  globfree(&found);
  return matched;
}

// OCL_ICD_VENDORS names a directory of vendor files, one such file, or a library.
static void add_icd_vendors(driver_list *s, const char *dir, const char *icd_vendors) {
  tfcl_file_info file;
  tfcl_status_free(tfcl_stat_file(icd_vendors, &file));
  const char *suffix = strrchr(icd_vendors, '.');
  if (file.exists && !file.is_regular)
    add_vendor_files(s, icd_vendors, "*.icd");
  else if (!suffix || !tfcl_equal(suffix, ".icd"))
    add_library(s, icd_vendors, icd_vendors);
  else if (!add_vendor_files(s, dir, icd_vendors))
    add_vendor_file(s, icd_vendors);
}

// The first libOpenCL.so.1 there may be a driver itself.
static void add_from_library_path(driver_list *s) {
  const char *dirs = getenv("LD_LIBRARY_PATH");
  tfcl_file_info file = {0};
  for (char dir[TFCL_MAX_PATH - 64], path[TFCL_MAX_PATH];
       dirs && !file.exists && tfcl_next_field(&dirs, ":", dir, sizeof dir);) {
    (void)snprintf(path, sizeof path, "%s/libOpenCL.so.1", dir);
    tfcl_status_free(tfcl_stat_file(path, &file));
    if (file.exists) add_library(s, path, path);
  }
}

// Searches where the two ICD loaders (ocl-icd and Khronos's) do.
void tfcl_visit_drivers(tfcl_driver_visitor *visit, void *context) {
  driver_list s = {visit, context};
  const char *names = getenv("OCL_ICD_FILENAMES"), *icd_vendors = getenv("OCL_ICD_VENDORS");
  const char *dir = getenv("OPENCL_VENDOR_PATH"), *conda = getenv("CONDA_PREFIX");
  for (char name[TFCL_MAX_PATH]; names && tfcl_next_field(&names, ":", name, sizeof name);)
    add_library(&s, name, name);
  bool default_dir = !dir || !*dir;
  if (default_dir) dir = "/etc/OpenCL/vendors";
  if (icd_vendors && *icd_vendors) {
    add_icd_vendors(&s, dir, icd_vendors);
    return;
  }
  add_vendor_files(&s, dir, "*.icd");
  if (default_dir && conda) add_vendor_files(&s, conda, "etc/OpenCL/vendors/*.icd");
  // If the vendor files are somewhere else, the system's ICD loader knows where.
  if (default_dir && !s.count)
    add_library(&s, "libOpenCL.so.1", "libOpenCL.so.1");
  else
    add_from_library_path(&s);
}

bool tfcl_find_inaccessible(const char *pattern, char path[TFCL_MAX_PATH]) {
  glob_t files = {0};
  bool found = false;
  glob(pattern, 0, NULL, &files);
  for (size_t i = 0; i < files.gl_pathc && !found; i++)
    found = access(files.gl_pathv[i], R_OK | W_OK) != 0 && errno == EACCES &&
            snprintf(path, TFCL_MAX_PATH, "%s", files.gl_pathv[i]) < TFCL_MAX_PATH;
  globfree(&files);
  return found;
}

tfcl_status tfcl_no_device_error(const char *cause) {
  char node[TFCL_MAX_PATH];
  if (tfcl_find_inaccessible("/dev/dri/renderD*", node))
    return tfcl_error(TFCL_NOT_FOUND,
                      "%s, and this user may not open %s; join that file's group, and log in again",
                      cause, node);
  return tfcl_error(TFCL_NOT_FOUND, "%s; install your GPU's OpenCL driver, or pocl-opencl-icd",
                    cause);
}

// PoCL starts its threads here, which inherit the policy. They get their full share of CPU time,
// but do not preempt the thread that enqueues their work. A policy of the user's is left unchanged.
static tfcl_status with_batch_scheduling(tfcl_status (*work)(void *), void *context) {
  const struct sched_param params = {0};
  bool changed =
      sched_getscheduler(0) == SCHED_OTHER && sched_setscheduler(0, SCHED_BATCH, &params) == 0;
  tfcl_status status = work(context);
  if (changed) sched_setscheduler(0, SCHED_OTHER, &params);
  return status;
}

// A driver's LLVM replaces the host program's handlers for unrelated signals, and its signal stack.
tfcl_status tfcl_contain_driver(tfcl_status (*work)(void *), void *context) {
  static const int signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGPIPE, SIGTERM,
                                SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ};
  struct sigaction actions[TFCL_COUNT(signals)];
  stack_t stack;
  for (size_t i = 0; i < TFCL_COUNT(signals); i++) sigaction(signals[i], NULL, &actions[i]);
  bool has_stack = sigaltstack(NULL, &stack) == 0 && !(stack.ss_flags & SS_DISABLE);
  tfcl_status status = with_batch_scheduling(work, context);
  for (size_t i = 0; i < TFCL_COUNT(signals); i++) sigaction(signals[i], &actions[i], NULL);
  if (has_stack) sigaltstack(&stack, NULL);
  return status;
}
