#!/usr/bin/env bash
# Installs those of the named Debian packages that are missing. The name `opencl-device` stands for
# PoCL, unless there is an OpenCL device already.
set -euo pipefail

if ! command -v dpkg-query >/dev/null; then
  echo "This system has no dpkg. Make sure that it has the equivalents of: $*" >&2
  exit 0
fi

install() {
  local missing=() package as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

packages=()
for name; do packages+=("${name/#opencl-device/clinfo}"); done
install "${packages[@]}"
if [[ " $* " == *" opencl-device "* && $(clinfo --list) != *Device* ]]; then
  install pocl-opencl-icd
fi
