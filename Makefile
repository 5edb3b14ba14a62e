# Each target installs what it needs. For another TensorFlow, name it and a new environment:
#   make test VENV=.venv-2.22 TENSORFLOW=tensorflow-cpu==2.22.0
VENV ?= .venv
TENSORFLOW ?= tensorflow-cpu==2.21.0
PYTHON ?= python3
JOBS ?= $(shell nproc)

BIN := $(VENV)/bin
BUILD := build/$(notdir $(VENV))
INSTALL := tools/install-packages.sh
KERNEL_BENCH := build/bench/tfcl/tfcl-bench
LARGE := --batches 10 mlp_train resnet20_train lstm_train
C_FILES = $(shell find src include examples tests bench tools -name '*.[ch]' -o -name '*.cc')
SOURCES := $(shell find src include python cmake -type f ! -name '*.pyc') CMakeLists.txt pyproject.toml

.PHONY: setup packages demo bench bench-ops bench-wide bench-kernels inspect test test-c test-fuzz test-python test-newest \
  test-threads test-intel test-vendors test-rusticl test-demos test-matrix test-full test-windows \
  test-windows-short test-windows-c install-windows wheel wheel-windows soak docs lint format clean
.NOTPARALLEL:

setup: $(VENV)/tfcl.stamp

packages:
	@$(INSTALL) build-essential cmake ninja-build python3-venv opencl-c-headers \
	  libprotobuf-c-dev protobuf-c-compiler libsqlite3-dev libxxhash-dev opencl-device

$(VENV)/requirements.stamp: requirements-dev.txt | packages
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check '$(TENSORFLOW)' -r requirements-dev.txt
	@touch $@

$(VENV)/tfcl.stamp: $(VENV)/requirements.stamp $(SOURCES) | packages
	$(BIN)/pip install --quiet --disable-pip-version-check --no-build-isolation --force-reinstall \
	  --config-settings=build-dir=$(BUILD) .
	@touch $@

demo: setup
	$(BIN)/python examples/digits.py

build/bench/build.ninja: | packages
	cmake -S . -B build/bench -G Ninja -DTFCL_PLUGIN=OFF

bench-kernels: build/bench/build.ninja
	cmake --build build/bench
	$(KERNEL_BENCH)

bench: setup bench-kernels
	$(BIN)/python bench/compare.py --floor $(KERNEL_BENCH) --chart build/speed.svg
	$(BIN)/python bench/first_step.py
	$(BIN)/python bench/compare.py --turns 4 $(LARGE)
	$(BIN)/python bench/first_step.py $(LARGE)
	$(BIN)/python bench/compare.py attention_train grid_sample_train eager_1000_ops fit_200_batches
	$(BIN)/python bench/compare.py keyword_spotting_train gaussian_process_train graph_convolution_train
	$(BIN)/python bench/attention.py
	$(BIN)/python bench/tutorial.py
	$(BIN)/python bench/compare.py --turns 4 transformer_train transformer_bfloat16 mlp_infer mlp_int8
	$(BIN)/python bench/stablehlo.py

bench-ops: setup
	$(BIN)/python bench/op_times.py

bench-wide: setup
	$(BIN)/python bench/compare.py --turns 4 --wide

# The offline compilers, apart from the system's drivers.
build/offline/fetched: | $(VENV)/requirements.stamp
	tools/paper/fetch-compilers.sh $(@D) $(BIN)/pip

# For other cards, or your own program: make inspect CARDS=gfx1201 INSPECT='python train.py'
CARDS ?= gfx1100 gfx90a dg2 tgllp sm_80
INSPECT ?= sh -c '$(KERNEL_BENCH) && $(BIN)/python tools/paper/run_workloads.py && $(BIN)/python tools/paper/run_block_kernels.py'
inspect: setup build/bench/build.ninja | build/offline/fetched
	cmake --build build/bench
	$(BIN)/python tools/paper/report.py $(CARDS:%=--card %) -- $(INSPECT)

test: test-c test-fuzz test-threads test-python test-newest test-vendors test-rusticl test-windows-short

build/tests/build.ninja: | packages
	@$(INSTALL) libcmocka-dev oclgrind
	cmake -S . -B build/tests -G Ninja -DTFCL_PLUGIN=OFF -DTFCL_TESTS=ON -DTFCL_SANITIZE=ON

