# Example alerts for Prometheus. Name this file under rule_files.
groups:
  - name: patchfs
    rules:
      - alert: PatchfsCommitsFailing
        expr: patchfs_commits_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot save changes. Check its disk."
      - alert: PatchfsOutcast
        expr: patchfs_outcast == 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is no longer a member. See `sitectl status`."
      - alert: PatchfsDiskFull
        expr: patchfs_free_bytes == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses new data."
      - alert: PatchfsHistoryYields
        expr: patchfs_cramped == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs short of space, so history gives up states."
      - alert: PatchfsQuotaNearlyUsed
        expr: patchfs_logical_bytes > 0.9 * patchfs_quota_bytes
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The volume of {{ $labels.instance }} has used 90% of its quota."
      - alert: PatchfsQueueHeldUp
        expr: patchfs_peer_holds_queue == 1 and on (job, instance) patchfs_frontier_age_seconds > 3600
        labels: {severity: warning}
        annotations:
          summary: "Nothing has retired for an hour, for want of {{ $labels.peer }}."
      - alert: PatchfsPeerRefused
        expr: patchfs_peer_refused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses what {{ $labels.peer }} sends."
      - alert: PatchfsObjectStoreFailing
        expr: patchfs_object_store_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The object store of {{ $labels.instance }} fails, so its disk fills."
      - alert: PatchfsNewConflicts
        expr: delta(patchfs_conflicts[1h]) > 0
        labels: {severity: info}
        annotations:
          summary: "There are new conflict copies. See `sitectl conflicts`."
