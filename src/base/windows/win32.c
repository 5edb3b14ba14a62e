// win32.c: converts text, paths and error codes.
#include "base/windows/win32.h"

#include <stdlib.h>
#include <wchar.h>

wchar_t *tfcl_to_wide(const char *text) {
  int count = MultiByteToWideChar(CP_UTF8, 0, text, -1, NULL, 0);
  wchar_t *wide = count ? malloc(count * sizeof *wide) : NULL;
  if (wide) MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, count);
  return wide;
}

char *tfcl_from_wide(const wchar_t *text) {
  int bytes = WideCharToMultiByte(CP_UTF8, 0, text, -1, NULL, 0, NULL, NULL);
  char *narrow = bytes ? malloc(bytes) : NULL;
  if (narrow) WideCharToMultiByte(CP_UTF8, 0, text, -1, narrow, bytes, NULL, NULL);
  return narrow;
}

tfcl_wide_path tfcl_widen_path(const char *path) {
  enum { SHORT = MAX_PATH - 12 };  // A folder's limit. It leaves room for SQLite's "-journal" too.
  wchar_t given[TFCL_MAX_PATH], full[TFCL_MAX_PATH - 8];
  tfcl_wide_path wide = {L""};
  if (!MultiByteToWideChar(CP_UTF8, 0, path, -1, given, TFCL_COUNT(given))) return wide;
  DWORD length = GetFullPathNameW(given, TFCL_COUNT(full), full, NULL);
  if (!length || length >= TFCL_COUNT(full)) return wide;
  bool is_share = !wcsncmp(full, L"\\\\", 2);
  if (length < SHORT || (is_share && wcschr(L"?.", full[2]) && full[3] == L'\\'))
    wcscpy(wide.text, full);
  else
    wcscat(wcscpy(wide.text, is_share ? L"\\\\?\\UNC" : L"\\\\?\\"), full + is_share);
  return wide;
}

bool tfcl_narrow_path(const wchar_t *wide, char path[TFCL_MAX_PATH]) {
  return *wide && WideCharToMultiByte(CP_UTF8, 0, wide, -1, path, TFCL_MAX_PATH, NULL, NULL);
}

tfcl_status tfcl_last_error(tfcl_code code) {
  char text[1024];
  wchar_t wide[sizeof text / 3];
  DWORD error = GetLastError();
  DWORD length = FormatMessageW(
      FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK,
      NULL, error, 0, wide, TFCL_COUNT(wide), NULL);
  while (length && wcschr(L" .\r\n", wide[length - 1])) wide[--length] = L'\0';
  if (!length || !WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, sizeof text, NULL, NULL))
    return tfcl_error(code, "Windows error %lu", error);
  return tfcl_error(code, "%s", text);
}
