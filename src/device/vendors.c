// vendors.c: finds OpenCL drivers through ICD vendor files and the loaders' environment variables.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/system.h"
#include "device/listing.h"

typedef struct {
  tfcl_installed_driver *drivers;
  int count;
} driver_list;

static void add_library(driver_list *s, const char *source, const char *library) {
  for (int i = 0; i < s->count; i++)
    if (tfcl_equal(s->drivers[i].library, library)) return;
  if (!*library || s->count == TFCL_MAX_DRIVERS) return;
  tfcl_installed_driver *driver = &s->drivers[s->count++];
  (void)snprintf(driver->source, sizeof driver->source, "%s", source);
  (void)snprintf(driver->library, sizeof driver->library, "%s", library);
}

static void add_vendor_file(const char *path, void *context) {
  char library[PATH_MAX];
  FILE *file = fopen(path, "re");
  if (!file) return;
  if (fgets(library, sizeof library, file)) {
    library[strcspn(library, "\r\n")] = '\0';
    add_library(context, path, library);
  }
  (void)fclose(file);
}

// Returns whether any file matches.
static bool add_vendor_files(driver_list *s, const char *dir, const char *pattern) {
  char path[PATH_MAX];
  return snprintf(path, sizeof path, "%s/%s", dir, pattern) < (int)sizeof path &&
         tfcl_visit_files(path, add_vendor_file, s);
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
    add_vendor_file(icd_vendors, s);
}

// The first libOpenCL.so.1 there may be a driver itself.
static void add_from_library_path(driver_list *s) {
  const char *dirs = getenv("LD_LIBRARY_PATH");
  tfcl_file_info file = {0};
  for (char dir[PATH_MAX - NAME_MAX], path[PATH_MAX];
       dirs && !file.exists && tfcl_next_field(&dirs, ":", dir, sizeof dir);) {
    (void)snprintf(path, sizeof path, "%s/libOpenCL.so.1", dir);
    tfcl_status_free(tfcl_stat_file(path, &file));
    if (file.exists) add_library(s, path, path);
  }
}

int tfcl_find_drivers(tfcl_installed_driver drivers[TFCL_MAX_DRIVERS]) {
  driver_list s = {drivers};
  const char *names = getenv("OCL_ICD_FILENAMES"), *icd_vendors = getenv("OCL_ICD_VENDORS");
  const char *dir = getenv("OPENCL_VENDOR_PATH"), *conda = getenv("CONDA_PREFIX");
  for (char name[PATH_MAX]; names && tfcl_next_field(&names, ":", name, sizeof name);)
    add_library(&s, name, name);
  bool default_dir = !dir || !*dir;
  if (default_dir) dir = "/etc/OpenCL/vendors";
  if (icd_vendors && *icd_vendors) {
    add_icd_vendors(&s, dir, icd_vendors);
    return s.count;
  }
  add_vendor_files(&s, dir, "*.icd");
  if (default_dir && conda) add_vendor_files(&s, conda, "etc/OpenCL/vendors/*.icd");
  // If the vendor files are somewhere else, the system's ICD loader knows where.
  if (default_dir && !s.count)
    add_library(&s, "libOpenCL.so.1", "libOpenCL.so.1");
  else
    add_from_library_path(&s);
  return s.count;
}
