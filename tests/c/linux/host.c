// host.c: host.h on Linux.
#include "host.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "harness.h"

// The kernel says so, with no signal to catch.
bool is_readable(const void *address) {
  int ends[2];
  assert_int_equal(pipe(ends), 0);
  bool readable = write(ends[1], address, 1) == 1;
  close(ends[0]), close(ends[1]);
  return readable;
}

void make_temporary_dir(char path[TFCL_MAX_PATH]) {
  (void)snprintf(path, TFCL_MAX_PATH, "/tmp/tfcl Zoë 語 XXXXXX");
  assert_non_null(mkdtemp(path));
}

bool remove_dir(const char *path) { return rmdir(path) == 0; }

bool is_secret(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 && !(status.st_mode & 077);
}

void let_everyone_write(const char *path) { assert_int_equal(chmod(path, 0666), 0); }

void limit_file_size(int64_t bytes) {
  (void)signal(SIGXFSZ, SIG_IGN);
  assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, bytes}), 0);
}
