// drivers.c: every graphics driver puts the ICD loader into the system folder. Only that knows the
// drivers, which are registered with each display adapter.
#include <wchar.h>

#include "base/windows/win32.h"

void tfcl_visit_drivers(tfcl_driver_visitor *visit, void *context) {
  wchar_t wide[2 * MAX_PATH];
  char path[TFCL_MAX_PATH];
  UINT length = GetSystemDirectoryW(wide, MAX_PATH);
  if (length && length < MAX_PATH && tfcl_narrow_path(wcscat(wide, L"\\OpenCL.dll"), path))
    visit(context, path, path);
}

tfcl_status tfcl_no_device_error(const char *cause) {
  return tfcl_error(TFCL_NOT_FOUND,
                    "%s; install the graphics driver from AMD, Intel or NVIDIA, which includes one",
                    cause);
}

// The loader opens every driver's DLL at its first call, and a broken one would show a dialog.
tfcl_status tfcl_contain_driver(tfcl_status (*work)(void *), void *context) {
  DWORD previous = GetThreadErrorMode();
  SetThreadErrorMode(previous | SEM_FAILCRITICALERRORS, NULL);
  tfcl_status status = work(context);
  SetThreadErrorMode(previous, NULL);
  return status;
}
