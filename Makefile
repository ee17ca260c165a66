GO ?= go
# RACE=1 turns on the race detector, which needs a C compiler.
RACE ?=
# MAY_SKIP=pattern fails the run if any other test is skipped.
MAY_SKIP ?=

# Recordings of real GPUs, which are not ours to ship. Their tests skip without them.
export HOTBAY_GPU_CAPTURES ?= $(abspath ../shared/captures/gpu)

# The end-to-end tests mostly wait, and build what they run, which go test's
# cache cannot see.
GO_TEST = $(GO) test -json -count=1 -parallel=6 -timeout=12m $(if $(RACE),-race)

.PHONY: build demo test test-mesos lint clean

build:
	CGO_ENABLED=0 $(GO) build -trimpath -o bin/ ./cmd/...

demo: build
	@bin/hotbay demo

test:
	$(GO_TEST) ./... | $(GO) run ./testing/internal/summary -may-skip='$(MAY_SKIP)'

test-mesos:
	@test -x "$(MESOS_BIN_DIR)/mesos-agent" || { echo "Set MESOS_BIN_DIR to the folder that has mesos-master and mesos-agent." >&2; exit 1; }
	MESOS_BIN_DIR="$(abspath $(MESOS_BIN_DIR))" $(GO_TEST) -timeout=45m -run '^TestMesos' ./testing/e2e | $(GO) run ./testing/internal/summary -may-skip='^$$'

lint:
	$(GO) vet ./...
	golangci-lint run

clean:
	rm -rf bin
