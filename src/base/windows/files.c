// files.c: paths and files, and who may write to them.
#include "base/windows/win32.h"

// These need <windows.h> first.
#include <aclapi.h>
#include <errno.h>
#include <sddl.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

tfcl_status tfcl_system_error(tfcl_code code) {
  char text[128] = "";
  (void)strerror_s(text, sizeof text, errno);
  return tfcl_error(code, "%s", text);
}

static tfcl_status last_error(void) { return tfcl_last_error(TFCL_FAILED_PRECONDITION); }

static tfcl_status unless_missing(void) {
  DWORD code = GetLastError();
  return code == ERROR_FILE_NOT_FOUND || code == ERROR_PATH_NOT_FOUND ? TFCL_OK : last_error();
}

// A path with the prefix for long ones cannot have "..".
bool tfcl_installed_path(const char *name, char path[TFCL_MAX_PATH]) {
  static const wchar_t in_this_module;
  wchar_t wide[TFCL_MAX_PATH];
  char root[TFCL_MAX_PATH];
  HMODULE self;
  if (!GetModuleHandleExW(
          GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
          &in_this_module, &self))
    return false;
  DWORD length = GetModuleFileNameW(self, wide, TFCL_COUNT(wide));
  if (!length || length == TFCL_COUNT(wide) || !tfcl_narrow_path(wide, root)) return false;
  for (int level = 0; level < 2 && strchr(root, '\\'); level++) *strrchr(root, '\\') = '\0';
  return snprintf(path, TFCL_MAX_PATH, "%s\\tfcl\\%s", root, name) < TFCL_MAX_PATH;
}

static bool full_path(const char *given, char path[TFCL_MAX_PATH]) {
  wchar_t *wide = tfcl_to_wide(given), full[TFCL_MAX_PATH];
  DWORD length = wide ? GetFullPathNameW(wide, TFCL_COUNT(full), full, NULL) : 0;
  free(wide);
  return length && length < TFCL_COUNT(full) && tfcl_narrow_path(full, path);
}

static bool path_under(const char *variable, const char *rest, char path[TFCL_MAX_PATH]) {
  char *parent = tfcl_get_env(variable), joined[TFCL_MAX_PATH];
  bool fits =
      parent && *parent && snprintf(joined, sizeof joined, "%s%s", parent, rest) < TFCL_MAX_PATH;
  free(parent);
  return fits && full_path(joined, path);
}

bool tfcl_user_cache_dir(char path[TFCL_MAX_PATH]) {
  return path_under("LOCALAPPDATA", "", path) ||
         path_under("USERPROFILE", "\\AppData\\Local", path);
}

bool tfcl_absolute_path(const char *given, char path[TFCL_MAX_PATH]) {
  bool at_home = given[0] == '~' && (given[1] == '/' || given[1] == '\\');
  return at_home ? path_under("USERPROFILE", given + 1, path) : full_path(given, path);
}

bool tfcl_long_path(const char *given, char path[TFCL_MAX_PATH]) {
  return tfcl_narrow_path(tfcl_widen_path(given).text, path);
}

tfcl_status tfcl_open_file(const char *path, char mode, FILE **file) {
  *file = _wfopen(tfcl_widen_path(path).text, mode == 'r' ? L"rbN" : L"wbN");
  return *file ? TFCL_OK : tfcl_system_error(TFCL_NOT_FOUND);
}

typedef struct {
  TOKEN_USER token;
  char sid[SECURITY_MAX_SID_SIZE];
} user_info;

static PSID this_user(user_info *user) {
  HANDLE token;
  if (!OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token)) return NULL;
  bool known = GetTokenInformation(token, TokenUser, user, sizeof *user, &(DWORD){0});
  CloseHandle(token);
  return known ? user->token.User.Sid : NULL;
}

// The system and the administrators can write anywhere in any case.
static bool is_trusted(PSID sid, PSID user) {
  return sid && ((user && EqualSid(sid, user)) || IsWellKnownSid(sid, WinLocalSystemSid) ||
                 IsWellKnownSid(sid, WinBuiltinAdministratorsSid) ||
                 IsWellKnownSid(sid, WinCreatorOwnerRightsSid));
}

