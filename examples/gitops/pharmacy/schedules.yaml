apiVersion: policyjob.dev/v1
kind: PolicySchedule
metadata: {name: weekly-retrain}
spec:
  schedule: "0 20 * * SAT"
  timeZone: America/Chicago
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      train:
        input: {paths: ["s3://pharmacy/trial/"]}
        id: patient_id
        features: [age, prescriptions, days_late]
        treatment: {column: reminder, control: none}
        outcome: {column: missed_refill, goal: Minimize}
        learner: {kind: Tree, maxDepth: 3}
      # A trial that is kept apart, so that it still tells when the training rows are broken.
      evaluate:
        input: {paths: ["s3://pharmacy/validation/"]}
        id: patient_id
        treatment: {column: reminder, control: none}
        outcome: {column: missed_refill}
      output:
        path: s3://pharmacy/policies/weekly
        promoteIf: {verdict: Personalize, noWorseThanLatest: 0.05}
        keepRuns: 8
      pool: research
---
apiVersion: policyjob.dev/v1
kind: PolicySchedule
metadata: {name: nightly-scores}
spec:
  schedule: "30 1 * * *"
  timeZone: America/Chicago
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      after: [weekly-retrain]
      score:
        input: {paths: ["s3://pharmacy/patients/day=$(date-1d)/"]}
        policy: s3://pharmacy/policies/weekly
      output: {path: "s3://pharmacy/scores/nightly", keepRuns: 30}
      pool: production
