# A whole coupon programme: margins, discounts, who may get what, a call centre, a budget, and next month's experiment.
# The data is simulated, by simulate_programme.py.
apiVersion: policyjob.dev/v1
kind: PolicyJob
metadata:
  name: programme
spec:
  train:
    input: {paths: [programme-simulated.csv]}
    id: customer
    features: [days_away, orders, basket, tier, phone_ok]
    treatment: {column: offer, control: none, probabilityColumn: chance}
    outcome: {column: bought}
    folds: 5 # judge on every row, since they are few
  decision:
    outcomeValue: "0.45 * basket" # the margin on an order
    costs: {call: 3}
    costsPerOutcome: {ten percent: "0.1 * basket", twenty percent: "0.2 * basket"} # paid when redeemed
    eligible: {twenty percent: "tier <> 'trade'", call: "phone_ok = 1"}
    capacity: {call: 600}
    budget: 20000
    explore: {control: 0.05, uniform: 0.1}
  score:
    input: {paths: [programme-simulated.csv]}
    reasons: 2
  output: {path: out/programme}
