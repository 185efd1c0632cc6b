groups:
  - name: policyjob
    rules:
      - alert: PolicyJobOperatorDown
        expr: absent(policyjob_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No policyjob controller leads, so no job starts or goes on.
      - alert: PolicyJobNamespaceUnlisted
        expr: max by (namespace) (policyjob_unlisted_namespaces) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The controller cannot list the jobs of a watched namespace. See its log.
      - alert: PolicyJobFailed
        expr: sum by (namespace) (increase(policyjob_job_outcomes_total{outcome="Failed"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A job has failed in {{ $labels.namespace }}. See kubectl get pj -o wide.
      - alert: PolicyScheduleFailing
        expr: max by (namespace, schedule) (policyjob_schedule_last_outcome{outcome="Failed"}) == 1
        labels: {severity: warning}
        annotations:
          summary: The last job of {{ $labels.namespace }}/{{ $labels.schedule }} has failed. See its status.lastJob.
      - alert: PolicyScheduleHeldBack
        expr: max by (namespace, schedule) (policyjob_schedule_last_outcome{outcome="HeldBack"}) == 1
        labels: {severity: warning}
        annotations:
          summary: The last run of {{ $labels.namespace }}/{{ $labels.schedule }} missed its gate, so an older one is still latest.
      - alert: PolicyScheduleStalled
        expr: max by (namespace, schedule) (policyjob_schedule_ready) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The schedule {{ $labels.namespace }}/{{ $labels.schedule }} cannot make its jobs. See its Ready condition.
      - alert: PolicyScheduleOverdue
        # It has had no success in the time of two of its jobs, and an hour.
        expr: |
          max by (namespace, schedule) (
            time() - (policyjob_schedule_last_success_timestamp_seconds or policyjob_schedule_creation_timestamp_seconds)
            > 2 * policyjob_schedule_interval_seconds + 3600)
        labels: {severity: warning}
        annotations:
          summary: No job of {{ $labels.namespace }}/{{ $labels.schedule }} has succeeded for two of its times.
      - alert: PolicyJobsWaitForShuffleSpace
        expr: max by (namespace) (policyjob_shuffle_waiting_jobs) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Jobs of {{ $labels.namespace }} have queued for shuffle space for an hour.
