#!/usr/bin/env bash
# usage: build-libraries.sh FOLDER
# Cross-builds the libraries that tfcl and its tests link in, from Debian's sources, into FOLDER.
# cmake/mingw.cmake finds them there.
set -euo pipefail
folder=$(realpath -m "$1")
"$(dirname "$0")/../install-packages.sh" gcc-mingw-w64-x86-64-win32 dpkg-dev tcl
rm -rf "$folder"
mkdir -p "$folder"/{include/protobuf-c,lib,source/lists/partial}
cd "$folder/source"

apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Origin: Debian' |
  sort -u >sources.list
apt=(apt-get -qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=-
  -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o APT::Sandbox::User=root)
"${apt[@]}" update
"${apt[@]}" source sqlite3 protobuf-c cmocka >/dev/null
(cd sqlite3-*/ && ./configure && make sqlite3.c) >/dev/null

cp -r /usr/include/{CL,xxhash.h} sqlite3-*/sqlite3.h cmocka-*/include/cmocka.h ../include
cp protobuf-c-*/protobuf-c/protobuf-c.h ../include/protobuf-c
# Debian's MinGW asks for msvcrt. This gives it the Universal C Runtime, which Python uses too.
cp /usr/x86_64-w64-mingw32/lib/libucrt.a ../lib/libmsvcrt.a

build() {
  x86_64-w64-mingw32-gcc-win32 -c -Os -w -D_UCRT -D__USE_MINGW_ANSI_STDIO=0 -o "$1.o" "${@:2}"
  x86_64-w64-mingw32-ar rcs "../lib/lib$1.a" "$1.o"
}
build sqlite3 sqlite3-*/sqlite3.c -DSQLITE_WIN32_MAX_PATH_CHARS=4096 -DSQLITE_OMIT_LOAD_EXTENSION
build protobuf-c protobuf-c-*/protobuf-c/protobuf-c.c -O2
build cmocka cmocka-*/src/cmocka.c -I cmocka-*/include -DHAVE_{INTTYPES_H,SIGNAL_H,VSNPRINTF,SNPRINTF}
cd "$folder"
rm -rf source
touch built
