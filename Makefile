PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-cluster test-oldest test-newest lint pins

install: .venv/installed

# Compiled bytecode makes every import, and so every worker's start, about three times quicker.
.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		--constraint constraints.txt --editable ".[dev]"
	$(BIN)/python -m compileall -q raysearch
	touch $@

demo: install
	PATH="$(CURDIR)/$(BIN):$$PATH" raysearch fit example:nuclear --target cost --drop t2 \
		--model xgboost --model forest --model svr --model lssvm --model bpnet \
		--evaluations 30 --engine ray

# Under PYTHONDONTWRITEBYTECODE, each subprocess would compile every edited module again.
test: install
	$(BIN)/python -m compileall -q raysearch
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal

test-cluster: install
	.ci/cluster-tools
	.ci/offline $(BIN)/python -m pytest -m ray_faults
	.ci/offline $(BIN)/python -m pytest -m cluster

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The everyday tests on the oldest dependencies that pyproject.toml allows, and on the newest ones
# with another Python: make test-newest PYTHON=python3.14
test-oldest: RESOLUTION := lowest-direct
# Test modules import Ray before a fixture starts it, and the oldest Ray reads this only on import.
test-oldest: export RAY_AUTH_MODE := token
test-newest: RESOLUTION := highest
test-oldest test-newest: install
	$(BIN)/uv venv --quiet --clear --python $(PYTHON) .venv-$@
	$(BIN)/uv pip install --quiet --python .venv-$@ --compile-bytecode \
		--resolution $(RESOLUTION) --editable ".[dev]"
	$(OFFLINE) .venv-$@/bin/python -m pytest -m 'not cluster'

pins: install
	echo uv | $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras \
		--no-header --no-annotate --output-file constraints.txt pyproject.toml -
