# shellcheck shell=bash
# Source this from the checkout's root. It installs the benchmark's peers that are not in Rust, each below $peers.
# A function stops at its first error even as the condition of an `if`, since a peer that fails is only left out.

peers=${XDG_CACHE_HOME:-$HOME/.cache}/trimtab

install_kopf() {
  { [ -x "$peers/kopf/bin/pip" ] || python3 -m venv "$peers/kopf"; } &&
    "$peers/kopf/bin/pip" install --quiet --disable-pip-version-check --requirement tests/peers/kopf/requirements.txt "$@"
}

# Unpacks a Go library of a Debian release, with those that it needs. That takes no root, and runs nothing of theirs.
unpack_go_library() (
  local name=$1 release=$2 package=$3 keys=/usr/share/keyrings/debian-archive-keyring.gpg apt libraries file
  [ ! -e "$peers/$name/.complete" ] || return 0
  { type -P apt-get >/dev/null && [ -e $keys ]; } || { echo "$package needs apt and Debian's keyring" && return 1; }
  echo "Installing $package from Debian $release in $peers/$name"
  rm -rf "${peers:?}/$name"
  mkdir -p "$peers/$name"/apt/{lists/partial,archives/partial,none} && cd "$peers/$name/apt" || return
  echo "deb [signed-by=$keys] http://deb.debian.org/debian $release main" >sources.list
  apt=(apt-get -qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o "APT::Sandbox::User=$(id -un)")
  apt+=(-o "Dir::Etc::SourceList=$PWD/sources.list" -o "Dir::Etc::SourceParts=$PWD/none" -o Dir::State::Status=/dev/null)
  "${apt[@]}" update && "${apt[@]}" --print-uris --no-install-recommends install "$package" >needed || return
  mapfile -t libraries < <(sed -n 's/^[^ ]* \(golang-[^_]*-dev\)_.*/\1/p' needed)
  "${apt[@]}" download "${libraries[@]}" || return
  for file in ./*.deb; do dpkg-deb --extract "$file" .. || return; done
  cd .. && rm -rf apt && touch .complete
)

# Runs `go` on such libraries, named as in PATH. Debian lays them out for GOPATH, so nothing is fetched.
go_with() {
  local go names name path=
  go=$(scripts/tool go) || return
  IFS=: read -ra names <<<"$1"
  for name in "${names[@]}"; do path+=:$peers/$name/usr/share/gocode; done
  GOPATH=${path#:} GO111MODULE=off GOPROXY=off GOTOOLCHAIN=local GOFLAGS='' CGO_ENABLED=0 "$go" "${@:2}"
}

unpack_client_go() { unpack_go_library client-go-debian-13 trixie golang-k8s-client-go-dev; }

install_client_go() {
  unpack_client_go &&
    go_with client-go-debian-13 build -ldflags=-s -o "$peers/client-go-debian-13/bin/client-go" ./tests/peers/client-go
}

# Only Debian's unstable release has it, and only as source, which needs an older tablewriter than that release's.
install_opa() {
  local program=$peers/opa-debian-sid/bin/opa
  [ ! -x "$program" ] || return 0
  unpack_go_library tablewriter-debian-13 trixie golang-github-olekukonko-tablewriter-dev &&
    unpack_go_library opa-debian-sid sid golang-github-open-policy-agent-opa-dev &&
    go_with tablewriter-debian-13:opa-debian-sid build -ldflags=-s -o "$program" github.com/open-policy-agent/opa
}
