# Who should get which coupon? The data is simulated, by simulate_coupons.py.
apiVersion: policyjob.dev/v1
kind: PolicyJob
metadata:
  name: coupons
spec:
  train:
    input: {paths: [coupons-simulated.csv]}
    id: customer
    features: [days_away, orders, age, region]
    treatment: {column: coupon, control: none}
    outcome: {column: bought}
  decision:
    outcomeValue: 20 # the margin on one order
    costs: {ten percent: 1.5, free shipping: 1}
  score:
    input: {paths: [coupons-simulated.csv]}
  output: {path: out/coupons}
