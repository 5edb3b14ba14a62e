// install.c: asks the dynamic loader where this code came from.
#include "base/install.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char own_folder[PATH_MAX];

// At load time, since the loader's path may be relative to a working directory that changes.
__attribute__((constructor)) static void find_own_folder(void) {
  Dl_info self;
  bool found = dladdr(own_folder, &self) && realpath(self.dli_fname, own_folder);
  *(found ? strrchr(own_folder, '/') : own_folder) = '\0';
}

bool tfcl_installed_path(const char *name, char path[PATH_MAX]) {
  return *own_folder && snprintf(path, PATH_MAX, "%s/../tfcl/%s", own_folder, name) < PATH_MAX;
}
