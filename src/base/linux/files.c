// files.c: paths and files.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system.h"
#include "base/text.h"

tfcl_status tfcl_system_error(tfcl_code code) {
  char text[128];
  return tfcl_error(code, "%s", strerror_r(errno, text, sizeof text));
}

static char own_dir[TFCL_MAX_PATH];

// Runs at load time, since the loader's path may be relative to a working directory that changes
// later. For a program, that path may be a bare command name.
__attribute__((constructor)) static void find_own_dir(void) {
  Dl_info self;
  bool found = dladdr(own_dir, &self) &&
               realpath(strchr(self.dli_fname, '/') ? self.dli_fname : "/proc/self/exe", own_dir);
  *(found ? strrchr(own_dir, '/') : own_dir) = '\0';
}

bool tfcl_installed_path(const char *name, char path[TFCL_MAX_PATH]) {
  return *own_dir && snprintf(path, TFCL_MAX_PATH, "%s/../tfcl/%s", own_dir, name) < TFCL_MAX_PATH;
}

static bool join(const char *parent, const char *rest, char path[TFCL_MAX_PATH]) {
  return parent && *parent == '/' &&
         snprintf(path, TFCL_MAX_PATH, "%s%s%s", parent, *rest ? "/" : "", rest) < TFCL_MAX_PATH;
}

bool tfcl_user_cache_dir(char path[TFCL_MAX_PATH]) {
  return join(getenv("XDG_CACHE_HOME"), "", path) || join(getenv("HOME"), ".cache", path);
}

bool tfcl_absolute_path(const char *given, char path[TFCL_MAX_PATH]) {
  char cwd[TFCL_MAX_PATH];
  if (*given == '/') return join(given, "", path);
  if (tfcl_starts_with(given, "~/")) return join(getenv("HOME"), given + 2, path);
  return join(getcwd(cwd, sizeof cwd), given, path);
}

bool tfcl_long_path(const char *given, char path[TFCL_MAX_PATH]) { return join(given, "", path); }

tfcl_status tfcl_open_file(const char *path, char mode, FILE **file) {
  *file = fopen(path, mode == 'r' ? "re" : "we");
  return *file ? TFCL_OK : tfcl_system_error(TFCL_NOT_FOUND);
}

tfcl_status tfcl_stat_file(const char *path, tfcl_file_info *info) {
  struct stat file;
  *info = (tfcl_file_info){0};
  if (stat(path, &file) != 0)
    return errno == ENOENT ? TFCL_OK : tfcl_system_error(TFCL_FAILED_PRECONDITION);
  bool shared = (file.st_uid != geteuid() && file.st_uid != 0) || file.st_mode & S_IWOTH ||
                (file.st_mode & S_IWGRP && file.st_gid != getegid());
  *info = (tfcl_file_info){true, S_ISREG(file.st_mode), !shared, file.st_size};
  return TFCL_OK;
}

tfcl_status tfcl_remove_file(const char *path) {
  return remove(path) == 0 || errno == ENOENT ? TFCL_OK
                                              : tfcl_system_error(TFCL_FAILED_PRECONDITION);
}

bool tfcl_rename_file(const char *from, const char *to) { return rename(from, to) == 0; }

void tfcl_create_dir(const char *path) { mkdir(path, 0777); }

// Prefers mknod(): opening and closing the file would drop the POSIX locks that other threads of
// this process hold on it.
tfcl_status tfcl_create_private_file(const char *path) {
  char dir[TFCL_MAX_PATH];
  for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
    if (snprintf(dir, sizeof dir, "%.*s", (int)(slash - path), path) > 0) mkdir(dir, 0700);
  if (mknod(path, S_IFREG | 0600, 0) == 0 || errno == EEXIST) return TFCL_OK;
  int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);  // Some systems lack mknod.
  if (file >= 0) close(file);
  return file >= 0 || errno == EEXIST ? TFCL_OK : tfcl_system_error(TFCL_FAILED_PRECONDITION);
}
