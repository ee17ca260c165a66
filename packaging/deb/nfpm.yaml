# dist.sh runs nfpm in a folder that has each src.
name: hotbay
arch: ${DEB_ARCH}
version: ${DEB_VERSION}
version_schema: none
section: admin
maintainer: The Hotbay project
homepage: https://github.com/hotbay/hotbay
license: Apache-2.0
description: |-
  Mesos executor that gives tasks their own cards and GPUs
  Hotbay finds devices as they are plugged in, confines each task to its own
  with cgroups, and tells the framework of every change. It comes with a
  scheduler, and works beside Slurm.
contents:
  - {src: hotbay, dst: /usr/bin/hotbay}
  - {src: hotbay-executor, dst: /usr/bin/hotbay-executor}
  - {src: config.yaml, dst: /etc/hotbay/config.yaml, type: config}
  - {src: deb/default, dst: /etc/default/hotbay, type: config}
  - {src: deb/*.service, dst: /usr/lib/systemd/system/}
  - {src: completions/bash, dst: /usr/share/bash-completion/completions/hotbay}
  - {src: completions/zsh, dst: /usr/share/zsh/vendor-completions/_hotbay}
  - {src: completions/fish, dst: /usr/share/fish/vendor_completions.d/hotbay.fish}
  - {src: LICENSE, dst: /usr/share/doc/hotbay/copyright}
  - {src: README.md, dst: /usr/share/doc/hotbay/README.md}
  - {src: CONTRIBUTING.md, dst: /usr/share/doc/hotbay/CONTRIBUTING.md}
  - {src: docs, dst: /usr/share/doc/hotbay/docs, type: tree}
  - {src: examples, dst: /usr/share/doc/hotbay/examples, type: tree}
scripts:
  postinstall: deb/postinst
  preremove: deb/prerm
