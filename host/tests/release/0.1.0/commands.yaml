# Command lines that use every subcommand, flag and variable. They run in order, in the unpacked archive.
# `code` is the exit status (default: 0), `says` is in the output, and `creates` is a path that is there afterwards.
- {run: --version, says: "(interface trimtab:policy@1."}
- {run: help check, says: Usage}
- {run: completions bash, says: trimtab}
- {run: completion zsh, says: trimtab}

- {run: check controllers --log-format text --log-level warn, says: "ok: controller every-field"}
- {run: check controllers --output json, says: '"sha256"'}
- {run: check policies/manifests/health-check.yaml --no-cache -o text, says: "ok: controller health-check"}
- {run: check absent, code: 1, says: absent}
- {run: check, code: 2}
- {run: check wit --allow-empty --cache-dir by-flag, creates: by-flag}
- {run: check wit --allow-empty, env: {TRIMTAB_CACHE_DIR: by-variable}, creates: by-variable}
- {run: check wit --allow-empty, env: {TRIMTAB_CACHE_DIR: null, XDG_CACHE_HOME: $PWD/xdg}, creates: xdg/trimtab}
- {run: check wit --allow-empty, env: {TRIMTAB_CACHE_DIR: null, HOME: $PWD/home}, creates: home/.cache/trimtab}
- {run: check wit --allow-empty --cache-dir rbac.json, env: {RUST_LOG: debug}, says: DEBUG}
- {run: "check wit --allow-empty --cache-dir rbac.json --log-format json --log-level info,trimtab=debug", says: '"level":"DEBUG"'}

- {run: new in-rust --lang rust, creates: in-rust/sdk/Cargo.toml}
- {run: new with-sdk --sdk in-rust/sdk, creates: with-sdk/src/lib.rs}
- {run: new in-python --lang python, creates: in-python/app.py}

- run: >-
    rbac controllers --name ours --service-account operators:host --leader-elect --leader-election-namespace leases
    --leader-election-id ours --cluster-scoped Goose,Database.example.com --output yaml
  says: "namespace: leases"
- {run: rbac controllers -o json, says: '"kind": "List"'}

- {run: test cases --faults --junit report.xml --run every, says: "1 passed, 0 failed", creates: report.xml}
- {run: test cases --output json --allow-empty --cache-dir $CACHE, says: '"faultRuns"'}
- {run: test policies/status-loop -o text --no-cache --run absent, code: 1, says: absent}

- {run: replay host/tests/cli/recording-1 --output json, says: '"identical": 26'}
- {run: replay host/tests/cli/recording-1/records-00000001.jsonl --list -o text --cache-dir $CACHE, says: identical}
- {run: replay host/tests/cli/recording-1 --to-test e9b59546a1b5, says: "kind: Test"}
- {run: replay absent --manifests controllers --allow-empty --no-cache, code: 1, says: absent}

# $SERVER hangs up on every request. The end-to-end test of the release asks a real host.
- {run: explain pod/a --namespace shop --limit 3 --output json --server $SERVER, code: 1, says: $SERVER}
- {run: explain pod/a -n shop -o text, env: {TRIMTAB_SERVER: $SERVER}, code: 1, says: $SERVER}

# A line that is not understood ends with 2. These get as far as loading the manifests.
- run: >-
    run absent --listen 127.0.0.1:0 --allow-loopback-calls --reload-interval 500ms --shutdown-timeout 1m30s
    --allow-empty --cache-dir $CACHE --history-size 1MiB --expose-status --record recording --record-size 1Gi
    --record-secrets --kubeconfig /dev/null --context ours --kube-api-qps 2.5 --kube-api-burst 5 --request-timeout 10s
    --watch-timeout 1h --leader-elect --leader-election-namespace leases --leader-election-id ours
    --leader-elect-lease-duration 60s --leader-elect-renew-deadline 40s --leader-elect-retry-period 5s
  code: 1
  says: absent
- run: run absent --listen 127.0.0.1:0 --dry-run --output json --no-cache --reload-interval 0 --history-size 0 --leader-elect=false
  code: 1
  says: absent
