# For `promtool test rules`. Each alert is shown to fire, beside a series that must not set it off.
rule_files: [../../../charts/policyjob/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'policyjob_leader{pod="a"}', values: 1x100 0x100}
      - {series: 'policyjob_leader{pod="b"}', values: 0x200}
      - {series: 'policyjob_unlisted_namespaces{namespace="gone"}', values: 1x200}
      - {series: 'policyjob_job_outcomes_total{namespace="crm", outcome="Failed"}', values: 0x10 1x190}
      - {series: 'policyjob_job_outcomes_total{namespace="shop", outcome="Succeeded"}', values: 0+1x200}
      - {series: 'policyjob_schedule_last_outcome{namespace="crm", schedule="a", outcome="Failed"}', values: 1x200}
      - {series: 'policyjob_schedule_last_outcome{namespace="crm", schedule="b", outcome="HeldBack"}', values: 1x200}
      - {series: 'policyjob_schedule_last_outcome{namespace="crm", schedule="c", outcome="Succeeded"}', values: 1x200}
      - {series: 'policyjob_schedule_ready{namespace="crm", schedule="a"}', values: 0x200}
      - {series: 'policyjob_schedule_ready{namespace="crm", schedule="b"}', values: 1x200}
      - {series: 'policyjob_schedule_last_success_timestamp_seconds{namespace="crm", schedule="a"}', values: 60x200}
      - {series: 'policyjob_schedule_interval_seconds{namespace="crm", schedule="a"}', values: 3600x200}
      - {series: 'policyjob_schedule_last_success_timestamp_seconds{namespace="crm", schedule="suspended"}', values: 60x200}
      - {series: 'policyjob_schedule_creation_timestamp_seconds{namespace="crm", schedule="never"}', values: 60x200}
      - {series: 'policyjob_schedule_interval_seconds{namespace="crm", schedule="never"}', values: 3600x200}
      - {series: 'policyjob_schedule_creation_timestamp_seconds{namespace="crm", schedule="c"}', values: 60x200}
      - {series: 'policyjob_schedule_last_success_timestamp_seconds{namespace="crm", schedule="c"}', values: 60+60x200}
      - {series: 'policyjob_schedule_interval_seconds{namespace="crm", schedule="c"}', values: 3600x200}
      - {series: 'policyjob_shuffle_waiting_jobs{namespace="crm"}', values: 2x200}
    promql_expr_test:
      - expr: count by (alertname, namespace, schedule) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="PolicyJobNamespaceUnlisted", namespace="gone"}', value: 1}
          - {labels: '{alertname="PolicyJobFailed", namespace="crm"}', value: 1}
          - {labels: '{alertname="PolicyScheduleFailing", namespace="crm", schedule="a"}', value: 1}
          - {labels: '{alertname="PolicyScheduleHeldBack", namespace="crm", schedule="b"}', value: 1}
          - {labels: '{alertname="PolicyScheduleStalled", namespace="crm", schedule="a"}', value: 1}
      - expr: count by (alertname, namespace, schedule) (ALERTS{alertstate="firing"} unless ignoring (alertstate) ALERTS offset 170m)
        eval_time: 185m
        exp_samples:
          - {labels: '{alertname="PolicyJobOperatorDown"}', value: 1}
          - {labels: '{alertname="PolicyScheduleOverdue", namespace="crm", schedule="a"}', value: 1}
          - {labels: '{alertname="PolicyScheduleOverdue", namespace="crm", schedule="never"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname=~"PolicyJobs.*|PolicyJobFailed|.*Overdue"})
        eval_time: 175m
        exp_samples:
          - {labels: '{alertname="PolicyJobsWaitForShuffleSpace"}', value: 1}
