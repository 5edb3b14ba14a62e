// host.h: what the tests need from the system, beyond base/system.h. linux/ and windows/ have it.
#pragma once

#include "base/system.h"

// Whether the host could read this byte.
bool is_readable(const void *address);

// Makes a new folder, whose name has a space and letters beyond ASCII.
void make_temporary_dir(char path[TFCL_MAX_PATH]);
bool remove_dir(const char *path);

// Whether other users cannot even read the file or folder.
bool is_secret(const char *path);
void let_everyone_write(const char *path);

// From here on, the disk is full for SQLite once a file has that size.
void limit_file_size(int64_t bytes);
