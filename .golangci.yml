version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - exhaustive
    - gocritic
    - misspell
    - nilnesserr
    - nilnil
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      # The layout of CONTRIBUTING.md. .ci/steps/31-lint-guard shows that each rule can fail.
      rules:
        library-needs-x-sys-alone:
          list-mode: strict
          files:
            - $all
            - "!$test"
            - "!${config-path}/{bench,examples,fabtests,internal/testenv}/**"
          allow: [$gostd, C$, golang.org/x/sys/, github.com/go-ofi/gofabric/]
        library-has-no-tools:
          list-mode: lax
          files:
            - $all
            - "!${config-path}/{bench,examples,fabtests,internal/testenv}/**"
            - "!$test"
          deny:
            - {pkg: github.com/go-ofi/gofabric/fabtests, desc: it is no part of the library}
            - {pkg: github.com/go-ofi/gofabric/internal/plot, desc: it is no part of the library}
            - {pkg: github.com/go-ofi/gofabric/internal/testenv, desc: it is no part of the library}
        unsafe-stays-internal:
          list-mode: lax
          files:
            - $all
            - "!${config-path}/internal/**"
            - "!${config-path}/**/internal/**"
          deny:
            - {pkg: unsafe, desc: wrap it in an internal package}
            - {pkg: C$, desc: wrap it in an internal package}
        public-api-is-enough:
          list-mode: lax
          files:
            - "${config-path}/{bench,cuda,examples,fabnet,fabtests,group,rpc}/**"
          allow:
            - github.com/go-ofi/gofabric/internal/plot
            - github.com/go-ofi/gofabric/internal/testenv
          deny:
            - {pkg: github.com/go-ofi/gofabric/internal/, desc: add to the public API instead}
        nothing-looks-up:
          list-mode: lax
          files:
            - "${config-path}/{av,cq,eq,internal,providers}/**"
            - "!${config-path}/internal/testenv/**"
            - "!$test"
          deny:
            - {pkg: github.com/go-ofi/gofabric/cuda, desc: it is a higher layer}
            - {pkg: github.com/go-ofi/gofabric/fabnet, desc: it is a higher layer}
            - {pkg: github.com/go-ofi/gofabric/fabric, desc: it is a higher layer}
            - {pkg: github.com/go-ofi/gofabric/group, desc: it is a higher layer}
            - {pkg: github.com/go-ofi/gofabric/rpc, desc: it is a higher layer}
        programs-choose-providers:
          list-mode: lax
          files:
            - $all
            - "!${config-path}/{bench,examples,fabtests,internal/testenv,providers}/**"
            - "!$test"
          deny:
            - {pkg: github.com/go-ofi/gofabric/providers/, desc: reach it through the registry}
        providers-stand-apart:
          list-mode: lax
          files:
            - "${config-path}/providers/**"
            - "!${config-path}/providers/{all,auto}/**"
            - "!$test"
          deny:
            - {pkg: github.com/go-ofi/gofabric/providers/all$, desc: reach it through the registry}
            - {pkg: github.com/go-ofi/gofabric/providers/auto$, desc: reach it through the registry}
            - {pkg: github.com/go-ofi/gofabric/providers/ofi$, desc: reach it through the registry}
            - {pkg: github.com/go-ofi/gofabric/providers/shm$, desc: reach it through the registry}
            - {pkg: github.com/go-ofi/gofabric/providers/tcp$, desc: reach it through the registry}
            - {pkg: github.com/go-ofi/gofabric/providers/udp$, desc: reach it through the registry}
            - {pkg: github.com/go-ofi/gofabric/providers/verbs$, desc: reach it through the registry}
        engine-is-behind-driver:
          list-mode: lax
          files:
            - "${config-path}/{av,cq,eq,fabric,internal}/**"
            - "!${config-path}/internal/{engine,link,testenv,wire}/**"
            - "!$test"
          deny:
            - {pkg: github.com/go-ofi/gofabric/internal/engine, desc: go through internal/driver}
            - {pkg: github.com/go-ofi/gofabric/internal/link, desc: go through internal/driver}
            - {pkg: github.com/go-ofi/gofabric/internal/wire, desc: go through internal/driver}
        seams-know-no-engine:
          list-mode: lax
          files:
            - "${config-path}/internal/{link,wire}/**"
            - "!$test"
          deny:
            - {pkg: github.com/go-ofi/gofabric/internal/engine, desc: it is a higher layer}
    errcheck:
      exclude-functions:
        # Nothing can be done about a report or a diagnostic that cannot be printed.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    exhaustive:
      default-signifies-exhaustive: true
    misspell:
      locale: UK
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    generated: strict
    warn-unused: false

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
