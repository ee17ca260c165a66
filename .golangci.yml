version: "2"
run:
  tests: true
  build-tags: [bench, soak, install]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gocritic
    - intrange
    - misspell
    - nolintlint
    - revive
    - thelper
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    forbidigo:
      forbid: [{pattern: '^synctest\.Test$', msg: use bubble.Test}]
    thelper:
      test: {begin: false}
    # Each layer imports only those below it. Any may import internal/leaf.
    depguard:
      rules:
        leaf:
          files: ["**/internal/leaf/**", "!$test"]
          list-mode: lax
          allow: [github.com/hotbay/hotbay/internal/leaf]
          deny: [{pkg: github.com/hotbay/hotbay}]
        mesos:
          files: ["**/mesos/**", "!$test"]
          list-mode: lax
          allow: [github.com/hotbay/hotbay/mesos, github.com/hotbay/hotbay/internal/leaf]
          deny: [{pkg: github.com/hotbay/hotbay}]
        api:
          files: ["**/api/**", "!$test"]
          list-mode: lax
          allow: [github.com/hotbay/hotbay/api, github.com/hotbay/hotbay/internal/leaf]
          deny: [{pkg: github.com/hotbay/hotbay}]
        cgroup:
          files: ["**/cgroup/**", "!$test"]
          list-mode: lax
          allow: [github.com/hotbay/hotbay/cgroup, github.com/hotbay/hotbay/internal/leaf]
          deny: [{pkg: github.com/hotbay/hotbay}]
        devicemgr:
          files: ["**/devicemgr/**", "!$test"]
          list-mode: lax
          allow: [github.com/hotbay/hotbay/api, github.com/hotbay/hotbay/devicemgr, github.com/hotbay/hotbay/internal/leaf]
          deny: [{pkg: github.com/hotbay/hotbay}]
        slurm:
          files: ["**/slurm/**", "!$test"]
          list-mode: lax
          allow: [github.com/hotbay/hotbay/api, github.com/hotbay/hotbay/slurm, github.com/hotbay/hotbay/internal/leaf]
          deny: [{pkg: github.com/hotbay/hotbay}]
        framework:
          files: ["**/framework/**", "!$test"]
          list-mode: lax
          allow: [github.com/hotbay/hotbay/api, github.com/hotbay/hotbay/mesos, github.com/hotbay/hotbay/framework, github.com/hotbay/hotbay/internal/leaf]
          deny: [{pkg: github.com/hotbay/hotbay}]
        streams:
          files: ["**/streams/**", "**/internal/streamproto/**", "!$test"]
          list-mode: lax
          allow: [github.com/hotbay/hotbay/api, github.com/hotbay/hotbay/internal/streamproto, github.com/hotbay/hotbay/internal/leaf]
          deny: [{pkg: github.com/hotbay/hotbay}]
        runner:
          files: ["**/internal/runner/**", "!$test"]
          list-mode: lax
          allow: [github.com/hotbay/hotbay/api, github.com/hotbay/hotbay/cgroup, github.com/hotbay/hotbay/devicemgr, github.com/hotbay/hotbay/slurm, github.com/hotbay/hotbay/executor/account, github.com/hotbay/hotbay/internal/runner, github.com/hotbay/hotbay/internal/streamproto, github.com/hotbay/hotbay/internal/leaf]
          deny: [{pkg: github.com/hotbay/hotbay}]
        runner-core:
          files: ["**/internal/runner/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/hotbay/hotbay/slurm, desc: a feature is a hook or an allocator}]
        product:
          files: ["**/internal/**", "**/cmd/**", "!**/testing/**", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/hotbay/hotbay/testing, desc: the fakes wrap internal/engine}]
        queue:
          files: ["**/internal/scheduler/queue/**", "!$test"]
          list-mode: lax
          deny: [{pkg: net/http, desc: HTTP belongs in package server}]
        executor:
          files: ["**/executor/**", "!$test"]
          list-mode: lax
          allow: [github.com/hotbay/hotbay/internal/leaf, github.com/hotbay/hotbay/internal/runner]
          deny: [{pkg: github.com/hotbay/hotbay/internal}, {pkg: github.com/hotbay/hotbay/testing}]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
