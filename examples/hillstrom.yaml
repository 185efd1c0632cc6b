# Which e-mail should each of 64,000 customers get?
#
# The data is from Kevin Hillstrom's MineThatData E-Mail Analytics and Data Mining Challenge (2008), and is not
# part of this project. Save it beside this file as hillstrom.csv:
#
#   curl -o examples/hillstrom.csv \
#     http://www.minethatdata.com/Kevin_Hillstrom_MineThatData_E-MailAnalytics_DataMiningChallenge_2008.03.20.csv
apiVersion: policyjob.dev/v1
kind: PolicyJob
metadata:
  name: hillstrom
spec:
  train:
    input: {paths: [hillstrom.csv]}
    features: [recency, history_segment, history, mens, womens, zip_code, newbie, channel]
    treatment: {column: segment, control: No E-Mail}
    outcome: {column: visit}
  score:
    input: {paths: [hillstrom.csv]}
  output: {path: out/hillstrom}
