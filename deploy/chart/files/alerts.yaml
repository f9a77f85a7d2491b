# Prometheus alert rules for trimtab. docs/operations.md describes the metrics.
# Other operators export some of the same names; `trimtab_build_info` keeps the rules to trimtab.
groups:
  - name: trimtab
    rules:
      - alert: TrimtabDown
        # With several installations, add a copy for each `job`.
        expr: absent(trimtab_build_info)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of trimtab is being scraped. Without --keep-going, one that cannot load its manifests exits.
      - alert: TrimtabNoLeader
        expr: max by (job, namespace, name) (leader_election_master_status and on (job, instance) trimtab_build_info) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica holds the Lease {{ $labels.name }}, so nothing is reconciled. /readyz says why.
      - alert: TrimtabShardsUnheld
        expr: trimtab_shards_unheld > 0 or trimtab_shards == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Some keys of {{ $labels.controller }} have no holder, or the leader has not split them. The status page says which.
      - alert: TrimtabControllerNotReady
        # A Controller resource is named NAMESPACE/NAME, and has an alert of its own.
        expr: trimtab_controller_ready{controller!~".+/.+"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Controller {{ $labels.controller }} does not load, or cannot list or watch a kind. /readyz/{{ $labels.controller }} says why.
      - alert: TrimtabResourceNotReady
        # A tenant's mistake, which should not wake the host's administrator.
        expr: trimtab_controller_broken{controller=~".+/.+"} == 1 or trimtab_controller_ready{controller=~".+/.+"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The Controller resource {{ $labels.controller }} does not run as it is written. Its status says why.
      - alert: TrimtabReloadFailed
        expr: trimtab_load_problems > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A manifest, module or package does not load. Any last good version runs, but only until a restart.
      - alert: TrimtabControllerOutdated
        expr: trimtab_controller_outdated{controller!~".+/.+"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The new version of {{ $labels.controller }} lacks a CRD or a permission. The log names it.
      - alert: TrimtabNamespaceNotServed
        expr: trimtab_controller_unserved_namespaces > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Controller {{ $labels.controller }} cannot list in one of its namespaces. The status page names it.
      - alert: TrimtabRolloutHeld
        expr: trimtab_rollout_held == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: This replica cannot run a controller that the leader runs, so it must not replace it. /startupz says why.
      - alert: TrimtabRestarting
        expr: changes(process_start_time_seconds[1h]) > 2 and on (job, instance) trimtab_build_info
        labels: {severity: warning}
        annotations:
          summary: This replica keeps restarting. It may run out of memory, or get stuck and fail /healthz.
      - alert: TrimtabCallMemoryShort
        expr: trimtab_call_memory_waiting_calls > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Policy calls keep waiting for memory. Raise --call-memory, or lower a policy's limits.memory.
      - alert: TrimtabRecordsDropped
        expr: rate(trimtab_records_dropped_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The disk does not take all decisions, so the recording has gaps.
      - alert: TrimtabLogLinesDropped
        expr: rate(trimtab_log_lines_dropped_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The log is written faster than it is read, and lines are lost.
      - alert: TrimtabReconcilesFailing
        # A key that keeps failing is tried again every 1,000 s at the least.
        expr: >-
          rate(controller_runtime_reconcile_errors_total[20m])
          / sum without (result) (rate(controller_runtime_reconcile_total[20m])) > 0.1
          and on (job, instance) trimtab_build_info
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: More than a tenth of the reconciles of {{ $labels.controller }} fail.
      - alert: TrimtabPolicyFailing
        expr: rate(trimtab_policy_failures_total[20m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Policy {{ $labels.policy }} of {{ $labels.controller }} keeps failing ({{ $labels.kind }}).
      - alert: TrimtabCandidateFailing
        # A candidate that decides differently is doing its job, so that raises no alert.
        expr: trimtab_candidate_broken == 1 or trimtab_candidate_objects{result="failed"} > 0
        for: 10m
        labels: {severity: info}
        annotations:
          summary: The candidate for {{ $labels.policy }} of {{ $labels.controller }} does not load, or fails. Do not promote it.
      - alert: TrimtabHotLoop
        expr: rate(trimtab_hot_loops_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Controller {{ $labels.controller }} keeps waking itself, fights over a field, or creates without end. Its Events say which.
      - alert: TrimtabReconcileStuck
        expr: workqueue_longest_running_processor_seconds > 300 and on (job, instance) trimtab_build_info
        labels: {severity: warning}
        annotations:
          summary: A reconcile of {{ $labels.controller }} has run for more than five minutes.
      - alert: TrimtabWatchSilent
        # Twice the default --watch-timeout, after which a healthy watch reconnects.
        expr: trimtab_watch_age_seconds > 600
        labels: {severity: warning}
        annotations:
          summary: The watch of {{ $labels.kind }} has heard nothing for ten minutes, so its cache may be stale.
