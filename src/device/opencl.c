// opencl.c: loads the ICD loader, and shields the drivers from TensorFlow's LLVM.
//
// TensorFlow puts its own LLVM in the global symbol scope. A driver built on another LLVM
// then binds to a mixture of both, and crashes in its first build. So each driver is opened first
// with RTLD_DEEPBIND, which makes it prefer its own libraries; the loader later gets that copy.
#include "device/opencl.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/system.h"

tfcl_opencl tfcl_cl;

static void shield_library(const char *name) {
  // A driver that does not load is the loader's to report. One that does stays for good.
  if (*name) tfcl_open_library(name, TFCL_OPEN_SHIELDED);
}

static void shield_vendor_file(const char *path, void *unused) {
  (void)unused;
  char library[PATH_MAX];
  FILE *file = fopen(path, "re");
  if (!file) return;
  if (fgets(library, sizeof library, file)) {
    library[strcspn(library, "\r\n")] = '\0';
    shield_library(library);
  }
  (void)fclose(file);
}

// Shields the libraries that the vendor files matching `pattern` name. Returns whether any match.
static bool shield_vendor_files(const char *folder, const char *pattern) {
  char path[PATH_MAX];
  return snprintf(path, sizeof path, "%s%s", folder, pattern) < (int)sizeof path &&
         tfcl_visit_files(path, shield_vendor_file, NULL);
}

// Looks wherever the two loaders in use, ocl-icd and that of Khronos, look.
static void shield_drivers(void) {
  const char *listed = getenv("OCL_ICD_FILENAMES"), *chosen = getenv("OCL_ICD_VENDORS");
  const char *folder = getenv("OPENCL_VENDOR_PATH"), *conda = getenv("CONDA_PREFIX");
  for (size_t length; listed && *listed; listed += length + (listed[length] == ':')) {
    char name[PATH_MAX];
    length = strcspn(listed, ":");
    if (snprintf(name, sizeof name, "%.*s", (int)length, listed) > 0) shield_library(name);
  }
  if (!folder || !*folder) folder = "/etc/OpenCL/vendors";
  if (!chosen || !*chosen) {
    shield_vendor_files(folder, "/*.icd");
    if (conda) shield_vendor_files(conda, "/etc/OpenCL/vendors/*.icd");
  } else if (!shield_vendor_files(chosen, "/*.icd")) {
    const char *suffix = strrchr(chosen, '.');
    char relative[PATH_MAX];
    if (!suffix || strcmp(suffix, ".icd") != 0)
      shield_library(chosen);
    else if (snprintf(relative, sizeof relative, "/%s", chosen) > 0 &&
             !shield_vendor_files(folder, relative))
      shield_vendor_files("", chosen);
  }
}

tfcl_status tfcl_load_opencl(void) {
  void *loader = tfcl_open_library("libOpenCL.so.1", TFCL_OPEN_PLAIN);
  if (!loader)
    return tfcl_error(TFCL_NOT_FOUND, "no OpenCL loader is installed (%s)", tfcl_library_error());
#define LOOK_UP(name)                                        \
  *(void **)&tfcl_cl.name = tfcl_find_symbol(loader, #name); \
  if (!tfcl_cl.name) return tfcl_error(TFCL_NOT_FOUND, "the OpenCL loader lacks %s", #name);
  TFCL_OPENCL_FUNCTIONS(LOOK_UP)
#undef LOOK_UP
  // PoCL compiles each kernel for its binary, and without this once more at its first launch.
  tfcl_set_default_variable("POCL_WORK_GROUP_SPECIALIZATION", "0");
  // RTLD_DEEPBIND also bypasses a replaced malloc, so it is used only if there is an LLVM to avoid.
  // Some releases of TensorFlow expose only its command-line options.
  if (tfcl_find_symbol(NULL, "_ZN4llvm11LLVMContextC1Ev") ||
      tfcl_find_symbol(NULL, "_ZN4llvm2cl6Option11addArgumentEv"))
    shield_drivers();
  return TFCL_OK;
}

tfcl_status tfcl_cl_status(cl_int code, const char *doing) {
  if (code == CL_SUCCESS) return TFCL_OK;
  bool exhausted = code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY;
  return tfcl_error(exhausted ? TFCL_RESOURCE_EXHAUSTED : TFCL_INTERNAL,
                    "the OpenCL driver reported error %d while %s", code, doing);
}
