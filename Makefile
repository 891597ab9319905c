# make run     open the TUI; REPO=path picks the project, MODEL=file the model
# make test    run the tests
# make check   lint, and run the tests that are not marked slow
# make lint    run ruff, mypy and import-linter
# make demo    checkpoint to GGUF to a plan to a tested patch, with SmolLM2-1.7B
# make setup   what each of those does first; BACKEND=cuda|metal|vulkan|cpu, or WHEELS=index-or-folder

PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
NO_PYTHON = edgekit needs Python 3.11 or later. Install it, or name it with PYTHON=path
SETUP = $(or $(PYTHON),$(error $(NO_PYTHON))) -Es -m edgekit.bootstrap --backend "$$BACKEND" --wheels "$$WHEELS"
EDGEKIT = .venv/bin/edgekit
DEMO_CHECKPOINT = HuggingFaceTB/SmolLM2-1.7B-Instruct
DEMO_MODEL = demo/SmolLM2-1.7B-Instruct

# Passed through the environment, so that a path may hold spaces, quotes and dollar signs.
override REPO := $(value REPO)
override MODEL := $(value MODEL)
export BACKEND WHEELS REPO MODEL

.PHONY: setup run test check lint demo
.NOTPARALLEL:

setup:
	@$(SETUP)

run: setup $(if $(REPO),,demo/sample)
	@$(EDGEKIT) tui --repo "$${REPO:-demo/sample}" $(if $(MODEL),--model "$$MODEL")

SELECTION =
test:
	@$(SETUP) test
	@# Hundreds of child processes would each compile the source, where PYTHONDONTWRITEBYTECODE is set.
	@.venv/bin/python -m compileall -q -x '/(tasks|easy)/' edgekit profiles quant tui tests
	.venv/bin/pytest --numprocesses=auto --maxprocesses=4 --dist=loadgroup --no-loadscope-reorder --durations=20 $(SELECTION)

check: SELECTION = -m "not slow"
check: lint test

lint:
	@$(SETUP) lint
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy --strict
	.venv/bin/lint-imports

# A short calibration text saves a quarter of an hour. With --test, the run fails unless the test passes.
demo:
	@echo "This downloads $(DEMO_CHECKPOINT) (3.4 GB) from huggingface.co, and needs 8 GB of disk."
	@echo "It takes 5 to 15 minutes on 2 cores, after the engine's build. Ctrl+C stops it."
	@$(MAKE) --no-print-directory setup
	@rm -rf demo/project demo/changes.patch && mkdir -p demo && cp -R docs/sample demo/project
	@git -C demo/project init --quiet
	$(EDGEKIT) convert $(DEMO_CHECKPOINT) -o $(DEMO_MODEL)-F16.gguf --force
	$(EDGEKIT) quantize $(DEMO_MODEL)-F16.gguf --type Q4_K_M --fast --calibration quant/calibration/tracebacks.txt \
		-o $(DEMO_MODEL)-Q4_K_M.gguf --force
	$(EDGEKIT) plan $(DEMO_MODEL)-Q4_K_M.gguf
	$(EDGEKIT) run "A test in test_stats.py fails. Fix the bug in stats.py." --model $(DEMO_MODEL)-Q4_K_M.gguf \
		--repo demo/project --test "python -m unittest" --tries 30 --patch demo/changes.patch
	@cat demo/changes.patch

demo/sample:
	@mkdir -p demo
	@cp -R docs/sample $@
	@git -C $@ init --quiet
