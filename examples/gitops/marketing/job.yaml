apiVersion: policyjob.dev/v1
kind: PolicyJob
metadata: {name: spring-mailing}
spec:
  train:
    input: {paths: ["s3://marketing/experiment/"]}
    id: customer_id
    features: ["*"]
    treatment: {column: mail, control: none}
    outcome: {column: visit}
  score:
    input: {paths: ["s3://marketing/customers/"]}
  output: {path: "s3://marketing/policies/spring"}
  pool: production
  trigger: "2026-03" # change it to look at the inputs again
  workers:
    max: 12
    template:
      spec:
        containers:
          - {name: worker, envFrom: [{secretRef: {name: storage}}]}
