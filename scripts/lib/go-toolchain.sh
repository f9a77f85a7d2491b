# shellcheck shell=bash
# Source it from the checkout's root.

go_checkout=$PWD

# Puts the pinned Go on PATH. It then downloads nothing, and its cache serves any copy of a package.
use_go_toolchain() {
  local go
  go=$("$go_checkout/scripts/tool" go)
  unset GOROOT GOOS GOARCH
  export PATH=${go%/*}:$PATH GOPROXY=off GOTOOLCHAIN=local GOWORK=off GOENV=off GOFLAGS="-buildvcs=false -trimpath"
}

# Enters a copy of a package that imports k8s.io/api. Debian has that only as a GOPATH, so run it in a subshell.
enter_gopath() {
  local libraries
  libraries=$("$go_checkout/scripts/tool" k8s-go)
  mkdir -p "$2/src/trimtab.dev" "$2/src/example.com"
  cp -R "$go_checkout/guest-sdk/go" "$2/src/trimtab.dev/sdk"
  cp -R "$1" "$2/src/example.com/policy"
  cd "$2/src/example.com/policy" || exit
  printf 'module example.com/policy\n\ngo 1.24\n' >go.mod
  export GO111MODULE=off GOPATH=$2:$libraries
}

# Enters a copy of the template that uses the checkout's SDK.
enter_template() {
  cp -R "$go_checkout/host/templates/go" "$1/budgets"
  cp -R "$go_checkout/guest-sdk/go" "$1/budgets/sdk"
  cd "$1/budgets" || exit
  sed s/@NAME@/budgets/ go.mod.in >go.mod
}
