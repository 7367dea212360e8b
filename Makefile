PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := .venv/bin
TEST_PROCESSES ?= 2
IN_PARALLEL := -n $(TEST_PROCESSES) --dist loadfile --no-loadscope-reorder

# The tests start many processes, and each would compile the project anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup metrics demo docs test test-quick test-cluster test-gpu lint pins

setup: .venv/.ready

.venv/.ready: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# Java, WordNet, spaCy's English model and MediaPipe, where they are missing: `evaluate` needs them for its whole table.
metrics: setup
	$(BIN)/python scripts/install_metrics.py

demo: setup
	$(BIN)/langview demo

docs: setup
	$(BIN)/python docs/generate.py

# The tests that need what cannot be installed here are skipped.
test: setup
	-$(MAKE) metrics
	$(BIN)/python -m pytest -m 'not cluster and not ddp' $(IN_PARALLEL)
	$(BIN)/python -m pytest -m ddp $(IN_PARALLEL)

test-quick: setup
	$(BIN)/python -m pytest -m 'not slow' $(IN_PARALLEL) $(addprefix --ignore=tests/,captioners cli cluster datasets selector)

test-cluster: setup
	-$(MAKE) metrics
	cluster/install_seaweedfs.sh
	$(BIN)/python -m pytest -m cluster $(IN_PARALLEL)

test-gpu: setup
	LANGVIEW_TEST_GPU=1 $(BIN)/python -m pytest -m 'not ddp' $(addprefix tests/captioners/test_,real_vllm.py transformers.py finetuning.py)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pin what .venv holds now. torch chooses its own CUDA libraries, which differ between platforms.
pins:
	$(BIN)/python -m pip freeze --exclude-editable | grep -E '^[A-Za-z0-9._-]+==' | grep -Eiv '^(nvidia-([^m]|m[^l])|cuda-|triton)' > constraints.txt
