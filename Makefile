# Any Python from 3.11 to 3.12; name another with `make PYTHON=...`.
PYTHON ?= $(shell for p in python3 python3.12 python3.11; do \
	$$p -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 13))' 2>/dev/null && echo $$p && break; done)
BIN := .venv/bin

.PHONY: demo test lint docs bundle trunk track-score old-pythons

demo: .venv/.base
	$(BIN)/drivewatch demo $(ARGS)

test: .venv/.extras
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/.extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.base
	$(BIN)/python docs/write_topics.py > docs/topics.md

# Rebuilds the scene encoder's pretrained trunk.
trunk: .venv/.extras
	$(BIN)/python -m drivewatch_monitor.training.scene.trunk

# Learns the object checker's score over tracks again, with the shipped bundle.
track-score: .venv/.extras
	$(BIN)/python -m drivewatch_evaluation.objects.fit_track_score

# Rebuilds the shipped bundle.
bundle: .venv/.extras
	rm -rf build/drives
	$(BIN)/drivewatch collect --out build/drives
	$(BIN)/drivewatch fit build/drives --controller --out configs/bundle --replace
	$(BIN)/drivewatch objects fit build/drives --verifier-steps 2000 --out configs/bundle --replace

# For the tests of the guard, the leaderboard wrapper and the feeder. It needs micromamba.
old-pythons: build/python3.7/.ready build/python3.8/.ready

build/python%/.ready:
	micromamba create --yes --quiet --prefix "$(CURDIR)/$(@D)" --channel conda-forge python=$* pip
	$(@D)/bin/python -m pip install --quiet pyzmq msgpack numpy $(if $(filter 3.8,$*),carla==0.9.15)
	touch $@

$(BIN)/python:
	$(if $(PYTHON),,$(error drivewatch needs Python 3.11 or 3.12; name one with make PYTHON=/path/to/python))
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.extras: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[train,carla,cluster,ros2,dev]"
	touch $@ .venv/.base
