#!/usr/bin/env bash
# usage: fetch-drivers.sh FOLDER
# Fetches the vendors' OpenCL drivers of the Debian release that FOLDER is named after, apart from
# the system's. They load without their hardware, and rusticl and PoCL also run kernels.
# with-drivers.sh runs a command on them.
set -euo pipefail
folder=$(realpath -m "$1") release=$(basename "$1")
tools=$(dirname "$0")
as_root=()
((EUID == 0)) || as_root=(sudo)

if [[ $release == bookworm ]]; then
  # The tests run on Debian 12 itself, so these need only be unpacked.
  "$tools/install-packages.sh" pocl-opencl-icd libclang-cpp14 libclang-cpp15 libclc-15 \
    libdrm-amdgpu1 libdrm-nouveau2 libdrm-radeon1 libelf1
  "${as_root[@]}" apt-get update -qq
  mkdir -p "$folder" && cd "$folder"
  apt-get download -qq mesa-opencl-icd libllvmspirvlib15 libamd-comgr2 intel-opencl-icd libigc1 \
    libigdfcl1 libigdgmm12 libopencl-clang14 libllvmspirvlib14 libllvm15 libxml2 libicu72
  for package in *.deb; do dpkg -x "$package" . && rm "$package"; done
  sed -i "s|^/|$folder/|" etc/OpenCL/vendors/*.icd
  cp /etc/OpenCL/vendors/pocl.icd etc/OpenCL/vendors
else
  # These need a newer C library, and so a root of their own.
  "$tools/install-packages.sh" debootstrap bubblewrap
  [[ -e $folder/etc/debian_version ]] ||
    "${as_root[@]}" debootstrap --variant=minbase "$release" "$folder" >/dev/null
  drivers=(pocl-opencl-icd mesa-opencl-icd)
  [[ $release == trixie ]] || drivers+=(intel-opencl-icd)
  for_python=(libsqlite3-0 libffi8 libexpat1 libreadline8t64 libssl3t64)
  # ROCm's package refuses to be installed beside PoCL, so only its libraries stay, and it is unpacked.
  "${as_root[@]}" chroot "$folder" bash -euc "
    install() {
      DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        -o Dpkg::Options::=--force-unsafe-io \"\$@\"
    }
    install ocl-icd-libopencl1 rocm-opencl-icd
    install ${drivers[*]} ${for_python[*]}
    cd /tmp && apt-get download -qq rocm-opencl-icd && dpkg -x rocm-opencl-icd_*.deb /
    apt-get clean" >/dev/null
  # Places to mount the system's Python on.
  for path in /usr/bin/python3 /usr/bin/python3.*[0-9]; do "${as_root[@]}" touch "$folder$path"; done
  for path in /usr/lib/python3*; do "${as_root[@]}" mkdir -p "$folder$path"; done
fi
"${as_root[@]}" touch "$folder/fetched"
