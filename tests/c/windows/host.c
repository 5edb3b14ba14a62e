// host.c: host.h on Windows.
#include "host.h"

#include "base/windows/win32.h"

// These need <windows.h> first.
#include <aclapi.h>
#include <sddl.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <wchar.h>

#include "harness.h"

bool is_readable(const void *address) {
  MEMORY_BASIC_INFORMATION range;
  assert_true(VirtualQuery(address, &range, sizeof range));
  return range.State == MEM_COMMIT && range.Protect != PAGE_NOACCESS;
}

void make_temporary_dir(char path[TFCL_MAX_PATH]) {
  wchar_t parent[MAX_PATH + 1], wide[2 * MAX_PATH];
  assert_true(GetTempPathW(TFCL_COUNT(parent), parent));
  (void)swprintf(wide, TFCL_COUNT(wide), L"%lstfcl Zoë 語 %lld", parent, tfcl_wall_nanoseconds());
  assert_true(CreateDirectoryW(wide, NULL) && tfcl_narrow_path(wide, path));
}

bool remove_dir(const char *path) { return RemoveDirectoryW(tfcl_widen_path(path).text); }

bool is_secret(const char *path) {
  PSECURITY_DESCRIPTOR descriptor;
  wchar_t *text;
  assert_int_equal(
      GetNamedSecurityInfoW(tfcl_widen_path(path).text, SE_FILE_OBJECT, DACL_SECURITY_INFORMATION,
                            NULL, NULL, NULL, NULL, &descriptor),
      ERROR_SUCCESS);
  assert_true(ConvertSecurityDescriptorToStringSecurityDescriptorW(
      descriptor, SDDL_REVISION_1, DACL_SECURITY_INFORMATION, &text, NULL));
  // These are everyone, the users, and those who have logged in.
  bool secret = !wcsstr(text, L";WD)") && !wcsstr(text, L";BU)") && !wcsstr(text, L";AU)");
  LocalFree(text), LocalFree(descriptor);
  return secret;
}

void let_everyone_write(const char *path) {
  PSECURITY_DESCRIPTOR descriptor;
  assert_true(ConvertStringSecurityDescriptorToSecurityDescriptorW(
      L"D:P(A;;FA;;;WD)", SDDL_REVISION_1, &descriptor, NULL));
  assert_true(SetFileSecurityW(tfcl_widen_path(path).text, DACL_SECURITY_INFORMATION, descriptor));
  LocalFree(descriptor);
}

static int64_t size_limit;

static BOOL WINAPI write_within_limit(HANDLE file, const void *bytes, DWORD length, DWORD *written,
                                      OVERLAPPED *at) {
  if (at->Offset + length <= size_limit) return WriteFile(file, bytes, length, written, at);
  SetLastError(ERROR_DISK_FULL);
  return FALSE;
}

// Windows has no such limit for a process, but SQLite lets a test replace its system calls.
void limit_file_size(int64_t bytes) {
  sqlite3_vfs *files = sqlite3_vfs_find(NULL);
  size_limit = bytes;
  assert_int_equal(
      files->xSetSystemCall(files, "WriteFile", (sqlite3_syscall_ptr)write_within_limit),
      SQLITE_OK);
}

// MinGW's programs ignore a bad argument to the C runtime. In Python it would end the process.
__attribute__((constructor)) static void make_bad_arguments_fatal(void) {
  _set_invalid_parameter_handler(NULL);
}
