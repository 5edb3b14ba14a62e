// libraries.c: DLLs. Each names the DLL of every symbol that it imports, so there is no global
// scope.
#include <stdlib.h>
#include <string.h>

#include "base/windows/win32.h"

// The search leaves out the working directory and PATH, where anyone may have put a DLL.
void *tfcl_open_library(const char *name, tfcl_open_mode mode) {
  bool has_folder = strpbrk(name, "\\/");
  tfcl_wide_path wide = {L""};
  if (has_folder)
    wide = tfcl_widen_path(name);
  else
    MultiByteToWideChar(CP_UTF8, 0, name, -1, wide.text, TFCL_COUNT(wide.text) - 1);
  HMODULE library = NULL;
  if (mode == TFCL_OPEN_IF_LOADED) return GetModuleHandleExW(0, wide.text, &library), library;
  DWORD previous = GetThreadErrorMode();
  SetThreadErrorMode(previous | SEM_FAILCRITICALERRORS, NULL);  // Or a bad file opens a dialog.
  library = LoadLibraryExW(
      wide.text, NULL,
      LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | (has_folder ? LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR : 0));
  DWORD code = GetLastError();
  SetThreadErrorMode(previous, NULL);
  SetLastError(code);
  return library;
}

tfcl_status tfcl_library_error(tfcl_code code) {
  switch (GetLastError()) {
    case ERROR_MOD_NOT_FOUND: return tfcl_error(code, "it, or a DLL that it needs, was not found");
    case ERROR_BAD_EXE_FORMAT: return tfcl_error(code, "it is not a DLL for 64-bit Windows");
    default: return tfcl_last_error(code);
  }
}

void tfcl_close_library(void *library) { FreeLibrary(library); }

void *tfcl_find_symbol(void *library, const char *name) {
  return library ? (void *)GetProcAddress(library, name) : NULL;
}

int tfcl_opened_libraries(const char **paths, int capacity) {
  (void)paths, (void)capacity;
  return 0;
}
