version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - misspell
    - modernize
    - nilerr
    - revive
    - unconvert
    - usestdlibvars
  settings:
    gocritic:
      disabled-checks: [appendAssign]
  exclusions:
    presets: [std-error-handling]
    rules:
      # An example explains itself in the README, or in its first comment.
      - path: ^examples/
        text: package-comments|exported
        linters: [revive]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/ailens/ailens]
