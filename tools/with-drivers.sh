#!/usr/bin/env bash
# usage: with-drivers.sh FOLDER COMMAND...
# Runs the command with the drivers that fetch-drivers.sh has put in FOLDER, and no others. Rusticl
# offers llvmpipe, which runs on the processor.
set -euo pipefail
folder=$(realpath "$1")
shift
if [[ ! -e $folder/etc/debian_version ]]; then
  export OPENCL_VENDOR_PATH=$folder/etc/OpenCL/vendors RUSTICL_ENABLE=swrast LP_CL=1
  LD_LIBRARY_PATH=$folder/usr/lib/x86_64-linux-gnu${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} exec "$@"
fi

# The root's /usr takes the place of the system's, but for the system's Python. All else stays.
mounts=(--ro-bind "$folder/usr" /usr --ro-bind "$folder/etc/OpenCL" /etc/OpenCL
  --ro-bind "$folder/etc/ld.so.cache" /etc/ld.so.cache --ro-bind /usr/local /usr/local)
for path in /usr/bin/python3* /usr/lib/python3*; do
  [[ ! -e $folder$path ]] || mounts+=(--ro-bind "$path" "$path")
done
RUSTICL_ENABLE=llvmpipe exec bwrap --dev-bind / / "${mounts[@]}" "$@"
