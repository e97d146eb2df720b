# Every target sets up what it needs in .venv. It takes Python 3.11 or later, and Rust.

PYTHON ?= python3
VENV := $(CURDIR)/.venv
export VIRTUAL_ENV := $(VENV)
export PATH := $(VENV)/bin:$(PATH):$(CURDIR)/.tools/bin

.PHONY: demo test lint bench build wheel-check

demo: build
	@.venv/bin/python examples/demo.py $(if $(FILE),"$$FILE")

test: build .venv/group-test
	cargo test --locked -p chatmedia-core
	.venv/bin/python -m pytest

lint: build .venv/group-lint .venv/group-test
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo fmt --manifest-path rust/fuzz/Cargo.toml --check
	cp Cargo.lock rust/fuzz/
	cargo clippy --manifest-path rust/fuzz/Cargo.toml --target-dir target --no-default-features -- -D warnings
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	.venv/bin/mypy
	.venv/bin/python -m mypy.stubtest chatmedia._core

bench: build .venv/group-bench .venv-peers/ready
	.venv/bin/python benches/transform.py $(ARGS)

build: .venv/group-build
	.venv/bin/maturin develop --release --locked --quiet

# Builds the wheel from the sdist, so that both are proven, and uses it outside the checkout.
wheel-check: .venv/group-build
	.ci/check-wheel

.venv/ready:
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet "pip>=25.1"
	touch $@

# The benchmark's peers have dependencies of their own.
.venv-peers/ready: pyproject.toml .venv/ready
	$(PYTHON) -m venv .venv-peers
	.venv/bin/python -m pip --python .venv-peers/bin/python install --quiet --group peers
	touch $@

.venv/group-%: pyproject.toml .venv/ready
	.venv/bin/python -m pip install --quiet --group $*
	touch $@
