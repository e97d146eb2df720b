# Every target sets up what it needs in .venv. It takes Python 3.11 or later, and Rust.

PYTHON ?= python3
# WHEEL names a wheel to use in place of the checkout. Its environment is another, so .venv never holds a stale copy.
VENV := $(if $(WHEEL),.venv-wheel,.venv)
export VIRTUAL_ENV := $(CURDIR)/$(VENV)
export PATH := $(VIRTUAL_ENV)/bin:$(PATH):$(CURDIR)/.tools/bin
# The tests start Python hundreds of times, and each start would compile the package again.
unexport PYTHONDONTWRITEBYTECODE
# The slow tests often wait for a retry or a server, so four workers pay even on two cores. Each starts a SeaweedFS.
WORKERS := -n $(if $(filter 1,$(SLOW)),4,auto --maxprocesses 4) --dist worksteal

.PHONY: demo test lint bench build tools wheel wheel-check

demo: build
	@$(VENV)/bin/python examples/demo.py $(if $(FILE),"$$FILE")

# SLOW=1 adds the slow tests. ARGS goes to pytest.
# The core has no doctests, and Cargo would compile it a second time to look for them without --tests.
test: build $(VENV)/group-test
	@.ci/step "Building the Rust tests (the first build takes a few minutes)" cargo test --locked -p chatmedia-core --tests --no-run
	cargo test --locked -p chatmedia-core --tests --quiet
	$(VENV)/bin/python -m pytest $(WORKERS) $(if $(filter 1,$(SLOW)),,--skip-slow) $(ARGS)

lint: build $(VENV)/group-lint $(VENV)/group-test
	cargo fmt --all --check
	cargo clippy --quiet --locked --workspace --all-targets -- -D warnings
	cargo fmt --manifest-path rust/fuzz/Cargo.toml --check
	@cp Cargo.lock rust/fuzz/
	cargo clippy --quiet --manifest-path rust/fuzz/Cargo.toml --target-dir target --no-default-features -- -D warnings
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy
	$(VENV)/bin/python -m mypy.stubtest chatmedia._core

# ARGS chooses the cases, and ARGS=--list names them. The rivals and servers of a case are installed only for it.
BENCH_NEEDS := $(if $(filter pack,$(ARGS)),$(VENV)/group-bench .venv-peers/ready)
BENCH_NEEDS += $(if $(filter s3 s3-logs workers viewer batch,$(ARGS)),$(VENV)/group-test)
bench: build $(BENCH_NEEDS)
	$(VENV)/bin/python benches/run.py $(ARGS)

ifdef WHEEL
# pip does not replace a wheel of the same version.
build: $(VENV)/ready
	@.ci/step "Removing any earlier wheel" $(VENV)/bin/python -m pip uninstall --yes chatmedia
	@.ci/step "Installing $(WHEEL)" $(VENV)/bin/python -m pip install $(WHEEL)
else
build: $(VENV)/group-build
	@.ci/step "Building chatmedia (the first build takes a few minutes)" $(VENV)/bin/maturin develop --release --locked
endif

tools: $(VENV)/group-test $(VENV)/group-lint

# Builds the sdist, and the wheel from it, in target/dist.
wheel: $(VENV)/group-build
	@.ci/build-wheel

# Uses the wheel outside the checkout, with only its own dependencies.
wheel-check: $(VENV)/ready $(if $(WHEEL),,wheel)
	@.ci/check-wheel $(or $(WHEEL),target/dist/*.whl)

$(VENV)/ready:
	@.ci/step "Creating the environment in $(VENV)" $(PYTHON) -m venv $(VENV)
	@.ci/step "Updating pip" $(VENV)/bin/python -m pip install "pip>=25.1"
	@touch $@

# The benchmark's peers have dependencies of their own.
.venv-peers/ready: pyproject.toml $(VENV)/ready
	@.ci/step "Creating the environment in .venv-peers" $(PYTHON) -m venv .venv-peers
	@.ci/step "Installing the benchmark's peers" $(VENV)/bin/python -m pip --python .venv-peers/bin/python install --group peers
	@touch $@

$(VENV)/group-%: pyproject.toml $(VENV)/ready
	@.ci/step "Installing the $* tools" $(VENV)/bin/python -m pip install --group $*
	@touch $@
