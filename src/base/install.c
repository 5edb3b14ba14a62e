// install.c: asks the dynamic loader where this code came from, and the system about permissions.
#include "base/install.h"

#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

bool tfcl_find_forbidden(const char *pattern, char path[PATH_MAX]) {
  glob_t found = {0};
  bool forbidden = false, matched = glob(pattern, 0, NULL, &found) == 0;
  for (size_t i = 0; matched && i < found.gl_pathc && !forbidden; i++) {
    forbidden = access(found.gl_pathv[i], R_OK | W_OK) != 0 && errno == EACCES;
    (void)snprintf(path, PATH_MAX, "%s", found.gl_pathv[i]);
  }
  globfree(&found);
  return forbidden;
}
