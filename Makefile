GO ?= go
# RACE=1 turns on the race detector, which needs a C compiler.
RACE ?=
# MAY_SKIP=pattern fails the run if any other test is skipped.
MAY_SKIP ?=

# Recordings of real GPUs, which are not ours to ship. Their tests skip without them.
export HOTBAY_GPU_CAPTURES ?= $(abspath ../shared/captures/gpu)

# The end-to-end tests mostly wait, and build what they run, which go test's
# cache cannot see. Vetting is left to lint, which runs every check.
GO_TEST = $(GO) test -json -vet=off -count=1 -parallel=6 -timeout=20m $(if $(RACE),-race)

.PHONY: build up demo dist image test test-install test-mesos simulate soak bench lint apidiff clean

build:
	CGO_ENABLED=0 $(GO) build -trimpath -o bin/ ./cmd/...

# SUDO= runs it without root, and UP_FLAGS are its flags.
SUDO ?= $(if $(filter 0,$(shell id -u)),,sudo)
up: build
	@$(SUDO) bin/hotbay up $(UP_FLAGS)

demo: build
	@bin/hotbay demo

dist:
	packaging/dist.sh

image:
	packaging/image.sh

test:
	$(GO_TEST) ./... | $(GO) run ./testing/internal/summary -may-skip='$(MAY_SKIP)'

# A plain Debian, in which a test follows docs/reference/install.md.
HOTBAY_TEST_GUEST_ROOT ?= /var/cache/hotbay-guest

$(HOTBAY_TEST_GUEST_ROOT):
	debootstrap --variant=minbase --include=systemd,systemd-sysv,udev,dbus,kmod,procps,sudo,podman,runc,containernetworking-plugins,python3-serial,python3-usb bookworm $@.part
	mv $@.part $@

test-install: | $(HOTBAY_TEST_GUEST_ROOT)
	HOTBAY_TEST_GUEST_ROOT="$(abspath $(HOTBAY_TEST_GUEST_ROOT))" \
		$(GO_TEST) -tags install -run '^TestInstallOnOneHost$$' ./testing/e2e | $(GO) run ./testing/internal/summary -may-skip='^$$'

test-mesos: | $(HOTBAY_TEST_GUEST_ROOT)
	@test -x "$(MESOS_BIN_DIR)/mesos-agent" || { echo "Set MESOS_BIN_DIR to the folder that has mesos-master and mesos-agent." >&2; exit 1; }
	MESOS_BIN_DIR="$(abspath $(MESOS_BIN_DIR))" HOTBAY_TEST_GUEST_ROOT="$(abspath $(HOTBAY_TEST_GUEST_ROOT))" \
		$(GO_TEST) -timeout=60m -run '^TestMesos' ./testing/e2e | $(GO) run ./testing/internal/summary -may-skip='^$$'

STEPS ?= 1000000
simulate:
	$(GO) test -tags soak -count=1 -timeout=0 -v -run '^TestSimulation' ./executor -sim.steps=$(STEPS)

soak:
	$(GO) test -tags soak -count=1 -timeout=60m -v -run '^TestSoak' ./testing/e2e

bench:
	$(GO) test -tags bench -count=1 -timeout=60m -v -run '^TestBench' ./testing/e2e

# These are the settings of build, whose compiled packages it then shares.
lint: export CGO_ENABLED = 0
lint: export GOFLAGS += -trimpath
lint:
	$(GO) vet -tags bench,soak,install ./...
	golangci-lint run

apidiff:
	.ci/apidiff

clean:
	rm -rf bin
