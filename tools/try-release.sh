#!/usr/bin/env bash
# usage: try-release.sh TENSORFLOW TFCL
# Installs both into a new environment outside the checkout, and runs the smoke tests there. Then it
# removes tfcl, which must leave TensorFlow as it was. With DEMO=1 it also runs the demo.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/..")
place=$(mktemp -d)
trap 'rm -rf "$place"' EXIT
echo "== $1"
"${PYTHON:-python3}" -m venv "$place/venv"
python=$place/venv/bin/python
pip() { "$python" -m pip --quiet --disable-pip-version-check "$@"; }
files() { find "$place/venv" -type f ! -name '*.pyc' | sort; }

pip install --no-compile "$1" pytest scikit-learn
before=$(files)
pip install "$2"
cd "$place"
"$place/venv/bin/tfcl" doctor | sed -n "/^Self-test/,\$p"
"$python" -m pytest -q -p no:cacheprovider "$checkout"/tests/python/test_{variables,references,lists,explain}.py \
  "$checkout/tests/python/test_keras.py::test_fit_matches_the_cpu" \
  "$checkout/tests/python/test_compile.py::test_all_is_known_and_built_before_anything_runs" \
  "$checkout/tests/python/test_jit.py::test_every_patch_has_its_target" 2>&1 | tail -n 25
[[ -z ${DEMO:-} ]] || "$python" "$checkout/examples/digits.py"

pip uninstall --yes tfcl
diff <(echo "$before") <(files)
"$python" -c 'import tensorflow as tf; assert not tf.config.list_physical_devices("OCL")' 2>/dev/null
