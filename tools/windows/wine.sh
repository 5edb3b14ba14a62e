#!/usr/bin/env bash
# usage: wine.sh PROGRAM [ARGUMENT ...]
# Runs a Windows program under Wine, in a prefix of its own, whose OpenCL is the host's. The program
# `python` is the one in the folder WINDOWS_PYTHON, as if it were installed in the user's folder.
set -euo pipefail
build=$(realpath -m "$(dirname "$0")/../../build/windows")
export WINEPREFIX=$build/wine WINEDEBUG=${WINEDEBUG:--all} LC_ALL=C.UTF-8
# Wine names the profile's folder after the user. A space and a letter beyond ASCII test the paths.
export USER='Zoë Ōta'
# TensorFlow needs Microsoft's C runtime, which comes with Python, and hangs in Wine's WMI.
export WINEDLLOVERRIDES="ucrtbase=n,b;wbemprox=;mscoree=;mshtml=;winedbg.exe=;${WINEDLLOVERRIDES:-}"
# tfcl sets this for a driver in its own process, but PoCL sees the host's environment.
export POCL_WORK_GROUP_SPECIALIZATION=0
# Or PoCL's LLVM would replace the signal handlers by which Wine stops threads.
export POCL_SIGFPE_HANDLER=0

[[ -d $WINEPREFIX ]] || wine wineboot --init >/dev/null 2>&1
if [[ $1 == python ]]; then
  folder=$(realpath "${WINDOWS_PYTHON:-$build/python}")
  link=$WINEPREFIX/drive_c/users/$USER/${folder##*/}
  [[ $link -ef $folder ]] || ln -sfn "$folder" "$link"
  set -- "C:\\users\\$USER\\${folder##*/}\\python.exe" "${@:2}"
fi
# Python takes only pipes for its standard streams there.
true | wine "$@" 2>&1 | cat
