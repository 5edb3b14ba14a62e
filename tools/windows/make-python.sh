#!/usr/bin/env bash
# usage: make-python.sh FOLDER TENSORFLOW
# Makes a fresh Python for Windows, with pip, that TensorFlow and what the tests need. It is
# conda-forge's, which brings Microsoft's C runtime, so this needs micromamba.
set -euo pipefail
folder=$(realpath -m "$1") native=$(mktemp -d)
trap 'rm -r "$native"' EXIT
"$(dirname "$0")/../install-packages.sh" wine wine64
rm -rf "$folder"
create() { micromamba create --quiet --yes --override-channels --channel conda-forge python=3.12 "$@"; }
create --platform win-64 --prefix "$folder" >/dev/null
# A native pip of the same Python takes a tenth of the time of one under Wine. It misses colorama,
# which only Windows needs. TensorFlow 2.22.1 does not import with NumPy 2.6.
create --prefix "$native/env" pip >/dev/null
"$native/env/bin/pip" install --quiet --disable-pip-version-check --root-user-action ignore --no-compile \
  --target "$folder/Lib/site-packages" --platform win_amd64 --only-binary :all: \
  "$2" pip pytest pytest-xdist scikit-learn colorama 'numpy<2.6'
touch "$folder/made"
