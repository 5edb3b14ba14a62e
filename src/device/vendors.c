// vendors.c: the vendor files and the settings that name OpenCL drivers.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/system.h"
#include "device/listing.h"

typedef struct {
  tfcl_installed_driver *drivers;
  int count;
} search;

static void add_library(search *s, const char *source, const char *library) {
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
static bool add_vendor_files(search *s, const char *folder, const char *pattern) {
  char path[PATH_MAX];
  return snprintf(path, sizeof path, "%s/%s", folder, pattern) < (int)sizeof path &&
         tfcl_visit_files(path, add_vendor_file, s);
}

// It is a folder of vendor files, one such file, or a library.
static void add_chosen(search *s, const char *folder, const char *chosen) {
  tfcl_file_info file;
  tfcl_status_free(tfcl_stat_file(chosen, &file));
  const char *suffix = strrchr(chosen, '.');
  if (file.exists && !file.is_plain)
    add_vendor_files(s, chosen, "*.icd");
  else if (!suffix || !tfcl_equal(suffix, ".icd"))
    add_library(s, chosen, chosen);
  else if (!add_vendor_files(s, folder, chosen))
    add_vendor_file(chosen, s);
}

int tfcl_find_drivers(tfcl_installed_driver drivers[TFCL_MAX_DRIVERS]) {
  search s = {drivers};
  const char *listed = getenv("OCL_ICD_FILENAMES"), *chosen = getenv("OCL_ICD_VENDORS");
  const char *folder = getenv("OPENCL_VENDOR_PATH"), *conda = getenv("CONDA_PREFIX");
  for (size_t length; listed && *listed; listed += length + (listed[length] == ':')) {
    char name[PATH_MAX];
    length = strcspn(listed, ":");
    if (snprintf(name, sizeof name, "%.*s", (int)length, listed) > 0) add_library(&s, name, name);
  }
  bool usual = !folder || !*folder;
  if (usual) folder = "/etc/OpenCL/vendors";
  if (chosen && *chosen) {
    add_chosen(&s, folder, chosen);
    return s.count;
  }
  add_vendor_files(&s, folder, "*.icd");
  if (usual && conda) add_vendor_files(&s, conda, "etc/OpenCL/vendors/*.icd");
  // A system that keeps its vendor files elsewhere has a loader that knows where.
  if (usual && !s.count) add_library(&s, "libOpenCL.so.1", "libOpenCL.so.1");
  return s.count;
}
