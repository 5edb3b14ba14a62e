#!/usr/bin/env bash
# usage: fetch-compilers.sh FOLDER PIP
# Fetches what compiles OpenCL C for AMD's, Intel's and NVIDIA's cards without one. Debian's packages
# are only unpacked: Intel's would add a driver, and libclc-19 would displace the one that Mesa needs.
set -euo pipefail
folder=$(realpath -m "$1")
"$(dirname "$0")/../install-packages.sh" clang-19 libclang-cpp14
"$2" install --quiet --disable-pip-version-check --target "$folder" nvidia-cuda-nvcc-cu12
cd "$folder"
apt-get download -qq libclc-19 intel-opencl-icd libigc1 libigdfcl1 libigdgmm12 libopencl-clang14 \
  libllvmspirvlib14
for package in *.deb; do dpkg -x "$package" . && rm "$package"; done
touch fetched