test-c: build/tests/build.ninja
	cmake --build build/tests
	ctest --test-dir build/tests --parallel $(JOBS) --output-on-failure $(CTEST)

build/fuzz/build.ninja: | packages
	@$(INSTALL) clang libclang-rt-dev
	CC=clang CXX=clang++ cmake -S . -B build/fuzz -G Ninja -DTFCL_PLUGIN=OFF -DTFCL_SANITIZE=ON -DTFCL_FUZZ=ON

# To go on for ten minutes: make test-fuzz FUZZ=-max_total_time=600
FUZZ ?= -seed=1 -runs=3000
test-fuzz: build/fuzz/build.ninja
	cmake --build build/fuzz --target fuzz-stablehlo
	rm -rf build/fuzz/corpus && mkdir build/fuzz/corpus
	build/fuzz/tfcl/fuzz-stablehlo -verbosity=0 -timeout=60 -max_len=8192 -artifact_prefix=build/fuzz/ $(FUZZ) \
	  build/fuzz/corpus tests/stablehlo

# Apart from TensorFlow, where Keras would import it.
build/jax:
	$(BIN)/pip install --quiet --disable-pip-version-check --target $@ jax

test-python: setup | build/jax
	$(BIN)/pytest --numprocesses $(JOBS) --dist worksteal $(PYTEST)

# The tests that depend on the release or the wheel, on the newest wheel with CUDA's kernels.
NEWEST := variables.py references.py lists.py random_loops.py graph_pass.py explain.py profiler.py \
  tensor_arrays.py float8.py \
  custom_elementwise.py::test_the_fallback_runs_wherever_the_kernel_cannot \
  keras.py::test_fit_matches_the_cpu patches.py \
  $(or $(ALIAS),alias.py::test_listings_scopes_and_tf1_graphs_reach_the_devices)
test-newest:
	$(MAKE) test-python VENV=.venv-newest TENSORFLOW=tensorflow \
	  PYTEST='$(addprefix tests/python/test_,$(NEWEST))'

# Real drivers, from Debian's releases and apart from the system's. Fetching them takes root.
DRIVERS ?= build/drivers
RELEASES ?= bookworm sid
ON_SID = tools/with-drivers.sh $(DRIVERS)/sid
$(DRIVERS)/%/fetched:
	tools/fetch-drivers.sh $(@D)

test-vendors: setup | $(RELEASES:%=$(DRIVERS)/%/fetched)
	DRIVERS='$(abspath $(RELEASES:%=$(DRIVERS)/%))' $(BIN)/pytest --numprocesses $(JOBS) tests/python/test_vendors.py

test-rusticl: setup | $(DRIVERS)/sid/fetched
	TFCL_DEVICES=rusticl $(ON_SID) $(BIN)/pytest --numprocesses $(JOBS) --dist worksteal tests/python/test_sweep.py

test-demos: setup | $(DRIVERS)/sid/fetched
	TFCL_DEVICES=rusticl $(ON_SID) $(BIN)/python examples/digits.py
	TFCL_DEVICES=pocl $(ON_SID) $(BIN)/python examples/digits.py
	TFCL_SCHEDULE=gpu $(BIN)/python examples/digits.py

# Also every op in every type on both schedules, the slowest tests, more drivers and the oldest
# TensorFlow. Each step is a wider form of one in `make test`, and takes its place. The longest is last.
test-full: setup test-fuzz test-threads test-intel test-rusticl test-demos
	$(MAKE) test-c CTEST='-C full'
	$(MAKE) test-newest ALIAS=alias.py
	$(MAKE) test-vendors RELEASES='bookworm trixie sid'
	$(MAKE) test-vendors RELEASES='bookworm trixie sid' VENV=.venv-oldest TENSORFLOW=tensorflow-cpu==2.19.1
	TFCL_SCHEDULE=gpu $(MAKE) test-python PYTEST='--full $(addprefix tests/python/test_,sweep.py random_graphs.py random_loops.py)'
	$(BIN)/pip install --quiet --no-deps 'tf-keras==2.21.*'
	$(MAKE) test-python PYTEST=--full

