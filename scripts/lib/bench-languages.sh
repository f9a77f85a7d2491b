# shellcheck shell=bash
# Source this from the checkout's root. It builds the policy that `trimtab new` writes, in each language.
# shellcheck source=scripts/lib/wasm-toolchain.sh
. scripts/lib/wasm-toolchain.sh
# shellcheck source=scripts/lib/go-toolchain.sh
. scripts/lib/go-toolchain.sh

# Sets up and builds a new project in $work/budgets.
build_template() (
  local language=$1
  case $language in
    rust)
      use_wasm_toolchain || return
      export CARGO_BUILD_BUILD_DIR=$PWD/target/templates
      unset CARGO_TARGET_DIR
      ;;
    go) use_go_toolchain || return ;;
  esac
  cd "$work" && "$trimtab" new budgets --lang "$language" >/dev/null && cd budgets || return
  case $language in
    typescript) npm install --silent --no-audit --no-fund --no-update-notifier || return ;;
    python)
      python3 -m venv .venv && PATH=$PWD/.venv/bin:$PATH || return
      pip install --quiet --disable-pip-version-check --requirement requirements.txt || return
      ;;
  esac
  "$trimtab" build
)

# The Go project, with the module that uses the types of k8s.io/api in place of its own.
build_typed_go() {
  mkdir "$work/budgets" && cp -R "$projects/go" "$work/budgets/dist" && scripts/build-go budgets-go-typed &&
    cp target/policies/budgets-go-typed.wasm "$work"/budgets/dist/*.wasm
}

# Leaves each project's dist/ as PROJECTS/LANGUAGE, unless that is newer than the host, which holds the templates.
build_languages() {
  local trimtab=$1 projects=$2 language work status
  mkdir -p "$projects"
  for language in rust go go-typed typescript python; do
    [ ! "$projects/$language" -nt "$trimtab" ] || continue
    echo "Building the policy in $language"
    rm -rf "${projects:?}/$language"
    work=$(mktemp -d) status=0
    if [ $language = go-typed ]; then build_typed_go || status=$?; else build_template $language || status=$?; fi
    if [ $status = 0 ]; then
      cp -R "$work/budgets/dist" "$projects/$language"
    else
      echo "warning: the policy in $language cannot be built, and is left out"
    fi
    rm -rf "$work"
  done
}
