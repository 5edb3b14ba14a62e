// libraries.c: shared libraries.
#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "base/system.h"

void *tfcl_open_library(const char *name, tfcl_open_mode mode) {
  static const int flags[] = {
      [TFCL_OPEN_DEEPBIND] = RTLD_DEEPBIND, [TFCL_OPEN_IF_LOADED] = RTLD_NOLOAD};
  return dlopen(name, RTLD_NOW | RTLD_LOCAL | flags[mode]);
}

tfcl_status tfcl_library_error(tfcl_code code) { return tfcl_error(code, "%s", dlerror()); }
void tfcl_close_library(void *library) { dlclose(library); }

void *tfcl_find_symbol(void *library, const char *name) {
  return dlsym(library ? library : RTLD_DEFAULT, name);
}

static bool depends_on(const struct link_map *library, const char *name) {
  const char *strings = NULL;
  for (const ElfW(Dyn) *entry = library->l_ld; entry->d_tag != DT_NULL; entry++)
    if (entry->d_tag == DT_STRTAB)
      strings = (const char *)entry->d_un.d_ptr;  // NOLINT(*int-to-ptr)
  for (const ElfW(Dyn) *entry = library->l_ld; strings && entry->d_tag != DT_NULL; entry++)
    if (entry->d_tag == DT_NEEDED && !strcmp(basename(strings + entry->d_un.d_val), name))
      return true;
  return false;
}

int tfcl_opened_libraries(const char **paths, int capacity) {
  int count = 0;
  const struct link_map *first = _r_debug.r_map;
  for (const struct link_map *library = first; library; library = library->l_next) {
    bool opened = strchr(library->l_name, '/') && library->l_addr != _r_debug.r_ldbase;
    for (const struct link_map *other = first; opened && other != library; other = other->l_next)
      opened = !depends_on(other, basename(library->l_name));
    if (opened && count < capacity) paths[count++] = library->l_name;
  }
  return count;
}
