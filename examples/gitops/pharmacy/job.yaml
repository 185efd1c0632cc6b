apiVersion: policyjob.dev/v1
kind: PolicyJob
metadata: {name: refill-reminders}
spec:
  train:
    input: {paths: ["s3://pharmacy/trial/*.parquet"]}
    features: [age, prescriptions, days_late]
    treatment: {column: reminder, control: none}
    outcome: {column: missed_refill, goal: Minimize}
    learner: {kind: Tree, maxDepth: 3}
  output: {path: "s3://pharmacy/policies/reminders"}
  pool: research
  workers:
    template:
      spec:
        containers:
          - {name: worker, envFrom: [{secretRef: {name: storage}}]}
