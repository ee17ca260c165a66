# Hotbay's settings for this host. Every key is optional, and executors pick up
# most edits in about a second. A change to slurm, containers, isolation, host_tmpfs
# or a folder needs new executors: see "Upgrades" in /usr/share/doc/hotbay/docs/reference/scheduler.md.
# Check the file with: hotbay doctor
#
# To turn a setting on, remove the # that has no space after it.
version: 1

# The kinds of device that jobs ask for by name. "hotbay init" writes one for the
# card that you plug in.
#classes:
#  card:
#    udev: {subsystem: tty, attrs: {idVendor: "0403"}}
#  dongle:
#    glob: /dev/dongles/*
#  board:
#    usb_ports: ["1-2", "1-3"]
#    replug_wait: 30s

# A device that has a name is listed as missing while it is not plugged in.
#devices:
#  board-port-1-2: {name: bert, attributes: {soc: stm32}}

# Plug-ins run in order, after the classes. NVIDIA's is on unless it is listed
# with "enabled: false".
#plugins:
#  - builtin: amd
#  - exec: /etc/hotbay/fpga.sh

# On a compute node of Slurm, so that a job and a task never get the same device.
#slurm: {node: auto}

# Put the devices into Mesos' own offers. This needs hotbay-provider.service.
#offers: true

# Keep devices for their owners, and lend them out meanwhile.
#reservations:
#  - {class: card, roles: [lab], lend: true, max_wait: 30s}

# These are the defaults.
#run_dir: /run/hotbay
#state_dir: /var/lib/hotbay
#isolation: cgroups
#idle_timeout: 1m
#max_pids: 4096
#max_output: 1GiB
#keep_folders: 7d
#host_tmpfs: []
