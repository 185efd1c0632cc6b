apiVersion: policyjob.dev/v1
kind: PolicySchedule
metadata: {name: weekly-retrain}
spec:
  schedule: "0 22 * * SUN"
  timeZone: Europe/Paris
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      train:
        input: {paths: ["s3://marketing/experiment/"], where: "day < DATE '$(date-7d)'"}
        id: customer_id
        features: [recency, spend, region]
        treatment: {column: mail, control: none}
        outcome: {column: visit}
      # The last week's log, which neither the new policy nor the one in use has learned from.
      evaluate:
        input: {paths: ["s3://marketing/experiment/"], where: "day >= DATE '$(date-7d)'"}
        id: customer_id
        treatment: {column: mail, control: none}
        outcome: {column: visit}
      decision: {outcomeValue: 5, costs: {offer: 0.25}}
      output:
        path: s3://marketing/policies/weekly
        promoteIf: {verdict: Personalize, noWorseThanLatest: 0.15}
        keepRuns: 8
      pool: research
---
apiVersion: policyjob.dev/v1
kind: PolicySchedule
metadata: {name: nightly-scores}
spec:
  schedule: "0 2 * * *"
  timeZone: Europe/Paris
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      after: [weekly-retrain]
      score:
        input: {paths: ["s3://marketing/customers/day=$(date-1d)/"]}
        policy: s3://marketing/policies/weekly
      output: {path: "s3://marketing/scores/nightly", keepRuns: 30}
      pool: production