build/threads/build.ninja: build/tests/build.ninja
	cmake -S . -B build/threads -G Ninja -DTFCL_PLUGIN=OFF -DTFCL_TESTS=ON -DCMAKE_C_FLAGS=-fsanitize=thread

test-threads: build/threads/build.ninja
	cmake --build build/threads --target test_cache test_device test_store
	ctest --test-dir build/threads --output-on-failure -R 'test_(cache|device|store)'

# The kernel tests on a second implementation of OpenCL.
build/intel: | $(VENV)/requirements.stamp
	$(BIN)/pip install --quiet --disable-pip-version-check --prefix $@ --ignore-installed \
	  intel-opencl-rt intel-cmplr-lib-rt

test-intel: build/plain/build.ninja | build/intel
	cmake --build build/plain
	LD_LIBRARY_PATH=$(CURDIR)/build/intel/lib OCL_ICD_FILENAMES=libintelocl.so TFCL_DEVICES='Intel(R) Corporation' \
	  ctest --test-dir build/plain --parallel $(JOBS) --output-on-failure -R '\.(cpu|gpu|mlir)|test_math'

build/plain/build.ninja: build/tests/build.ninja
	cmake -S . -B build/plain -G Ninja -DTFCL_PLUGIN=OFF -DTFCL_TESTS=ON

# The wheel has a bridge for each of these. Other releases need none.
BRIDGED := $(addprefix $(CURDIR)/build/tensorflow-,2.21.0 2.20.0 2.19.1 2.19.0)
$(BRIDGED): | $(VENV)/requirements.stamp
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --target $@ tensorflow-cpu==$(lastword $(subst -, ,$@))

# A compiler whose C and C++ libraries are as old as the wheel allows. This needs micromamba.
OLD_COMPILER := $(CURDIR)/build/manylinux/bin/x86_64-conda-linux-gnu
$(OLD_COMPILER)-g++:
	micromamba create --quiet --yes --prefix $(CURDIR)/build/manylinux --override-channels \
	  --channel conda-forge gxx_impl_linux-64=10 sysroot_linux-64=2.28
	sed -i 's|-rpath [^ }]*||' build/manylinux/lib/gcc/*/*/specs  # Or the wheel would search this folder.