// Without an access control list, everyone has full access.
static bool is_private(wchar_t *path) {
  const ACCESS_MASK writes = FILE_WRITE_DATA | FILE_APPEND_DATA | FILE_DELETE_CHILD | DELETE |
                             WRITE_DAC | WRITE_OWNER | GENERIC_WRITE | GENERIC_ALL;
  user_info storage;
  PSID owner, user = this_user(&storage);
  PACL list;
  PSECURITY_DESCRIPTOR descriptor;
  if (GetNamedSecurityInfoW(path, SE_FILE_OBJECT,
                            OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION, &owner, NULL,
                            &list, NULL, &descriptor) != ERROR_SUCCESS)
    return false;
  bool safe = list && is_trusted(owner, user);
  for (DWORD i = 0; safe && i < list->AceCount; i++) {
    ACCESS_ALLOWED_ACE *entry;
    safe = GetAce(list, i, (void **)&entry) &&
           (entry->Header.AceType != ACCESS_ALLOWED_ACE_TYPE ||
            entry->Header.AceFlags & INHERIT_ONLY_ACE || !(entry->Mask & writes) ||
            is_trusted(&entry->SidStart, user));
  }
  LocalFree(descriptor);
  return safe;
}

tfcl_status tfcl_stat_file(const char *path, tfcl_file_info *info) {
  tfcl_wide_path wide = tfcl_widen_path(path);
  WIN32_FILE_ATTRIBUTE_DATA file;
  *info = (tfcl_file_info){0};
  if (!GetFileAttributesExW(wide.text, GetFileExInfoStandard, &file)) return unless_missing();
  *info = (tfcl_file_info){true, !(file.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY),
                           is_private(wide.text),
                           (int64_t)file.nFileSizeHigh << 32 | file.nFileSizeLow};
  return TFCL_OK;
}

// A file cannot go while SQLite in another process, or a virus scanner, has it open.
static bool may_retry(int attempt) {
  enum { ATTEMPTS = 50, PAUSE_MS = 20 };
  DWORD code = GetLastError();
  bool retries =
      attempt < ATTEMPTS && (code == ERROR_SHARING_VIOLATION || code == ERROR_ACCESS_DENIED);
  if (retries) Sleep(PAUSE_MS);
  return retries;
}

tfcl_status tfcl_remove_file(const char *path) {
  tfcl_wide_path wide = tfcl_widen_path(path);
  for (int attempt = 0; !DeleteFileW(wide.text); attempt++)
    if (!may_retry(attempt)) return unless_missing();
  return TFCL_OK;
}

bool tfcl_rename_file(const char *from, const char *to) {
  tfcl_wide_path source = tfcl_widen_path(from), target = tfcl_widen_path(to);
  for (int attempt = 0; !MoveFileExW(source.text, target.text, MOVEFILE_REPLACE_EXISTING);
       attempt++)
    if (!may_retry(attempt)) return false;
  return true;
}

void tfcl_create_dir(const char *path) { CreateDirectoryW(tfcl_widen_path(path).text, NULL); }

// Full access for this user, the system and the administrators, and nothing from the parent folder.
static PSECURITY_DESCRIPTOR private_descriptor(void) {
  user_info storage;
  PSID user = this_user(&storage);
  PSECURITY_DESCRIPTOR descriptor = NULL;
  wchar_t *name, text[512];
  if (!user || !ConvertSidToStringSidW(user, &name)) return NULL;
  (void)swprintf(text, TFCL_COUNT(text), L"D:P(A;OICI;FA;;;%ls)(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)",
                 name);
  LocalFree(name);
  ConvertStringSecurityDescriptorToSecurityDescriptorW(text, SDDL_REVISION_1, &descriptor, NULL);
  return descriptor;
}

tfcl_status tfcl_create_private_file(const char *path) {
  SECURITY_ATTRIBUTES security = {sizeof security, private_descriptor()};
  if (!security.lpSecurityDescriptor) return last_error();
  tfcl_wide_path wide = tfcl_widen_path(path);
  for (wchar_t *slash = wide.text; *slash && (slash = wcschr(slash + 1, L'\\'));) {
    *slash = L'\0';
    CreateDirectoryW(wide.text, &security);
    *slash = L'\\';
  }
  HANDLE file = CreateFileW(wide.text, 0, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                            &security, OPEN_ALWAYS, FILE_ATTRIBUTE_NORMAL, NULL);
  tfcl_status status = file == INVALID_HANDLE_VALUE ? last_error() : TFCL_OK;
  if (file != INVALID_HANDLE_VALUE) CloseHandle(file);
  LocalFree(security.lpSecurityDescriptor);
  return status;
}
