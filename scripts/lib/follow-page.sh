# shellcheck shell=bash
# Runs the commands of a page of the manual. Source it, and call make_work_directory from the checkout's root.

fail() { echo "error: $*" >&2 && exit 1; }

# A block of "sh" must succeed, and one of "sh fails" must not. A "diff" is applied. The lines of "text" must be in
# the last output, and those of "rust" in the policy. A block of "go", "js", "python", "ts" or "yaml" is the file that
# its first line names, in a comment.
follow_block() {
  local type=$1 block=$2 line status=0
  case $type in
    sh | 'sh fails')
      # Only the last command may fail. The directory carries over to the next block.
      [ "$type" = sh ] || sed -i.before '$s/$/ || exit 99/' "$block"
      # shellcheck disable=SC2016
      bash -ec '. "$1"; pwd >"$2"' - "$block" "$work/directory" </dev/null >"$work/output" 2>&1 || status=$?
      if [ "$type:$status" != sh:0 ] && [ "$type:$status" != 'sh fails:99' ]; then
        cat "$block" "$work/output" >&2
        fail "this \"$type\" block of the page ended with $status"
      fi
      cd "$(cat "$work/directory")" || exit
      ;;
    diff) git apply "$block" ;;
    go | js | python | ts | yaml)
      read -r _ line <"$block"
      mkdir -p "$(dirname "$line")"
      cp "$block" "$line"
      ;;
    text | rust)
      while read -r line; do
        grep -qF -- "$line" "$([ "$type" = text ] && echo "$work/output" || echo src/lib.rs)" ||
          fail "the page shows what is not there: $line"
      done <"$block"
      ;;
  esac
}

# Reads Markdown from descriptor 3, so that no command eats it.
follow_page() {
  local line type=''
  while IFS= read -r line <&3; do
    case $line in
      '```') follow_block "$type" "$work/block" ;;
      '```'*) type=${line#'```'} && : >"$work/block" ;;
      *) printf '%s\n' "$line" >>"$work/block" ;;
    esac
  done
}

# Sets $work to a directory that is removed on exit, and puts TRIMTAB_BIN, or else a new build, on PATH as trimtab.
make_work_directory() {
  if [ -z "${TRIMTAB_BIN:-}" ]; then
    cargo build --locked --workspace --bins
    TRIMTAB_BIN=${CARGO_TARGET_DIR:-target}/debug/trimtab
  fi
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  mkdir "$work/bin"
  ln -s "$(realpath "$TRIMTAB_BIN")" "$work/bin/trimtab"
  export TRIMTAB_BIN=$work/bin/trimtab
  export PATH=$work/bin:$PATH TRIMTAB_CACHE_DIR=$work/cache
}

# Runs these cases. Each call must start from the snapshot, unless the last one failed.
test_with_snapshot() {
  trimtab test "$@" --log-level debug >"$work/output" 2>&1 || { cat "$work/output" && fail "a case has failed"; }
  if grep 'is not rewound' "$work/output" | grep -v 'reason="failed"'; then fail "a call did not use the snapshot"; fi
}