# The system gives only the libraries that are linked in, and their headers.
wheel: $(VENV)/requirements.stamp | $(BRIDGED) $(OLD_COMPILER)-g++
	$(BIN)/pip install --quiet --disable-pip-version-check auditwheel patchelf
	rm -rf dist build/wheel/*.whl
	CC=$(OLD_COMPILER)-gcc CXX=$(OLD_COMPILER)-g++ CFLAGS='-idirafter /usr/include' \
	  CMAKE_LIBRARY_PATH=/usr/lib/x86_64-linux-gnu \
	  $(BIN)/pip wheel --quiet --disable-pip-version-check --no-build-isolation --wheel-dir build/wheel \
	  --config-settings=build-dir=build/wheel/manylinux \
	  '--config-settings=cmake.define.TFCL_TENSORFLOWS=$(subst $() ,;,$(addsuffix /tensorflow,$(BRIDGED)))' .
	PATH=$(CURDIR)/$(BIN):$$PATH auditwheel repair --plat manylinux_2_28_x86_64 --only-plat \
	  --exclude libtensorflow_framework.so.2 --wheel-dir dist build/wheel/*.whl

MATRIX ?= tensorflow-cpu==2.19.1 tensorflow==2.20.0 tensorflow-cpu==2.20.0 tensorflow==2.21.0 tensorflow-cpu
test-matrix: wheel
	for release in $(MATRIX); do PYTHON=$(PYTHON) tools/try-release.sh $$release dist/*.whl || exit 1; done

# Windows: MinGW builds, and Wine runs. tools/windows/ has the details.
WINDOWS := build/windows
WINE := tools/windows/wine.sh
WINDOWS_TENSORFLOW ?= tensorflow==2.22.*
export WINDOWS_PYTHON ?= $(WINDOWS)/python
CROSS := --toolchain=$(CURDIR)/cmake/mingw.cmake -DCMAKE_COMPILE_WARNING_AS_ERROR=ON

$(WINDOWS)/libraries/built: tools/windows/build-libraries.sh | packages
	$< $(@D)

wheel-windows: $(VENV)/requirements.stamp $(WINDOWS)/libraries/built
	rm -f dist/*-win_amd64.whl
	_PYTHON_HOST_PLATFORM=win-amd64 $(BIN)/pip wheel --quiet --disable-pip-version-check --no-build-isolation \
	  --ignore-requires-python --wheel-dir dist --config-settings=build-dir=$(WINDOWS)/wheel \
	  '--config-settings=cmake.args=$(subst $() ,;,$(CROSS))' .
	tools/windows/check-imports.sh dist/*-win_amd64.whl

$(WINDOWS_PYTHON)/made:
	tools/windows/make-python.sh $(@D) '$(WINDOWS_TENSORFLOW)'

install-windows: wheel-windows $(WINDOWS_PYTHON)/made
	$(WINE) python -m pip install --quiet --disable-pip-version-check --no-index \
	  --no-warn-script-location --force-reinstall dist/*-win_amd64.whl

$(WINDOWS)/tests/build.ninja: $(WINDOWS)/libraries/built
	@$(INSTALL) wine wine64
	cmake -S . -B $(@D) -G Ninja $(CROSS) -DTFCL_PLUGIN=OFF -DTFCL_TESTS=ON

test-windows-c: $(WINDOWS)/tests/build.ninja
	cmake --build $(<D)
	$(WINE) cmd /c exit  # Makes the prefix, before tests race to.
	ctest --test-dir $(<D) --parallel $(JOBS) --output-on-failure $(CTEST)

# These run in the Windows Python. The others need a compiler, JAX, or Linux's signals and drivers.
# TensorFlow itself cannot save to a folder with letters beyond ASCII there, such as the user's.
IN_WINE ?= sweep keras models variables lists loops errors threads profiler explain \
  custom_elementwise custom_kernels custom_derivatives custom_saving block_kernels implement
test-windows: setup install-windows test-windows-c
	$(BIN)/pytest tests/windows -m 'not full' $(PYTEST)
	$(WINE) python -m pytest --numprocesses $(JOBS) --dist worksteal --basetemp='C:\tests' \
	  -rs $(IN_WINE:%=tests/python/test_%.py)

test-windows-short: setup install-windows
	$(MAKE) test-windows-c CTEST="-R 'base|system|device|cache|mlir|bench'"
	$(BIN)/pytest tests/windows -m short

soak: setup
	$(BIN)/python bench/soak.py

docs: setup
	$(BIN)/python tools/list_ops.py > docs/ops.md
	$(BIN)/python tools/walkthrough.py > build/architecture.md
	mv build/architecture.md docs

# The analyzer gets a tenth of its usual steps for each function. For all of them: make lint TIDY=
TIDY ?= $(addprefix --extra-arg=,-Xclang -analyzer-config -Xclang max-nodes=22500)
lint: setup build/tests/build.ninja $(WINDOWS)/tests/build.ninja
	@$(INSTALL) clang-format clang-tidy
	clang-format --dry-run --Werror $(C_FILES)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy python tools examples/*.py $(filter-out %/workloads.py,$(wildcard bench/*.py))
	$(BIN)/mypy --platform win32 python
	$(BIN)/python tools/check_layers.py $(BUILD)
	find src -path '*/windows' -prune -o \( -name '*.c' -o -name '*.cc' \) -print | sort | \
	  xargs -P $(JOBS) -n 1 clang-tidy --quiet $(TIDY) -p $(BUILD)
	find tests/c bench tools -path '*/windows' -prune -o -name '*.c' -print | \
	  xargs -P $(JOBS) -n 1 clang-tidy --quiet $(TIDY) -p build/tests
	find src/base/windows tests/c/windows -name '*.c' | xargs -P $(JOBS) -n 1 clang-tidy --quiet $(TIDY) \
	  -p $(WINDOWS)/tests --extra-arg=--target=x86_64-w64-mingw32 --checks=-cert-dcl16-c  # MinGW's macros fail that.

format: setup
	@clang-format -i $(C_FILES)
	$(BIN)/ruff format

clean:
	rm -rf build .venv .venv-newest .venv-oldest
