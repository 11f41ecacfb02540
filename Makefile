# Short names for the usual jobs. CMake does the building.
#
#   make            build $(BUILD)/fumehood
#   make test       install what the tests need, build, and run them; PYTEST_ARGS narrows them
#   make test-arm64 run the arm64 build under QEMU; slow, so CI leaves it out
#   make test-pods  run the Kubernetes manifests as real pods under QEMU; likewise, and it needs root
#   make lint       check formatting, types and the linters' findings
#   make reference  write the man page, the completions and the tables in docs/ from the binary
#   make install    install the command, its man page and completions under $(PREFIX)
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
export BUILD
export CMAKE_GENERATOR ?= $(if $(shell command -v ninja),Ninja,Unix Makefiles)

.PHONY: all test test-arm64 test-pods lint reference install clean

all:
	cmake -S . -B "$(BUILD)" --log-level=WARNING $(CMAKE_ARGS)
	cmake --build "$(BUILD)" --parallel $(JOBS)

test:
	tests/run $(PYTEST_ARGS)

test-arm64 test-pods:
	tests/emulated/$(@:test-%=%).sh $(PYTEST_ARGS)

lint:
	.ci/lint

reference: all
	python3 share/generate.py "$(BUILD)/fumehood"

install:
	cmake --install "$(BUILD)" --prefix "$(PREFIX)"

clean:
	cmake --build "$(BUILD)" --target clean
