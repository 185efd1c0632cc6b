apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: policyjobs.policyjob.dev
spec:
  group: policyjob.dev
  names:
    kind: PolicyJob
    plural: policyjobs
    shortNames:
    - pj
    singular: policyjob
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.stage
      name: Stage
      type: string
    - jsonPath: .status.progress
      name: Progress
      type: string
    - jsonPath: .status.workers.running
      name: Workers
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Learns a treatment policy, compares policies, or scores rows with one.
        properties:
          spec:
            description: >-
              A job that learns a treatment policy from an experiment, compares policies, or
              scores rows with one.
            properties:
              activeDeadlineSeconds:
                description: "How long the job may run. Time queued, suspended or with no pod on a node does not count. Default: no limit."
                format: int64
                maximum: 2000000000.0
                minimum: 1.0
                nullable: true
                type: integer
              after:
                description: >-
                  PolicyJobs of this namespace that must be Complete before this one starts, or
                  PolicySchedules that must have had a job that was. `policyjob run` ignores this.
                items:
                  maxLength: 253
                  minLength: 1
                  type: string
                maxItems: 100
                nullable: true
                type: array
              backoffLimit:
                description: "How often one task may fail through the job's own fault. Default: 4."
                format: int64
                maximum: 100.0
                minimum: 0.0
                nullable: true
                type: integer
              decision:
                description: >-
                  What outcomes are worth, what arms cost and who may get them. A scoring job
                  inherits what it leaves unset from the policy.
                nullable: true
                properties:
                  budget:
                    description: "The most to spend, in expectation, over all scored rows, or else all evaluated ones. It is never inherited. Default: no limit."
                    format: double
                    maximum: 1.0e+18
                    minimum: 0.0
                    nullable: true
                    type: number
                  capacity:
                    additionalProperties:
                      format: int64
                      maximum: 1000000000000000.0
                      minimum: 0.0
                      type: integer
                    description: "The most scored rows that get an arm, by arm. It is never inherited. Default: no limit."
                    nullable: true
                    type: object
                  costs:
                    additionalProperties:
                      maxLength: 100000
                      maximum: 1000000000000000.0
                      minLength: 1
                      minimum: 0.0
                      x-kubernetes-preserve-unknown-fields: true
                    description: "Money per row that is given an arm, by arm: a number, or SQL over the row. Default: 0."
                    nullable: true
                    type: object
                  costsPerOutcome:
                    additionalProperties:
                      maxLength: 100000
                      maximum: 1000000000000000.0
                      minLength: 1
                      minimum: 0.0
                      x-kubernetes-preserve-unknown-fields: true
                    description: "Money per unit of outcome under an arm, such as a coupon that is redeemed: a number, or SQL over the row. Default: 0."
                    nullable: true
                    type: object
                  eligible:
                    additionalProperties:
                      maxLength: 100000
                      minLength: 1
                      type: string
                    description: >-
                      The SQL condition that a row must meet to get an arm, by arm. Control is always
                      open.
                    nullable: true
                    type: object
                  explore:
                    description: >-
                      A control group and a lottery among the scored rows, so that they make the next
                      experiment. It is never inherited.
                    nullable: true
                    properties:
                      control:
                        description: "The share of the units that is kept in control. Default: 0."
                        format: double
                        maximum: 1.0
                        minimum: 0.0
                        nullable: true
                        type: number
                      controlSeed:
                        description: "Decides the control group. Keep it, and the group stays the same. Default: 0."
                        format: int64
                        maximum: 4294967295.0
                        minimum: 0.0
                        nullable: true
                        type: integer
                      seed:
                        description: "Decides the lottery. Default: 0."
                        format: int64
                        maximum: 4294967295.0
                        minimum: 0.0
                        nullable: true
                        type: integer
                      uniform:
                        description: "The share of the units that gets one of its open arms by lot. Default: 0."
                        format: double
                        maximum: 1.0
                        minimum: 0.0
                        nullable: true
                        type: number
                      unit:
                        description: "The column whose value names a unit. Default: the policy's id."
                        nullable: true
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: control and uniform are shares of all units, and must add up to at most 1
                      rule: "!has(self.control) || !has(self.uniform) || double(self.control) + double(self.uniform) <= 1.000000001"
                  fallback:
                    description: |-
                      With BestArm, the saved policy gives every eligible row the best single arm, unless the verdict is Personalize.
                      Default: Never.
                    enum:
                    - Never
                    - BestArm
                    type: string
                  outcomeValue:
                    description: "Money per unit of outcome: a number, or SQL over the row. Default: 1."
                    exclusiveMinimum: true
                    maxLength: 100000
                    maximum: 1000000000000000.0
                    minLength: 1
                    minimum: 0.0
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-validations:
                - message: >-
                    fallback gives one arm to every row, which a budget or a capacity would not
                    allow; remove one of them
                  rule: "!has(self.fallback) || self.fallback == 'Never' || !(has(self.budget) || has(self.capacity))"
              evaluate:
                description: Compares policies and rules on logged rows.
                nullable: true
                properties:
                  baseline:
                    description: "The policy or the arm that each is compared with. Default: control."
                    x-kubernetes-preserve-unknown-fields: true
                  count:
                    description: A column that says how many independent, identical rows each one stands for.
                    nullable: true
                    type: string
                  features:
                    description: "The columns of its outcome models: names or patterns. Default: those that the policies read."
                    items:
                      type: string
                    maxItems: 10000
                    minItems: 1
                    nullable: true
                    type: array
                  id:
                    description: A column whose value names a unit. Rows that share one are not independent.
                    nullable: true
                    type: string
                  input:
                    description: "The log: one row for each time that someone was given an arm. No policy may have learned from these rows."
                    properties:
                      csv:
                        description: Only to overrule what is detected in text.
                        nullable: true
                        properties:
                          columns:
                            description: The columns' names, for a file with no header.
                            items:
                              type: string
                            maxItems: 10000
                            minItems: 1
                            nullable: true
                            type: array
                          dateOrder:
                            description: How a date such as 01/02/2024 is read.
                            enum:
                            - DayFirst
                            - MonthFirst
                            type: string
                          decimal:
                            description: The decimal mark. The other of the two may then separate thousands.
                            enum:
                            - '.'
                            - ","
                            type: string
                          delimiter:
                            description: "The one character between values. Detected: a comma, a semicolon, a tab, a bar or spaces."
                            maxLength: 1
                            minLength: 1
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: must be one ASCII character other than a quote or a line break
                              rule: self.matches('^[\\x01-\\x09 !#-~]$')
                          encoding:
                            description: "Such as shift_jis or windows-1251. Detected: UTF-8, UTF-16 and Windows-1252."
                            maxLength: 40
                            nullable: true
                            type: string
                          nullValues:
                            description: >-
                              The spellings of a missing value beside the empty one, in place of NA, NULL,
                              NaN and the like.
                            items:
                              type: string
                            maxItems: 100
                            nullable: true
                            type: array
                        type: object
                      derive:
                        additionalProperties:
                          type: string
                        description: >-
                          Further columns, by name, each as a SQL expression. Scoring repeats those that
                          the policy's features need.
                        maxProperties: 1000
                        nullable: true
                        type: object
                      format:
                        description: "Default: Auto, which tells each file's format from its first bytes."
                        enum:
                        - Auto
                        - Parquet
                        - Csv
                        - JsonLines
                        - Arrow
                        - Workbook
                        type: string
                      join:
                        description: Tables to left-join, in order, before derive and where.
                        items:
                          description: >-
                            A table whose columns, or aggregates of them, are added to each row with the
                            same keys.
                          properties:
                            aggregate:
                              additionalProperties:
                                type: string
                              description: >-
                                Columns to add, by name, each a sum, count, min, max or avg over the matching
                                rows, with an optional FILTER.
                              maxProperties: 200
                              minProperties: 1
                              nullable: true
                              type: object
                            columns:
                              description: "Without aggregate, the columns to add. Default: all but the keys."
                              items:
                                type: string
                              maxItems: 10000
                              nullable: true
                              type: array
                            csv:
                              description: Only to overrule what is detected in text.
                              nullable: true
                              properties:
                                columns:
                                  description: The columns' names, for a file with no header.
                                  items:
                                    type: string
                                  maxItems: 10000
                                  minItems: 1
                                  nullable: true
                                  type: array
                                dateOrder:
                                  description: How a date such as 01/02/2024 is read.
                                  enum:
                                  - DayFirst
                                  - MonthFirst
                                  type: string
                                decimal:
                                  description: The decimal mark. The other of the two may then separate thousands.
                                  enum:
                                  - '.'
                                  - ","
                                  type: string
                                delimiter:
                                  description: "The one character between values. Detected: a comma, a semicolon, a tab, a bar or spaces."
                                  maxLength: 1
                                  minLength: 1
                                  nullable: true
                                  type: string
                                  x-kubernetes-validations:
                                  - message: must be one ASCII character other than a quote or a line break
                                    rule: self.matches('^[\\x01-\\x09 !#-~]$')
                                encoding:
                                  description: "Such as shift_jis or windows-1251. Detected: UTF-8, UTF-16 and Windows-1252."
                                  maxLength: 40
                                  nullable: true
                                  type: string
                                nullValues:
                                  description: >-
                                    The spellings of a missing value beside the empty one, in place of NA, NULL,
                                    NaN and the like.
                                  items:
                                    type: string
                                  maxItems: 100
                                  nullable: true
                                  type: array
                              type: object
                            format:
                              description: "Default: Auto, which tells each file's format from its first bytes."
                              enum:
                              - Auto
                              - Parquet
                              - Csv
                              - JsonLines
                              - Arrow
                              - Workbook
                              type: string
                            keys:
                              description: "The columns that must be equal: each one name, or \"left = right\"."
                              items:
                                type: string
                              maxItems: 16
                              minItems: 1
                              type: array
                            paths:
                              description: Files, folders and globs, or a Delta table.
                              items:
                                description: >-
                                  A local path, or a URL that starts with s3://, s3a://, gs://, az://, abfs(s)://
                                  or http(s)://.
                                maxLength: 1024
                                minLength: 1
                                type: string
                                x-kubernetes-validations:
                                - message: >-
                                    must be a local path, or an s3://, gs://, az:// or http(s):// URL with no
                                    password or query in it
                                  rule: "!self.contains('://') || self.matches('^((s3a?|gs|az)://[^/@]+(/.*)?|abfss?://[^/:]+(/.*)?|https?://[^@?]+)$')"
                              maxItems: 20
                              minItems: 1
                              type: array
                            sheet:
                              description: "The sheet of a workbook. Default: the only one with data."
                              maxLength: 255
                              minLength: 1
                              nullable: true
                              type: string
                            version:
                              description: "The version of a Delta table. Default: the newest, pinned for the run."
                              format: int64
                              minimum: 0.0
                              nullable: true
                              type: integer
                            where:
                              description: A SQL condition that a row of this table must meet.
                              maxLength: 100000
                              minLength: 1
                              nullable: true
                              type: string
                          required:
                          - keys
                          - paths
                          type: object
                        maxItems: 16
                        nullable: true
                        type: array
                      limit:
                        description: Takes only the first rows that meet the condition, in the order of the paths.
                        format: int64
                        minimum: 1.0
                        nullable: true
                        type: integer
                      paths:
                        description: >-
                          Files, folders and globs. A folder with a _delta_log is read as that Delta
                          table.
                        items:
                          description: >-
                            A local path, or a URL that starts with s3://, s3a://, gs://, az://, abfs(s)://
                            or http(s)://.
                          maxLength: 1024
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              must be a local path, or an s3://, gs://, az:// or http(s):// URL with no
                              password or query in it
                            rule: "!self.contains('://') || self.matches('^((s3a?|gs|az)://[^/@]+(/.*)?|abfss?://[^/:]+(/.*)?|https?://[^@?]+)$')"
                        maxItems: 500
                        minItems: 1
                        type: array
                      sheet:
                        description: "The sheet of a workbook. Default: the only one with data."
                        maxLength: 255
                        minLength: 1
                        nullable: true
                        type: string
                      types:
                        additionalProperties:
                          description: How a feature's values are read.
                          enum:
                          - Number
                          - Category
                          type: string
                        description: >-
                          The type of a feature, where the guess would be wrong. Scoring takes the types
                          from the policy.
                        nullable: true
                        type: object
                      version:
                        description: "The version of a Delta table. Default: the newest, pinned for the run."
                        format: int64
                        minimum: 0.0
                        nullable: true
                        type: integer
                      where:
                        description: A SQL condition that a row must meet.
                        maxLength: 100000
                        minLength: 1
                        nullable: true
                        type: string
                    required:
                    - paths
                    type: object
                  outcome:
                    description: >-
                      What came of it. Its goal defaults to that of a policy that was trained on the
                      same outcome.
                    properties:
                      column:
                        description: "The column that holds the outcome: 0 or 1, a boolean, or any number."
                        type: string
                      goal:
                        description: "Default: Maximize."
                        enum:
                        - Maximize
                        - Minimize
                        type: string
                    required:
                    - column
                    type: object
                  policies:
                    additionalProperties:
                      properties:
                        path:
                          description: "A saved policy: an output folder, a run folder or a policy.json. It chooses by its own saved decision."
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              must be a local path, or an s3://, gs://, az:// or http(s):// URL with no
                              password or query in it
                            rule: "!self.contains('://') || self.matches('^((s3a?|gs|az)://[^/@]+(/.*)?|abfss?://[^/:]+(/.*)?|https?://[^@?]+)$')"
                        sql:
                          description: "A rule: SQL over the row, whose value is the name of an arm."
                          maxLength: 100000
                          minLength: 1
                          nullable: true
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: set path or sql, and not both
                        rule: has(self.path) != has(self.sql)
                    description: The policies to compare, by name. One that the job trains is added as "trained".
                    maxProperties: 20
                    nullable: true
                    type: object
                  treatment:
                    description: Who got what.
                    properties:
                      assignment:
                        description: |-
                          How rows got their arms. Default: Randomized, in which an arm's chance is its share of the rows.
                          Observational estimates each row's chances from its features.
                        enum:
                        - Randomized
                        - Observational
                        type: string
                      column:
                        description: The column that holds each row's arm.
                        type: string
                      control:
                        description: >-
                          The arm that the others are compared with. It matches by exact text, else by
                          boolean or numeric value.
                        x-kubernetes-preserve-unknown-fields: true
                      probabilityColumn:
                        description: A column with the logged chance of the arm that the row got.
                        nullable: true
                        type: string
                      strata:
                        description: >-
                          Columns within whose values the arms were randomised. An arm's chance is then
                          its share of that group.
                        items:
                          type: string
                        maxItems: 16
                        minItems: 1
                        nullable: true
                        type: array
                    required:
                    - column
                    - control
                    type: object
                    x-kubernetes-validations:
                    - message: "logged chances need no estimate; remove assignment: Observational, or probabilityColumn"
                      rule: "!has(self.probabilityColumn) || !has(self.assignment) || self.assignment == 'Randomized'"
                    - message: "strata give each row its chances; remove them, or probabilityColumn and assignment: Observational"
                      rule: "!has(self.strata) || !has(self.probabilityColumn) && (!has(self.assignment) || self.assignment == 'Randomized')"
                  weight:
                    description: A column that says how much each row counts. Rows that weigh 0 are skipped.
                    nullable: true
                    type: string
                required:
                - input
                - outcome
                - treatment
                type: object
              failOn:
                description: The codes of findings that fail the job before it commits.
                items:
                  enum:
                  - MissingOutcomes
                  - Attrition
                  - PoorOverlap
                  - Clusters
                  - AfterTreatment
                  - Leakage
                  - Imbalance
                  - ChangingShares
                  - Unadjusted
                  - SeenRows
                  - CountedMeans
                  - CountsAsWeights
                  - Fallback
                  - NoMatch
                  - DoubtfulValues
                  - IdFeature
                  - ExtremeWeights
                  - ExtremePropensities
                  - SkippedRows
                  - Outliers
                  - ExtremeOutcomes
                  - BlurredOutcomes
                  - NoSplit
                  - SmallArm
                  - NoEvaluation
                  - FewUnits
                  - FewEvents
                  - UnevenWeights
                  - PolicyLoses
                  - LostVerdict
                  - Unpriced
                  - OverLimits
                  - Overspend
                  - RepeatedIds
                  - ClosedArm
                  - LopsidedLottery
                  - Drift
                  - UnseenCategories
                  - GuessedEncoding
                  - DoubtfulSpelling
                  type: string
                maxItems: 100
                nullable: true
                type: array
              output:
                description: Where results go.
                properties:
                  format:
                    description: "The format of the scores. Default: Parquet."
                    enum:
                    - Parquet
                    - Csv
                    type: string
                  keepFor:
                    description: "Nothing that was written or promoted within this time is deleted, such as 36h or 7d. Default: 24h."
                    maxLength: 24
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a length of time, such as 90m, 36h or 7d
                      rule: self.matches('^([0-9]{1,5}([.][0-9]+)?(ms|s|m|h|d))+$')
                  keepRuns:
                    description: "After a commit, all but so many of the newest runs are deleted, once they are past `keepFor`. Default: all stay."
                    format: int64
                    maximum: 1000000.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  path:
                    description: The folder that gets `runs/ID` and `latest.json`.
                    maxLength: 1024
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        must be a local path, or an s3://, gs://, az:// or http(s):// URL with no
                        password or query in it
                      rule: "!self.contains('://') || self.matches('^((s3a?|gs|az)://[^/@]+(/.*)?|abfss?://[^/:]+(/.*)?|https?://[^@?]+)$')"
                  promote:
                    description: "Whether the run may become `latest`. A schedule's run for a past day may not. Default: true."
                    nullable: true
                    type: boolean
                  promoteIf:
                    description: What a run must meet to become `latest`. One that misses it is still committed.
                    nullable: true
                    properties:
                      minRows:
                        description: "The fewest rows, less those that are skipped: of the training input, or else of the log, or else of the scored input."
                        format: int64
                        minimum: 0.0
                        nullable: true
                        type: integer
                      noWorseThanLatest:
                        description: >-
                          The most net value per row that the policy may lose against that of `latest`,
                          at the low end of the paired interval.
                        format: double
                        maximum: 1000000000000000.0
                        minimum: 0.0
                        nullable: true
                        type: number
                      verdict:
                        description: The verdict that the policy's evaluation must have.
                        enum:
                        - Personalize
                        - SingleArm
                        type: string
                    type: object
                required:
                - path
                type: object
                x-kubernetes-validations:
                - message: path cannot be an http(s) URL, which is read only
                  rule: "!self.path.startsWith('http://') && !self.path.startsWith('https://')"
              pool:
                description: "The PolicyPool whose share of the namespace's quota this job uses. Default: `default`."
                maxLength: 253
                minLength: 1
                nullable: true
                type: string
              report:
                description: More that the evaluation should show.
                nullable: true
                properties:
                  outcomes:
                    description: >-
                      Other outcomes, on which the arms' and the policy's effects are given. They are
                      not optimised.
                    items:
                      type: string
                    maxItems: 20
                    nullable: true
                    type: array
                  segments:
                    description: >-
                      Columns within whose values, or whose quarters, the effects and the policy's
                      gain are given.
                    items:
                      type: string
                    maxItems: 20
                    nullable: true
                    type: array
                type: object
              score:
                description: Gives each row of an input an arm.
                nullable: true
                properties:
                  input:
                    description: The rows to score. Features are matched by name.
                    properties:
                      csv:
                        description: Only to overrule what is detected in text.
                        nullable: true
                        properties:
                          columns:
                            description: The columns' names, for a file with no header.
                            items:
                              type: string
                            maxItems: 10000
                            minItems: 1
                            nullable: true
                            type: array
                          dateOrder:
                            description: How a date such as 01/02/2024 is read.
                            enum:
                            - DayFirst
                            - MonthFirst
                            type: string
                          decimal:
                            description: The decimal mark. The other of the two may then separate thousands.
                            enum:
                            - '.'
                            - ","
                            type: string
                          delimiter:
                            description: "The one character between values. Detected: a comma, a semicolon, a tab, a bar or spaces."
                            maxLength: 1
                            minLength: 1
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: must be one ASCII character other than a quote or a line break
                              rule: self.matches('^[\\x01-\\x09 !#-~]$')
                          encoding:
                            description: "Such as shift_jis or windows-1251. Detected: UTF-8, UTF-16 and Windows-1252."
                            maxLength: 40
                            nullable: true
                            type: string
                          nullValues:
                            description: >-
                              The spellings of a missing value beside the empty one, in place of NA, NULL,
                              NaN and the like.
                            items:
                              type: string
                            maxItems: 100
                            nullable: true
                            type: array
                        type: object
                      derive:
                        additionalProperties:
                          type: string
                        description: >-
                          Further columns, by name, each as a SQL expression. Scoring repeats those that
                          the policy's features need.
                        maxProperties: 1000
                        nullable: true
                        type: object
                      format:
                        description: "Default: Auto, which tells each file's format from its first bytes."
                        enum:
                        - Auto
                        - Parquet
                        - Csv
                        - JsonLines
                        - Arrow
                        - Workbook
                        type: string
                      join:
                        description: Tables to left-join, in order, before derive and where.
                        items:
                          description: >-
                            A table whose columns, or aggregates of them, are added to each row with the
                            same keys.
                          properties:
                            aggregate:
                              additionalProperties:
                                type: string
                              description: >-
                                Columns to add, by name, each a sum, count, min, max or avg over the matching
                                rows, with an optional FILTER.
                              maxProperties: 200
                              minProperties: 1
                              nullable: true
                              type: object
                            columns:
                              description: "Without aggregate, the columns to add. Default: all but the keys."
                              items:
                                type: string
                              maxItems: 10000
                              nullable: true
                              type: array
                            csv:
                              description: Only to overrule what is detected in text.
                              nullable: true
                              properties:
                                columns:
                                  description: The columns' names, for a file with no header.
                                  items:
                                    type: string
                                  maxItems: 10000
                                  minItems: 1
                                  nullable: true
                                  type: array
                                dateOrder:
                                  description: How a date such as 01/02/2024 is read.
                                  enum:
                                  - DayFirst
                                  - MonthFirst
                                  type: string
                                decimal:
                                  description: The decimal mark. The other of the two may then separate thousands.
                                  enum:
                                  - '.'
                                  - ","
                                  type: string
                                delimiter:
                                  description: "The one character between values. Detected: a comma, a semicolon, a tab, a bar or spaces."
                                  maxLength: 1
                                  minLength: 1
                                  nullable: true
                                  type: string
                                  x-kubernetes-validations:
                                  - message: must be one ASCII character other than a quote or a line break
                                    rule: self.matches('^[\\x01-\\x09 !#-~]$')
                                encoding:
                                  description: "Such as shift_jis or windows-1251. Detected: UTF-8, UTF-16 and Windows-1252."
                                  maxLength: 40
                                  nullable: true
                                  type: string
                                nullValues:
                                  description: >-
                                    The spellings of a missing value beside the empty one, in place of NA, NULL,
                                    NaN and the like.
                                  items:
                                    type: string
                                  maxItems: 100
                                  nullable: true
                                  type: array
                              type: object
                            format:
                              description: "Default: Auto, which tells each file's format from its first bytes."
                              enum:
                              - Auto
                              - Parquet
                              - Csv
                              - JsonLines
                              - Arrow
                              - Workbook
                              type: string
                            keys:
                              description: "The columns that must be equal: each one name, or \"left = right\"."
                              items:
                                type: string
                              maxItems: 16
                              minItems: 1
                              type: array
                            paths:
                              description: Files, folders and globs, or a Delta table.
                              items:
                                description: >-
                                  A local path, or a URL that starts with s3://, s3a://, gs://, az://, abfs(s)://
                                  or http(s)://.
                                maxLength: 1024
                                minLength: 1
                                type: string
                                x-kubernetes-validations:
                                - message: >-
                                    must be a local path, or an s3://, gs://, az:// or http(s):// URL with no
                                    password or query in it
                                  rule: "!self.contains('://') || self.matches('^((s3a?|gs|az)://[^/@]+(/.*)?|abfss?://[^/:]+(/.*)?|https?://[^@?]+)$')"
                              maxItems: 20
                              minItems: 1
                              type: array
                            sheet:
                              description: "The sheet of a workbook. Default: the only one with data."
                              maxLength: 255
                              minLength: 1
                              nullable: true
                              type: string
                            version:
                              description: "The version of a Delta table. Default: the newest, pinned for the run."
                              format: int64
                              minimum: 0.0
                              nullable: true
                              type: integer
                            where:
                              description: A SQL condition that a row of this table must meet.
                              maxLength: 100000
                              minLength: 1
                              nullable: true
                              type: string
                          required:
                          - keys
                          - paths
                          type: object
                        maxItems: 16
                        nullable: true
                        type: array
                      limit:
                        description: Takes only the first rows that meet the condition, in the order of the paths.
                        format: int64
                        minimum: 1.0
                        nullable: true
                        type: integer
                      paths:
                        description: >-
                          Files, folders and globs. A folder with a _delta_log is read as that Delta
                          table.
                        items:
                          description: >-
                            A local path, or a URL that starts with s3://, s3a://, gs://, az://, abfs(s)://
                            or http(s)://.
                          maxLength: 1024
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              must be a local path, or an s3://, gs://, az:// or http(s):// URL with no
                              password or query in it
                            rule: "!self.contains('://') || self.matches('^((s3a?|gs|az)://[^/@]+(/.*)?|abfss?://[^/:]+(/.*)?|https?://[^@?]+)$')"
                        maxItems: 500
                        minItems: 1
                        type: array
                      sheet:
                        description: "The sheet of a workbook. Default: the only one with data."
                        maxLength: 255
                        minLength: 1
                        nullable: true
                        type: string
                      types:
                        additionalProperties:
                          description: How a feature's values are read.
                          enum:
                          - Number
                          - Category
                          type: string
                        description: >-
                          The type of a feature, where the guess would be wrong. Scoring takes the types
                          from the policy.
                        nullable: true
                        type: object
                      version:
                        description: "The version of a Delta table. Default: the newest, pinned for the run."
                        format: int64
                        minimum: 0.0
                        nullable: true
                        type: integer
                      where:
                        description: A SQL condition that a row must meet.
                        maxLength: 100000
                        minLength: 1
                        nullable: true
                        type: string
                    required:
                    - paths
                    type: object
                  keep:
                    description: "Columns to copy to the scores. Default: the id column, or all columns if there is none."
                    items:
                      type: string
                    nullable: true
                    type: array
                  policy:
                    description: "A saved policy, when the job does not train: an output folder, a run folder or a policy.json."
                    maxLength: 1024
                    minLength: 1
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        must be a local path, or an s3://, gs://, az:// or http(s):// URL with no
                        password or query in it
                      rule: "!self.contains('://') || self.matches('^((s3a?|gs|az)://[^/@]+(/.*)?|abfss?://[^/:]+(/.*)?|https?://[^@?]+)$')"
                  reasons:
                    description: "How many features to name for each row, by what they add to its arm's lead over the next best. Default: 0."
                    format: int64
                    maximum: 100.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                required:
                - input
                type: object
              suspend:
                description: >-
                  Stops the job and removes its pods. It goes on from its checkpoint when this is
                  unset.
                nullable: true
                type: boolean
              train:
                description: Learns a policy from an experiment.
                nullable: true
                properties:
                  boundaries:
                    additionalProperties:
                      items:
                        format: double
                        maximum: 9.0e+18
                        minimum: -9.0e+18
                        type: number
                      maxItems: 254
                      type: array
                    description: Your own split boundaries, by feature. A value on a boundary goes left.
                    nullable: true
                    type: object
                  contract:
                    description: >-
                      An earlier result whose features, arms, categories and boundaries are reused.
                      Data that breaks them is refused.
                    maxLength: 1024
                    minLength: 1
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        must be a local path, or an s3://, gs://, az:// or http(s):// URL with no
                        password or query in it
                      rule: "!self.contains('://') || self.matches('^((s3a?|gs|az)://[^/@]+(/.*)?|abfss?://[^/:]+(/.*)?|https?://[^@?]+)$')"
                  count:
                    description: A column that says how many independent, identical rows each one stands for.
                    nullable: true
                    type: string
                  exclude:
                    description: Names or patterns to leave out of the features.
                    items:
                      type: string
                    maxItems: 10000
                    nullable: true
                    type: array
                  features:
                    description: "The columns that the policy may use: names, or patterns such as `hist*`, which skip columns that have another part."
                    items:
                      type: string
                    maxItems: 10000
                    minItems: 1
                    type: array
                  folds:
                    description: >-
                      In place of holdout, evaluates every row by a policy fitted without its fold,
                      and fits the saved one on all rows.
                    format: int64
                    maximum: 20.0
                    minimum: 2.0
                    nullable: true
                    type: integer
                  holdout:
                    description: "The share of the rows that is kept out of all fitting, for evaluation. 0 turns it off. Default: 0.2."
                    format: double
                    maximum: 0.9
                    minimum: 0.0
                    nullable: true
                    type: number
                  holdoutWhere:
                    description: In place of holdout, a SQL condition that the held-out rows meet.
                    maxLength: 100000
                    minLength: 1
                    nullable: true
                    type: string
                  id:
                    description: >-
                      A column whose value names a unit. Rows that share one stay together, in the
                      holdout and in each tree.
                    nullable: true
                    type: string
                  input:
                    description: "The experiment: one row for each time that someone was given an arm."
                    properties:
                      csv:
                        description: Only to overrule what is detected in text.
                        nullable: true
                        properties:
                          columns:
                            description: The columns' names, for a file with no header.
                            items:
                              type: string
                            maxItems: 10000
                            minItems: 1
                            nullable: true
                            type: array
                          dateOrder:
                            description: How a date such as 01/02/2024 is read.
                            enum:
                            - DayFirst
                            - MonthFirst
                            type: string
                          decimal:
                            description: The decimal mark. The other of the two may then separate thousands.
                            enum:
                            - '.'
                            - ","
                            type: string
                          delimiter:
                            description: "The one character between values. Detected: a comma, a semicolon, a tab, a bar or spaces."
                            maxLength: 1
                            minLength: 1
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: must be one ASCII character other than a quote or a line break
                              rule: self.matches('^[\\x01-\\x09 !#-~]$')
                          encoding:
                            description: "Such as shift_jis or windows-1251. Detected: UTF-8, UTF-16 and Windows-1252."
                            maxLength: 40
                            nullable: true
                            type: string
                          nullValues:
                            description: >-
                              The spellings of a missing value beside the empty one, in place of NA, NULL,
                              NaN and the like.
                            items:
                              type: string
                            maxItems: 100
                            nullable: true
                            type: array
                        type: object
                      derive:
                        additionalProperties:
                          type: string
                        description: >-
                          Further columns, by name, each as a SQL expression. Scoring repeats those that
                          the policy's features need.
                        maxProperties: 1000
                        nullable: true
                        type: object
                      format:
                        description: "Default: Auto, which tells each file's format from its first bytes."
                        enum:
                        - Auto
                        - Parquet
                        - Csv
                        - JsonLines
                        - Arrow
                        - Workbook
                        type: string
                      join:
                        description: Tables to left-join, in order, before derive and where.
                        items:
                          description: >-
                            A table whose columns, or aggregates of them, are added to each row with the
                            same keys.
                          properties:
                            aggregate:
                              additionalProperties:
                                type: string
                              description: >-
                                Columns to add, by name, each a sum, count, min, max or avg over the matching
                                rows, with an optional FILTER.
                              maxProperties: 200
                              minProperties: 1
                              nullable: true
                              type: object
                            columns:
                              description: "Without aggregate, the columns to add. Default: all but the keys."
                              items:
                                type: string
                              maxItems: 10000
                              nullable: true
                              type: array
                            csv:
                              description: Only to overrule what is detected in text.
                              nullable: true
                              properties:
                                columns:
                                  description: The columns' names, for a file with no header.
                                  items:
                                    type: string
                                  maxItems: 10000
                                  minItems: 1
                                  nullable: true
                                  type: array
                                dateOrder:
                                  description: How a date such as 01/02/2024 is read.
                                  enum:
                                  - DayFirst
                                  - MonthFirst
                                  type: string
                                decimal:
                                  description: The decimal mark. The other of the two may then separate thousands.
                                  enum:
                                  - '.'
                                  - ","
                                  type: string
                                delimiter:
                                  description: "The one character between values. Detected: a comma, a semicolon, a tab, a bar or spaces."
                                  maxLength: 1
                                  minLength: 1
                                  nullable: true
                                  type: string
                                  x-kubernetes-validations:
                                  - message: must be one ASCII character other than a quote or a line break
                                    rule: self.matches('^[\\x01-\\x09 !#-~]$')
                                encoding:
                                  description: "Such as shift_jis or windows-1251. Detected: UTF-8, UTF-16 and Windows-1252."
                                  maxLength: 40
                                  nullable: true
                                  type: string
                                nullValues:
                                  description: >-
                                    The spellings of a missing value beside the empty one, in place of NA, NULL,
                                    NaN and the like.
                                  items:
                                    type: string
                                  maxItems: 100
                                  nullable: true
                                  type: array
                              type: object
                            format:
                              description: "Default: Auto, which tells each file's format from its first bytes."
                              enum:
                              - Auto
                              - Parquet
                              - Csv
                              - JsonLines
                              - Arrow
                              - Workbook
                              type: string
                            keys:
                              description: "The columns that must be equal: each one name, or \"left = right\"."
                              items:
                                type: string
                              maxItems: 16
                              minItems: 1
                              type: array
                            paths:
                              description: Files, folders and globs, or a Delta table.
                              items:
                                description: >-
                                  A local path, or a URL that starts with s3://, s3a://, gs://, az://, abfs(s)://
                                  or http(s)://.
                                maxLength: 1024
                                minLength: 1
                                type: string
                                x-kubernetes-validations:
                                - message: >-
                                    must be a local path, or an s3://, gs://, az:// or http(s):// URL with no
                                    password or query in it
                                  rule: "!self.contains('://') || self.matches('^((s3a?|gs|az)://[^/@]+(/.*)?|abfss?://[^/:]+(/.*)?|https?://[^@?]+)$')"
                              maxItems: 20
                              minItems: 1
                              type: array
                            sheet:
                              description: "The sheet of a workbook. Default: the only one with data."
                              maxLength: 255
                              minLength: 1
                              nullable: true
                              type: string
                            version:
                              description: "The version of a Delta table. Default: the newest, pinned for the run."
                              format: int64
                              minimum: 0.0
                              nullable: true
                              type: integer
                            where:
                              description: A SQL condition that a row of this table must meet.
                              maxLength: 100000
                              minLength: 1
                              nullable: true
                              type: string
                          required:
                          - keys
                          - paths
                          type: object
                        maxItems: 16
                        nullable: true
                        type: array
                      limit:
                        description: Takes only the first rows that meet the condition, in the order of the paths.
                        format: int64
                        minimum: 1.0
                        nullable: true
                        type: integer
                      paths:
                        description: >-
                          Files, folders and globs. A folder with a _delta_log is read as that Delta
                          table.
                        items:
                          description: >-
                            A local path, or a URL that starts with s3://, s3a://, gs://, az://, abfs(s)://
                            or http(s)://.
                          maxLength: 1024
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              must be a local path, or an s3://, gs://, az:// or http(s):// URL with no
                              password or query in it
                            rule: "!self.contains('://') || self.matches('^((s3a?|gs|az)://[^/@]+(/.*)?|abfss?://[^/:]+(/.*)?|https?://[^@?]+)$')"
                        maxItems: 500
                        minItems: 1
                        type: array
                      sheet:
                        description: "The sheet of a workbook. Default: the only one with data."
                        maxLength: 255
                        minLength: 1
                        nullable: true
                        type: string
                      types:
                        additionalProperties:
                          description: How a feature's values are read.
                          enum:
                          - Number
                          - Category
                          type: string
                        description: >-
                          The type of a feature, where the guess would be wrong. Scoring takes the types
                          from the policy.
                        nullable: true
                        type: object
                      version:
                        description: "The version of a Delta table. Default: the newest, pinned for the run."
                        format: int64
                        minimum: 0.0
                        nullable: true
                        type: integer
                      where:
                        description: A SQL condition that a row must meet.
                        maxLength: 100000
                        minLength: 1
                        nullable: true
                        type: string
                    required:
                    - paths
                    type: object
                  learner:
                    description: How the policy is learned.
                    nullable: true
                    properties:
                      criterion:
                        description: "How the splits of a Tree or a Forest are scored. Default: Effect."
                        enum:
                        - Effect
                        - PolicyValue
                        - DdpEnvelope
                        - KL
                        - Euclidean
                        - ChiSquared
                        type: string
                      featureShare:
                        description: "The share of the features that each split of a Forest or of boosting draws. Default: 0.5."
                        format: double
                        maximum: 1.0
                        minimum: 1.0e-6
                        nullable: true
                        type: number
                      honest:
                        description: "Whether half of a tree's rows choose its splits and the others fill its leaves. Default: true."
                        nullable: true
                        type: boolean
                      kind:
                        description: "Default: Auto, which stacks a table for each feature and boosted trees, by cross-validation."
                        enum:
                        - Auto
                        - Boosted
                        - Forest
                        - Tree
                        - OptimalTree
                        type: string
                      maxBins:
                        description: "The most bins for a feature's values. Default: 64, or 128 on observational data."
                        format: int64
                        maximum: 255.0
                        minimum: 2.0
                        nullable: true
                        type: integer
                      maxDepth:
                        description: "Levels of splits; 1 is a stump. Default: 7 for a Forest, 4 for a Tree, 2 for an OptimalTree, and else 3."
                        format: int64
                        maximum: 16.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                      minArmRows:
                        description: "The fewest rows of each arm on a side of a split. Default: 10; boosting fits it to the rows."
                        format: int64
                        maximum: 2000000000.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                      minLeafRows:
                        description: "The fewest rows on a side of a split, of those that choose the splits. Default: 100; boosting fits it to the rows."
                        format: int64
                        maximum: 2000000000.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                      rowShare:
                        description: "The share of the rows that each tree of a Forest or of boosting draws. Default: 0.5."
                        format: double
                        maximum: 1.0
                        minimum: 1.0e-6
                        nullable: true
                        type: number
                      seed:
                        description: "Decides the holdout and every draw. Default: 0."
                        format: int64
                        maximum: 4294967295.0
                        minimum: 0.0
                        nullable: true
                        type: integer
                      trees:
                        description: >-
                          The trees of a Forest, by default 50; or the most rounds of boosting, by
                          default 1000.
                        format: int64
                        maximum: 5000.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                    type: object
                    x-kubernetes-validations:
                    - message: "a single tree would ignore trees, rowShare and featureShare; remove them, or set kind: Forest"
                      rule: "!has(self.kind) || !(self.kind in ['Tree', 'OptimalTree']) || !(has(self.trees) || has(self.rowShare) || has(self.featureShare))"
                    - message: only a Tree or a Forest takes criterion and honest; remove them, or set kind
                      rule: >-
                        has(self.kind) && self.kind in ['Tree', 'Forest'] || !(has(self.criterion) ||
                        has(self.honest))
                    - message: an OptimalTree has a maxDepth of 1 or 2
                      rule: "!has(self.maxDepth) || self.maxDepth <= 2 || !has(self.kind) || self.kind != 'OptimalTree'"
                    - message: "boosted trees have a maxDepth of at most 8; lower it, or set kind: Forest"
                      rule: "!has(self.maxDepth) || self.maxDepth <= 8 || has(self.kind) && self.kind in ['Tree', 'Forest']"
                  outcome:
                    description: What came of it.
                    properties:
                      column:
                        description: "The column that holds the outcome: 0 or 1, a boolean, or any number."
                        type: string
                      goal:
                        description: "Default: Maximize."
                        enum:
                        - Maximize
                        - Minimize
                        type: string
                    required:
                    - column
                    type: object
                  treatment:
                    description: Who got what.
                    properties:
                      assignment:
                        description: |-
                          How rows got their arms. Default: Randomized, in which an arm's chance is its share of the rows.
                          Observational estimates each row's chances from its features.
                        enum:
                        - Randomized
                        - Observational
                        type: string
                      column:
                        description: The column that holds each row's arm.
                        type: string
                      control:
                        description: >-
                          The arm that the others are compared with. It matches by exact text, else by
                          boolean or numeric value.
                        x-kubernetes-preserve-unknown-fields: true
                      probabilityColumn:
                        description: A column with the logged chance of the arm that the row got.
                        nullable: true
                        type: string
                      strata:
                        description: >-
                          Columns within whose values the arms were randomised. An arm's chance is then
                          its share of that group.
                        items:
                          type: string
                        maxItems: 16
                        minItems: 1
                        nullable: true
                        type: array
                    required:
                    - column
                    - control
                    type: object
                    x-kubernetes-validations:
                    - message: "logged chances need no estimate; remove assignment: Observational, or probabilityColumn"
                      rule: "!has(self.probabilityColumn) || !has(self.assignment) || self.assignment == 'Randomized'"
                    - message: "strata give each row its chances; remove them, or probabilityColumn and assignment: Observational"
                      rule: "!has(self.strata) || !has(self.probabilityColumn) && (!has(self.assignment) || self.assignment == 'Randomized')"
                  weight:
                    description: A column that says how much each row counts. Rows that weigh 0 are skipped.
                    nullable: true
                    type: string
                required:
                - features
                - input
                - outcome
                - treatment
                type: object
                x-kubernetes-validations:
                - message: >-
                    holdout, holdoutWhere and folds each say which rows are evaluated; keep one of
                    them
                  rule: "[has(self.holdout), has(self.holdoutWhere), has(self.folds)].filter(given, given).size() <= 1"
              trigger:
                description: Any text. A change makes a finished or failed job look at its inputs again.
                maxLength: 253
                nullable: true
                type: string
              ttlSecondsAfterFinished:
                description: >-
                  Deletes the object, though not its result, this long after it ends. Leave it
                  unset under GitOps.
                format: int64
                maximum: 2000000000.0
                minimum: 0.0
                nullable: true
                type: integer
              workers:
                description: The worker pods. `policyjob run` ignores this.
                nullable: true
                properties:
                  backlogTimeout:
                    description: "How long tasks wait before the first worker is added. Default: 1s."
                    maxLength: 24
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a length of time, such as 500ms, 30s or 1h30m
                      rule: self.matches('^([0-9]{1,5}([.][0-9]+)?(ms|s|m|h))+$')
                  idleTimeout:
                    description: "How long a worker may be idle before it is released. Default: 60s."
                    maxLength: 24
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a length of time, such as 500ms, 30s or 1h30m
                      rule: self.matches('^([0-9]{1,5}([.][0-9]+)?(ms|s|m|h))+$')
                  initial:
                    description: "The workers to start with. Default: 1, or `min` if that is more."
                    format: int64
                    maximum: 1000.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  max:
                    description: "The most workers. Default: 10, or `min` or `initial` if that is more."
                    format: int64
                    maximum: 1000.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  min:
                    description: "The fewest workers that a running job asks for. It reserves no quota. Default: 0."
                    format: int64
                    maximum: 1000.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  resources:
                    description: "The resources of one worker. Default: 1 CPU and 1Gi, as both request and limit."
                    nullable: true
                    properties:
                      limits:
                        additionalProperties:
                          minimum: 0.0
                          pattern: ^([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                          x-kubernetes-preserve-unknown-fields: true
                        description: >-
                          The most that a worker may use. Its threads follow the CPU limit, and its cache
                          the memory limit.
                        nullable: true
                        type: object
                      requests:
                        additionalProperties:
                          minimum: 0.0
                          pattern: ^([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                          x-kubernetes-preserve-unknown-fields: true
                        description: What the scheduler sets aside for a worker.
                        nullable: true
                        type: object
                    type: object
                  speculation:
                    description: "Whether a straggling task gets a second copy on an idle worker. Default: true."
                    nullable: true
                    type: boolean
                  sustainedBacklogTimeout:
                    description: "How long tasks wait before each further step of 2, 4, 8 workers. Default: 1s."
                    maxLength: 24
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a length of time, such as 500ms, 30s or 1h30m
                      rule: self.matches('^([0-9]{1,5}([.][0-9]+)?(ms|s|m|h))+$')
                  template:
                    description: >-
                      A pod template that is merged over the operator's. Its container is named
                      `worker`.
                    properties:
                      spec:
                        properties:
                          containers:
                            items:
                              properties:
                                args:
                                  items:
                                    type: string
                                  type: array
                                command:
                                  items:
                                    type: string
                                  type: array
                                image:
                                  type: string
                                name:
                                  maxLength: 63
                                  type: string
                                resources:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              required:
                              - name
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: >-
                                  the worker's image, command, args and resources cannot be set here; resources
                                  go in workers.resources
                                rule: >-
                                  self.name != 'worker' || !(has(self.image) || has(self.command) ||
                                  has(self.args) || has(self.resources))
                            maxItems: 16
                            type: array
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-validations:
                - message: min cannot be above max
                  rule: "!has(self.min) || !has(self.max) || self.min <= self.max"
                - message: initial must lie between min and max
                  rule: "!has(self.initial) || ((!has(self.min) || self.initial >= self.min) && (!has(self.max) || self.initial <= self.max))"
            required:
            - output
            type: object
            x-kubernetes-validations:
            - message: set train, or score with score.policy, or evaluate
              rule: "has(self.train) || (has(self.score) ? has(self.score.policy) : has(self.evaluate))"
            - message: evaluate has nothing to evaluate; set evaluate.policies, or train
              rule: >-
                has(self.train) || !has(self.evaluate) || has(self.evaluate.policies) &&
                self.evaluate.policies.size() > 0
            - message: report is about rows with outcomes; add train or evaluate
              rule: has(self.train) || has(self.evaluate) || !has(self.report)
            - message: a job that trains scores with its own policy; remove score.policy or train
              rule: "!has(self.train) || !has(self.score) || !has(self.score.policy)"
            - message: decision.budget is spent on the scored rows; add score
              rule: >-
                has(self.score) || has(self.evaluate) || !has(self.decision) ||
                !has(self.decision.budget)
            - message: decision.capacity limits the scored rows; add score
              rule: >-
                has(self.score) || has(self.evaluate) || !has(self.decision) ||
                !has(self.decision.capacity)
            - message: decision.explore draws among the scored rows; add score
              rule: has(self.score) || !has(self.decision) || !has(self.decision.explore)
            - message: decision.fallback needs an evaluation; train, with a holdout above 0
              rule: "!has(self.decision) || !has(self.decision.fallback) || self.decision.fallback == 'Never' || has(self.train) && (!has(self.train.holdout) || self.train.holdout > 0.0)"
          status:
            default:
              observedGeneration: -1
            description: >-
              What the job is doing, and its result. `policyjob run --json` prints the same
              object.
            nullable: true
            properties:
              activeSeconds:
                description: The time that counts toward `activeDeadlineSeconds`.
                format: int64
                minimum: 0.0
                nullable: true
                type: integer
              completionTime:
                description: When the job succeeded or failed.
                format: date-time
                nullable: true
                type: string
              conditions:
                description: >-
                  Complete, Failed, Suspended, Ready, Reconciling, Stalled, QuotaLimited and
                  Promoted.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              observedGeneration:
                description: >-
                  The generation that this status describes; -1 until the controller has seen the
                  job.
                format: int64
                nullable: true
                type: integer
              phase:
                enum:
                - Pending
                - Queued
                - Running
                - Suspended
                - Succeeded
                - Failed
                type: string
              progress:
                nullable: true
                type: string
              result:
                description: A committed result.
                nullable: true
                properties:
                  columns:
                    description: >-
                      The columns that the policy was learned from, or with no policy those of the
                      log.
                    nullable: true
                    properties:
                      control:
                        description: The control arm.
                        type: string
                      outcome:
                        type: string
                      treatment:
                        type: string
                    required:
                    - control
                    - outcome
                    - treatment
                    type: object
                  comparison:
                    description: The policies of `evaluate`, on its log.
                    nullable: true
                    properties:
                      baseline:
                        description: A policy or an arm.
                        type: string
                      leader:
                        description: |-
                          Of the policies other than the baseline, the one whose lead over it has the highest lower end. Any
                          that keep to the limits come first.
                        type: string
                      overLimits:
                        description: >-
                          The policies, and any arm that is the baseline, which take more than the job's
                          limits allow.
                        items:
                          type: string
                        type: array
                      policies:
                        additionalProperties:
                          description: One of the policies of `evaluate`, per row.
                          properties:
                            effectiveSampleSize:
                              description: >-
                                How many evenly weighted rows would tell as much as those that got the policy's
                                arm.
                              format: double
                              type: number
                            overBaseline:
                              description: Paired, row by row.
                              properties:
                                high:
                                  description: The upper end.
                                  format: double
                                  nullable: true
                                  type: number
                                low:
                                  description: The lower end of the 95% interval. Results of 0.1.0 have none.
                                  format: double
                                  nullable: true
                                  type: number
                                standardError:
                                  format: double
                                  type: number
                                value:
                                  format: double
                                  type: number
                              required:
                              - standardError
                              - value
                              type: object
                            spend:
                              description: A mean per row.
                              properties:
                                high:
                                  description: The upper end.
                                  format: double
                                  nullable: true
                                  type: number
                                low:
                                  description: The lower end of the 95% interval. Results of 0.1.0 have none.
                                  format: double
                                  nullable: true
                                  type: number
                                standardError:
                                  format: double
                                  type: number
                                value:
                                  format: double
                                  type: number
                              required:
                              - standardError
                              - value
                              type: object
                            unsupported:
                              description: >-
                                The share of the rows on which the log never tried the policy's arm. The
                                intervals allow any outcome there.
                              format: double
                              type: number
                            value:
                              description: A mean per row.
                              properties:
                                high:
                                  description: The upper end.
                                  format: double
                                  nullable: true
                                  type: number
                                low:
                                  description: The lower end of the 95% interval. Results of 0.1.0 have none.
                                  format: double
                                  nullable: true
                                  type: number
                                standardError:
                                  format: double
                                  type: number
                                value:
                                  format: double
                                  type: number
                              required:
                              - standardError
                              - value
                              type: object
                          required:
                          - effectiveSampleSize
                          - overBaseline
                          - spend
                          - unsupported
                          - value
                          type: object
                        type: object
                    required:
                    - baseline
                    - leader
                    - policies
                    type: object
                  contractSignature:
                    description: >-
                      A hash of the features, arms, categories and boundaries. A job that only
                      evaluates has none.
                    type: string
                  decision:
                    description: What the policy decided for the scored rows.
                    nullable: true
                    properties:
                      actions:
                        additionalProperties:
                          format: int64
                          minimum: 0.0
                          type: integer
                        description: Rows by the arm that they were given.
                        type: object
                      capacityPrices:
                        additionalProperties:
                          format: double
                          type: number
                        description: >-
                          For each arm with a capacity, the net value that one more place would have
                          earned.
                        type: object
                      shadowPrice:
                        description: Under a budget, the net value that one more unit of money would have earned.
                        format: double
                        nullable: true
                        type: number
                      spend:
                        description: The expected cost of all actions.
                        format: double
                        type: number
                    required:
                    - actions
                    - spend
                    type: object
                  deltaTables:
                    description: The version that was read of each Delta table.
                    items:
                      properties:
                        path:
                          type: string
                        version:
                          format: int64
                          minimum: 0.0
                          type: integer
                      required:
                      - path
                      - version
                      type: object
                    type: array
                  doubts:
                    description: >-
                      The findings which say that the estimates may be wrong by more than their
                      intervals allow.
                    items:
                      properties:
                        code:
                          type: string
                        message:
                          type: string
                      required:
                      - code
                      - message
                      type: object
                    type: array
                  effects:
                    additionalProperties:
                      description: A mean per row.
                      properties:
                        high:
                          description: The upper end.
                          format: double
                          nullable: true
                          type: number
                        low:
                          description: The lower end of the 95% interval. Results of 0.1.0 have none.
                          format: double
                          nullable: true
                          type: number
                        standardError:
                          format: double
                          type: number
                        value:
                          format: double
                          type: number
                      required:
                      - standardError
                      - value
                      type: object
                    description: Each treatment's mean effect on the outcome against control, over all rows.
                    type: object
                  evaluation:
                    description: Net value per row, on the holdout.
                    nullable: true
                    properties:
                      arms:
                        additionalProperties:
                          description: A mean per row.
                          properties:
                            high:
                              description: The upper end.
                              format: double
                              nullable: true
                              type: number
                            low:
                              description: The lower end of the 95% interval. Results of 0.1.0 have none.
                              format: double
                              nullable: true
                              type: number
                            standardError:
                              format: double
                              type: number
                            value:
                              format: double
                              type: number
                          required:
                          - standardError
                          - value
                          type: object
                        description: Each arm, given to everyone who is eligible for it.
                        type: object
                      bestArmOverControl:
                        description: The best single arm less control for all.
                        nullable: true
                        properties:
                          high:
                            description: The upper end.
                            format: double
                            nullable: true
                            type: number
                          low:
                            description: The lower end of the 95% interval. Results of 0.1.0 have none.
                            format: double
                            nullable: true
                            type: number
                          standardError:
                            format: double
                            type: number
                          value:
                            format: double
                            type: number
                        required:
                        - standardError
                        - value
                        type: object
                      folds:
                        description: >-
                          If set, each row was judged by one of so many policies, and the values are
                          their mean.
                        format: int64
                        minimum: 0.0
                        nullable: true
                        type: integer
                      overBestArm:
                        description: >-
                          The policy's value less that of the best single arm, which is picked on the
                          training rows.
                        properties:
                          arm:
                            type: string
                          high:
                            description: The upper end.
                            format: double
                            nullable: true
                            type: number
                          low:
                            description: The lower end of the 95% interval. Results of 0.1.0 have none.
                            format: double
                            nullable: true
                            type: number
                          standardError:
                            format: double
                            type: number
                          value:
                            format: double
                            type: number
                        required:
                        - arm
                        - standardError
                        - value
                        type: object
                      overBudget:
                        default: []
                        description: >-
                          The arms that the budget or a capacity keeps from some eligible scored row. The
                          policy is not compared with them.
                        items:
                          type: string
                        type: array
                      overControl:
                        description: The policy less control for all.
                        nullable: true
                        properties:
                          high:
                            description: The upper end.
                            format: double
                            nullable: true
                            type: number
                          low:
                            description: The lower end of the 95% interval. Results of 0.1.0 have none.
                            format: double
                            nullable: true
                            type: number
                          standardError:
                            format: double
                            type: number
                          value:
                            format: double
                            type: number
                        required:
                        - standardError
                        - value
                        type: object
                      overRandom:
                        description: >-
                          Under limits, the policy less a lottery among the eligible rows that spends as
                          much on each arm.
                        nullable: true
                        properties:
                          high:
                            description: The upper end.
                            format: double
                            nullable: true
                            type: number
                          low:
                            description: The lower end of the 95% interval. Results of 0.1.0 have none.
                            format: double
                            nullable: true
                            type: number
                          standardError:
                            format: double
                            type: number
                          value:
                            format: double
                            type: number
                        required:
                        - standardError
                        - value
                        type: object
                      policy:
                        description: A mean per row.
                        properties:
                          high:
                            description: The upper end.
                            format: double
                            nullable: true
                            type: number
                          low:
                            description: The lower end of the 95% interval. Results of 0.1.0 have none.
                            format: double
                            nullable: true
                            type: number
                          standardError:
                            format: double
                            type: number
                          value:
                            format: double
                            type: number
                        required:
                        - standardError
                        - value
                        type: object
                      verdict:
                        description: "`Personalize` when the 95% interval shows that the policy beats the best single arm, and under limits a lottery too."
                        enum:
                        - Personalize
                        - SingleArm
                        type: string
                    required:
                    - arms
                    - overBestArm
                    - policy
                    - verdict
                    type: object
                  joins:
                    description: For each join, how many rows found no match.
                    items:
                      properties:
                        join:
                          description: Such as train.input.join[0].
                          type: string
                        rows:
                          description: The rows that were looked up.
                          format: int64
                          minimum: 0.0
                          type: integer
                        unmatched:
                          format: int64
                          minimum: 0.0
                          type: integer
                      required:
                      - join
                      - rows
                      - unmatched
                      type: object
                    type: array
                  overLatest:
                    description: >-
                      With output.promoteIf.noWorseThanLatest, the policy's net value per row less
                      that of the latest run's.
                    nullable: true
                    properties:
                      high:
                        description: The upper end.
                        format: double
                        nullable: true
                        type: number
                      low:
                        description: The lower end of the 95% interval. Results of 0.1.0 have none.
                        format: double
                        nullable: true
                        type: number
                      rows:
                        description: The rows that they were compared on, which neither was trained on.
                        format: int64
                        minimum: 0.0
                        type: integer
                      run:
                        description: The run that was latest then.
                        type: string
                      standardError:
                        format: double
                        type: number
                      value:
                        format: double
                        type: number
                    required:
                    - rows
                    - run
                    - standardError
                    - value
                    type: object
                  path:
                    description: The run's folder.
                    type: string
                  policyEvaluation:
                    description: >-
                      For a job that scores with a saved policy, the evaluation of the job that
                      trained it.
                    nullable: true
                    properties:
                      arms:
                        additionalProperties:
                          description: A mean per row.
                          properties:
                            high:
                              description: The upper end.
                              format: double
                              nullable: true
                              type: number
                            low:
                              description: The lower end of the 95% interval. Results of 0.1.0 have none.
                              format: double
                              nullable: true
                              type: number
                            standardError:
                              format: double
                              type: number
                            value:
                              format: double
                              type: number
                          required:
                          - standardError
                          - value
                          type: object
                        description: Each arm, given to everyone who is eligible for it.
                        type: object
                      bestArmOverControl:
                        description: The best single arm less control for all.
                        nullable: true
                        properties:
                          high:
                            description: The upper end.
                            format: double
                            nullable: true
                            type: number
                          low:
                            description: The lower end of the 95% interval. Results of 0.1.0 have none.
                            format: double
                            nullable: true
                            type: number
                          standardError:
                            format: double
                            type: number
                          value:
                            format: double
                            type: number
                        required:
                        - standardError
                        - value
                        type: object
                      folds:
                        description: >-
                          If set, each row was judged by one of so many policies, and the values are
                          their mean.
                        format: int64
                        minimum: 0.0
                        nullable: true
                        type: integer
                      overBestArm:
                        description: >-
                          The policy's value less that of the best single arm, which is picked on the
                          training rows.
                        properties:
                          arm:
                            type: string
                          high:
                            description: The upper end.
                            format: double
                            nullable: true
                            type: number
                          low:
                            description: The lower end of the 95% interval. Results of 0.1.0 have none.
                            format: double
                            nullable: true
                            type: number
                          standardError:
                            format: double
                            type: number
                          value:
                            format: double
                            type: number
                        required:
                        - arm
                        - standardError
                        - value
                        type: object
                      overBudget:
                        default: []
                        description: >-
                          The arms that the budget or a capacity keeps from some eligible scored row. The
                          policy is not compared with them.
                        items:
                          type: string
                        type: array
                      overControl:
                        description: The policy less control for all.
                        nullable: true
                        properties:
                          high:
                            description: The upper end.
                            format: double
                            nullable: true
                            type: number
                          low:
                            description: The lower end of the 95% interval. Results of 0.1.0 have none.
                            format: double
                            nullable: true
                            type: number
                          standardError:
                            format: double
                            type: number
                          value:
                            format: double
                            type: number
                        required:
                        - standardError
                        - value
                        type: object
                      overRandom:
                        description: >-
                          Under limits, the policy less a lottery among the eligible rows that spends as
                          much on each arm.
                        nullable: true
                        properties:
                          high:
                            description: The upper end.
                            format: double
                            nullable: true
                            type: number
                          low:
                            description: The lower end of the 95% interval. Results of 0.1.0 have none.
                            format: double
                            nullable: true
                            type: number
                          standardError:
                            format: double
                            type: number
                          value:
                            format: double
                            type: number
                        required:
                        - standardError
                        - value
                        type: object
                      policy:
                        description: A mean per row.
                        properties:
                          high:
                            description: The upper end.
                            format: double
                            nullable: true
                            type: number
                          low:
                            description: The lower end of the 95% interval. Results of 0.1.0 have none.
                            format: double
                            nullable: true
                            type: number
                          standardError:
                            format: double
                            type: number
                          value:
                            format: double
                            type: number
                        required:
                        - standardError
                        - value
                        type: object
                      verdict:
                        description: "`Personalize` when the 95% interval shows that the policy beats the best single arm, and under limits a lottery too."
                        enum:
                        - Personalize
                        - SingleArm
                        type: string
                    required:
                    - arms
                    - overBestArm
                    - policy
                    - verdict
                    type: object
                  policySignature:
                    description: >-
                      A hash of the contract, the trees and the decision rule. A job that only
                      evaluates has none.
                    type: string
                  reused:
                    description: Whether an earlier job had already committed this result.
                    type: boolean
                  rootSplit:
                    description: The policy's first split, if it tells its decisions apart.
                    nullable: true
                    properties:
                      categories:
                        description: The first of the categories that go left.
                        items:
                          type: string
                        type: array
                      date:
                        description: For a feature of dates, the threshold as a date.
                        nullable: true
                        type: string
                      feature:
                        type: string
                      missing:
                        description: Where missing values go.
                        enum:
                        - Right
                        - Left
                        type: string
                      score:
                        description: >-
                          By the learner's criterion. It is 0 for a split that only the summary rules
                          have.
                        format: double
                        type: number
                      threshold:
                        description: >-
                          Values up to this one go left. Unset for categories, and for a split of missing
                          against present.
                        format: double
                        nullable: true
                        type: number
                    required:
                    - feature
                    - missing
                    - score
                    type: object
                  rows:
                    description: Row counts.
                    properties:
                      evaluated:
                        description: Rows of the log that the policies of `evaluate` were compared on.
                        format: int64
                        minimum: 0.0
                        type: integer
                      heldOut:
                        format: int64
                        minimum: 0.0
                        type: integer
                      read:
                        description: >-
                          Rows of the training input; with none, of the log; with neither, of the scored
                          input.
                        format: int64
                        minimum: 0.0
                        type: integer
                      scored:
                        format: int64
                        minimum: 0.0
                        type: integer
                      skipped:
                        description: Rows with no arm or no outcome.
                        format: int64
                        minimum: 0.0
                        type: integer
                      trained:
                        format: int64
                        minimum: 0.0
                        type: integer
                    required:
                    - heldOut
                    - read
                    - scored
                    - skipped
                    - trained
                    type: object
                  scoresSignature:
                    description: A hash of the scored rows and their scores, the same in any order.
                    nullable: true
                    type: string
                required:
                - path
                - reused
                - rows
                type: object
              runId:
                description: The name of the run's folder, once its inputs are pinned.
                nullable: true
                type: string
              specHash:
                description: >-
                  A hash of the spec that this status describes, by which the controller tells
                  when to start a new run.
                nullable: true
                type: string
              stage:
                description: Inspect, Join, Profile, Lock, Grow, Allocate, Evaluate, Score or Commit.
                nullable: true
                type: string
              startTime:
                description: When the job first left the queue.
                format: date-time
                nullable: true
                type: string
              usage:
                description: What the job's pods requested, over the time that they were on a node.
                nullable: true
                properties:
                  cpuSeconds:
                    format: double
                    type: number
                  memoryGibSeconds:
                    format: double
                    type: number
                required:
                - cpuSeconds
                - memoryGibSeconds
                type: object
              warnings:
                items:
                  type: string
                type: array
              workers:
                description: Worker counts.
                nullable: true
                properties:
                  peak:
                    description: The most that were connected at one time.
                    format: int64
                    minimum: 0.0
                    type: integer
                  running:
                    description: How many are connected.
                    format: int64
                    minimum: 0.0
                    type: integer
                  target:
                    description: How many the job asks for.
                    format: int64
                    minimum: 0.0
                    type: integer
                required:
                - peak
                - running
                - target
                type: object
            type: object
        required:
        - spec
        title: PolicyJob
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: policypools.policyjob.dev
spec:
  group: policyjob.dev
  names:
    kind: PolicyPool
    plural: policypools
    singular: policypool
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.weight
      name: Weight
      type: integer
    - jsonPath: .status.demand
      name: Demand
      type: integer
    - jsonPath: .status.share
      name: Share
      type: integer
    - jsonPath: .status.used
      name: Used
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Divides a namespace's quota among the PolicyJobs that name it.
        properties:
          spec:
            default: {}
            description: A share of the namespace's quota, for the jobs that name it.
            properties:
              minShare:
                description: "Workers that the pool gets before weights apply, while it has work for them. Default: 0."
                format: int64
                maximum: 1000000.0
                minimum: 0.0
                nullable: true
                type: integer
              mode:
                description: "How the pool's jobs share its workers: evenly, or oldest first. Default: Fair."
                enum:
                - Fair
                - Fifo
                type: string
              weight:
                description: "The pool's share against other busy pools. Default: 1."
                format: int64
                maximum: 1000000.0
                minimum: 1.0
                nullable: true
                type: integer
              workerDefaults:
                description: What the workers of the pool's jobs get, under what each job sets itself.
                nullable: true
                properties:
                  resources:
                    description: The resources of one worker. A job's own replace these one by one.
                    nullable: true
                    properties:
                      limits:
                        additionalProperties:
                          minimum: 0.0
                          pattern: ^([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                          x-kubernetes-preserve-unknown-fields: true
                        description: >-
                          The most that a worker may use. Its threads follow the CPU limit, and its cache
                          the memory limit.
                        nullable: true
                        type: object
                      requests:
                        additionalProperties:
                          minimum: 0.0
                          pattern: ^([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                          x-kubernetes-preserve-unknown-fields: true
                        description: What the scheduler sets aside for a worker.
                        nullable: true
                        type: object
                    type: object
                  template:
                    description: >-
                      A pod template that is merged over the operator's, and under the job's. Its
                      container is named `worker`.
                    properties:
                      spec:
                        properties:
                          containers:
                            items:
                              properties:
                                args:
                                  items:
                                    type: string
                                  type: array
                                command:
                                  items:
                                    type: string
                                  type: array
                                image:
                                  type: string
                                name:
                                  maxLength: 63
                                  type: string
                                resources:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              required:
                              - name
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: >-
                                  the worker's image, command, args and resources cannot be set here; resources
                                  go in workers.resources
                                rule: >-
                                  self.name != 'worker' || !(has(self.image) || has(self.command) ||
                                  has(self.args) || has(self.resources))
                            maxItems: 16
                            type: array
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
            type: object
          status:
            default:
              observedGeneration: -1
            description: The pool's jobs and workers.
            nullable: true
            properties:
              demand:
                description: Workers that its jobs ask for.
                format: int64
                minimum: 0.0
                nullable: true
                type: integer
              jobs:
                description: Jobs that are running or waiting to.
                format: int64
                minimum: 0.0
                nullable: true
                type: integer
              observedGeneration:
                format: int64
                nullable: true
                type: integer
              share:
                description: Workers that its jobs may have, with what other pools have lent.
                format: int64
                minimum: 0.0
                nullable: true
                type: integer
              used:
                description: Workers that its jobs have.
                format: int64
                minimum: 0.0
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: PolicyPool
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: policyschedules.policyjob.dev
spec:
  group: policyjob.dev
  names:
    kind: PolicySchedule
    plural: policyschedules
    shortNames:
    - psched
    singular: policyschedule
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.schedule
      name: Schedule
      type: string
    - jsonPath: .spec.timeZone
      name: Time zone
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.lastScheduleTime
      name: Last
      type: date
    - jsonPath: .status.lastJob.outcome
      name: Outcome
      type: string
    - jsonPath: .status.nextScheduleTime
      name: Next
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Makes a PolicyJob at each time of a cron schedule.
        properties:
          spec:
            description: Makes a PolicyJob at each time of a cron schedule.
            properties:
              concurrencyPolicy:
                description: "What happens at a time when an earlier job has not ended: both run, the new one waits, or the old one is deleted. Default: Allow."
                enum:
                - Allow
                - Forbid
                - Replace
                type: string
              failedJobsHistoryLimit:
                description: "How many of its failed jobs stay as objects. Default: 1."
                format: int64
                maximum: 10000.0
                minimum: 0.0
                nullable: true
                type: integer
              jobTemplate:
                description: >-
                  The job. In its paths and SQL, `$(date)` is the scheduled day, and `$(date-7d)`
                  a week before.
                properties:
                  metadata:
                    description: What each job is given.
                    nullable: true
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        nullable: true
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        nullable: true
                        type: object
                    type: object
                  spec:
                    description: A PolicyJob's spec.
                    properties:
                      activeDeadlineSeconds:
                        description: "How long the job may run. Time queued, suspended or with no pod on a node does not count. Default: no limit."
                        format: int64
                        maximum: 2000000000.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                      after:
                        description: >-
                          PolicyJobs of this namespace that must be Complete before this one starts, or
                          PolicySchedules that must have had a job that was. `policyjob run` ignores this.
                        items:
                          maxLength: 253
                          minLength: 1
                          type: string
                        maxItems: 100
                        nullable: true
                        type: array
                      backoffLimit:
                        description: "How often one task may fail through the job's own fault. Default: 4."
                        format: int64
                        maximum: 100.0
                        minimum: 0.0
                        nullable: true
                        type: integer
                      decision:
                        description: >-
                          What outcomes are worth, what arms cost and who may get them. A scoring job
                          inherits what it leaves unset from the policy.
                        nullable: true
                        properties:
                          budget:
                            description: "The most to spend, in expectation, over all scored rows, or else all evaluated ones. It is never inherited. Default: no limit."
                            format: double
                            maximum: 1.0e+18
                            minimum: 0.0
                            nullable: true
                            type: number
                          capacity:
                            additionalProperties:
                              format: int64
                              maximum: 1000000000000000.0
                              minimum: 0.0
                              type: integer
                            description: "The most scored rows that get an arm, by arm. It is never inherited. Default: no limit."
                            nullable: true
                            type: object
                          costs:
                            additionalProperties:
                              maxLength: 100000
                              maximum: 1000000000000000.0
                              minLength: 1
                              minimum: 0.0
                              x-kubernetes-preserve-unknown-fields: true
                            description: "Money per row that is given an arm, by arm: a number, or SQL over the row. Default: 0."
                            nullable: true
                            type: object
                          costsPerOutcome:
                            additionalProperties:
                              maxLength: 100000
                              maximum: 1000000000000000.0
                              minLength: 1
                              minimum: 0.0
                              x-kubernetes-preserve-unknown-fields: true
                            description: "Money per unit of outcome under an arm, such as a coupon that is redeemed: a number, or SQL over the row. Default: 0."
                            nullable: true
                            type: object
                          eligible:
                            additionalProperties:
                              maxLength: 100000
                              minLength: 1
                              type: string
                            description: >-
                              The SQL condition that a row must meet to get an arm, by arm. Control is always
                              open.
                            nullable: true
                            type: object
                          explore:
                            description: >-
                              A control group and a lottery among the scored rows, so that they make the next
                              experiment. It is never inherited.
                            nullable: true
                            properties:
                              control:
                                description: "The share of the units that is kept in control. Default: 0."
                                format: double
                                maximum: 1.0
                                minimum: 0.0
                                nullable: true
                                type: number
                              controlSeed:
                                description: "Decides the control group. Keep it, and the group stays the same. Default: 0."
                                format: int64
                                maximum: 4294967295.0
                                minimum: 0.0
                                nullable: true
                                type: integer
                              seed:
                                description: "Decides the lottery. Default: 0."
                                format: int64
                                maximum: 4294967295.0
                                minimum: 0.0
                                nullable: true
                                type: integer
                              uniform:
                                description: "The share of the units that gets one of its open arms by lot. Default: 0."
                                format: double
                                maximum: 1.0
                                minimum: 0.0
                                nullable: true
                                type: number
                              unit:
                                description: "The column whose value names a unit. Default: the policy's id."
                                nullable: true
                                type: string
                            type: object
                            x-kubernetes-validations:
                            - message: control and uniform are shares of all units, and must add up to at most 1
                              rule: "!has(self.control) || !has(self.uniform) || double(self.control) + double(self.uniform) <= 1.000000001"
                          fallback:
                            description: |-
                              With BestArm, the saved policy gives every eligible row the best single arm, unless the verdict is Personalize.
                              Default: Never.
                            enum:
                            - Never
                            - BestArm
                            type: string
                          outcomeValue:
                            description: "Money per unit of outcome: a number, or SQL over the row. Default: 1."
                            exclusiveMinimum: true
                            maxLength: 100000
                            maximum: 1000000000000000.0
                            minLength: 1
                            minimum: 0.0
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                        x-kubernetes-validations:
                        - message: >-
                            fallback gives one arm to every row, which a budget or a capacity would not
                            allow; remove one of them
                          rule: "!has(self.fallback) || self.fallback == 'Never' || !(has(self.budget) || has(self.capacity))"
                      evaluate:
                        description: Compares policies and rules on logged rows.
                        nullable: true
                        properties:
                          baseline:
                            description: "The policy or the arm that each is compared with. Default: control."
                            x-kubernetes-preserve-unknown-fields: true
                          count:
                            description: A column that says how many independent, identical rows each one stands for.
                            nullable: true
                            type: string
                          features:
                            description: "The columns of its outcome models: names or patterns. Default: those that the policies read."
                            items:
                              type: string
                            maxItems: 10000
                            minItems: 1
                            nullable: true
                            type: array
                          id:
                            description: A column whose value names a unit. Rows that share one are not independent.
                            nullable: true
                            type: string
                          input:
                            description: "The log: one row for each time that someone was given an arm. No policy may have learned from these rows."
                            properties:
                              csv:
                                description: Only to overrule what is detected in text.
                                nullable: true
                                properties:
                                  columns:
                                    description: The columns' names, for a file with no header.
                                    items:
                                      type: string
                                    maxItems: 10000
                                    minItems: 1
                                    nullable: true
                                    type: array
                                  dateOrder:
                                    description: How a date such as 01/02/2024 is read.
                                    enum:
                                    - DayFirst
                                    - MonthFirst
                                    type: string
                                  decimal:
                                    description: The decimal mark. The other of the two may then separate thousands.
                                    enum:
                                    - '.'
                                    - ","
                                    type: string
                                  delimiter:
                                    description: "The one character between values. Detected: a comma, a semicolon, a tab, a bar or spaces."
                                    maxLength: 1
                                    minLength: 1
                                    nullable: true
                                    type: string
                                    x-kubernetes-validations:
                                    - message: must be one ASCII character other than a quote or a line break
                                      rule: self.matches('^[\\x01-\\x09 !#-~]$')
                                  encoding:
                                    description: "Such as shift_jis or windows-1251. Detected: UTF-8, UTF-16 and Windows-1252."
                                    maxLength: 40
                                    nullable: true
                                    type: string
                                  nullValues:
                                    description: >-
                                      The spellings of a missing value beside the empty one, in place of NA, NULL,
                                      NaN and the like.
                                    items:
                                      type: string
                                    maxItems: 100
                                    nullable: true
                                    type: array
                                type: object
                              derive:
                                additionalProperties:
                                  type: string
                                description: >-
                                  Further columns, by name, each as a SQL expression. Scoring repeats those that
                                  the policy's features need.
                                maxProperties: 1000
                                nullable: true
                                type: object
                              format:
                                description: "Default: Auto, which tells each file's format from its first bytes."
                                enum:
                                - Auto
                                - Parquet
                                - Csv
                                - JsonLines
                                - Arrow
                                - Workbook
                                type: string
                              join:
                                description: Tables to left-join, in order, before derive and where.
                                items:
                                  description: >-
                                    A table whose columns, or aggregates of them, are added to each row with the
                                    same keys.
                                  properties:
                                    aggregate:
                                      additionalProperties:
                                        type: string
                                      description: >-
                                        Columns to add, by name, each a sum, count, min, max or avg over the matching
                                        rows, with an optional FILTER.
                                      maxProperties: 200
                                      minProperties: 1
                                      nullable: true
                                      type: object
                                    columns:
                                      description: "Without aggregate, the columns to add. Default: all but the keys."
                                      items:
                                        type: string
                                      maxItems: 10000
                                      nullable: true
                                      type: array
                                    csv:
                                      description: Only to overrule what is detected in text.
                                      nullable: true
                                      properties:
                                        columns:
                                          description: The columns' names, for a file with no header.
                                          items:
                                            type: string
                                          maxItems: 10000
                                          minItems: 1
                                          nullable: true
                                          type: array
                                        dateOrder:
                                          description: How a date such as 01/02/2024 is read.
                                          enum:
                                          - DayFirst
                                          - MonthFirst
                                          type: string
                                        decimal:
                                          description: The decimal mark. The other of the two may then separate thousands.
                                          enum:
                                          - '.'
                                          - ","
                                          type: string
                                        delimiter:
                                          description: "The one character between values. Detected: a comma, a semicolon, a tab, a bar or spaces."
                                          maxLength: 1
                                          minLength: 1
                                          nullable: true
                                          type: string
                                          x-kubernetes-validations:
                                          - message: must be one ASCII character other than a quote or a line break
                                            rule: self.matches('^[\\x01-\\x09 !#-~]$')
                                        encoding:
                                          description: "Such as shift_jis or windows-1251. Detected: UTF-8, UTF-16 and Windows-1252."
                                          maxLength: 40
                                          nullable: true
                                          type: string
                                        nullValues:
                                          description: >-
                                            The spellings of a missing value beside the empty one, in place of NA, NULL,
                                            NaN and the like.
                                          items:
                                            type: string
                                          maxItems: 100
                                          nullable: true
                                          type: array
                                      type: object
                                    format:
                                      description: "Default: Auto, which tells each file's format from its first bytes."
                                      enum:
                                      - Auto
                                      - Parquet
                                      - Csv
                                      - JsonLines
                                      - Arrow
                                      - Workbook
                                      type: string
                                    keys:
                                      description: "The columns that must be equal: each one name, or \"left = right\"."
                                      items:
                                        type: string
                                      maxItems: 16
                                      minItems: 1
                                      type: array
                                    paths:
                                      description: Files, folders and globs, or a Delta table.
                                      items:
                                        description: >-
                                          A local path, or a URL that starts with s3://, s3a://, gs://, az://, abfs(s)://
                                          or http(s)://.
                                        maxLength: 1024
                                        minLength: 1
                                        type: string
                                        x-kubernetes-validations:
                                        - message: >-
                                            must be a local path, or an s3://, gs://, az:// or http(s):// URL with no
                                            password or query in it
                                          rule: "!self.contains('://') || self.matches('^((s3a?|gs|az)://[^/@]+(/.*)?|abfss?://[^/:]+(/.*)?|https?://[^@?]+)$')"
                                      maxItems: 20
                                      minItems: 1
                                      type: array
                                    sheet:
                                      description: "The sheet of a workbook. Default: the only one with data."
                                      maxLength: 255
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    version:
                                      description: "The version of a Delta table. Default: the newest, pinned for the run."
                                      format: int64
                                      minimum: 0.0
                                      nullable: true
                                      type: integer
                                    where:
                                      description: A SQL condition that a row of this table must meet.
                                      maxLength: 100000
                                      minLength: 1
                                      nullable: true
                                      type: string
                                  required:
                                  - keys
                                  - paths
                                  type: object
                                maxItems: 16
                                nullable: true
                                type: array
                              limit:
                                description: Takes only the first rows that meet the condition, in the order of the paths.
                                format: int64
                                minimum: 1.0
                                nullable: true
                                type: integer
                              paths:
                                description: >-
                                  Files, folders and globs. A folder with a _delta_log is read as that Delta
                                  table.
                                items:
                                  description: >-
                                    A local path, or a URL that starts with s3://, s3a://, gs://, az://, abfs(s)://
                                    or http(s)://.
                                  maxLength: 1024
                                  minLength: 1
                                  type: string
                                  x-kubernetes-validations:
                                  - message: >-
                                      must be a local path, or an s3://, gs://, az:// or http(s):// URL with no
                                      password or query in it
                                    rule: "!self.contains('://') || self.matches('^((s3a?|gs|az)://[^/@]+(/.*)?|abfss?://[^/:]+(/.*)?|https?://[^@?]+)$')"
                                maxItems: 500
                                minItems: 1
                                type: array
                              sheet:
                                description: "The sheet of a workbook. Default: the only one with data."
                                maxLength: 255
                                minLength: 1
                                nullable: true
                                type: string
                              types:
                                additionalProperties:
                                  description: How a feature's values are read.
                                  enum:
                                  - Number
                                  - Category
                                  type: string
                                description: >-
                                  The type of a feature, where the guess would be wrong. Scoring takes the types
                                  from the policy.
                                nullable: true
                                type: object
                              version:
                                description: "The version of a Delta table. Default: the newest, pinned for the run."
                                format: int64
                                minimum: 0.0
                                nullable: true
                                type: integer
                              where:
                                description: A SQL condition that a row must meet.
                                maxLength: 100000
                                minLength: 1
                                nullable: true
                                type: string
                            required:
                            - paths
                            type: object
                          outcome:
                            description: >-
                              What came of it. Its goal defaults to that of a policy that was trained on the
                              same outcome.
                            properties:
                              column:
                                description: "The column that holds the outcome: 0 or 1, a boolean, or any number."
                                type: string
                              goal:
                                description: "Default: Maximize."
                                enum:
                                - Maximize
                                - Minimize
                                type: string
                            required:
                            - column
                            type: object
                          policies:
                            additionalProperties:
                              properties:
                                path:
                                  description: "A saved policy: an output folder, a run folder or a policy.json. It chooses by its own saved decision."
                                  maxLength: 1024
                                  minLength: 1
                                  nullable: true
                                  type: string
                                  x-kubernetes-validations:
                                  - message: >-
                                      must be a local path, or an s3://, gs://, az:// or http(s):// URL with no
                                      password or query in it
                                    rule: "!self.contains('://') || self.matches('^((s3a?|gs|az)://[^/@]+(/.*)?|abfss?://[^/:]+(/.*)?|https?://[^@?]+)$')"
                                sql:
                                  description: "A rule: SQL over the row, whose value is the name of an arm."
                                  maxLength: 100000
                                  minLength: 1
                                  nullable: true
                                  type: string
                              type: object
                              x-kubernetes-validations:
                              - message: set path or sql, and not both
                                rule: has(self.path) != has(self.sql)
                            description: The policies to compare, by name. One that the job trains is added as "trained".
                            maxProperties: 20
                            nullable: true
                            type: object
                          treatment:
                            description: Who got what.
                            properties:
                              assignment:
                                description: |-
                                  How rows got their arms. Default: Randomized, in which an arm's chance is its share of the rows.
                                  Observational estimates each row's chances from its features.
                                enum:
                                - Randomized
                                - Observational
                                type: string
                              column:
                                description: The column that holds each row's arm.
                                type: string
                              control:
                                description: >-
                                  The arm that the others are compared with. It matches by exact text, else by
                                  boolean or numeric value.
                                x-kubernetes-preserve-unknown-fields: true
                              probabilityColumn:
                                description: A column with the logged chance of the arm that the row got.
                                nullable: true
                                type: string
                              strata:
                                description: >-
                                  Columns within whose values the arms were randomised. An arm's chance is then
                                  its share of that group.
                                items:
                                  type: string
                                maxItems: 16
                                minItems: 1
                                nullable: true
                                type: array
                            required:
                            - column
                            - control
                            type: object
                            x-kubernetes-validations:
                            - message: "logged chances need no estimate; remove assignment: Observational, or probabilityColumn"
                              rule: "!has(self.probabilityColumn) || !has(self.assignment) || self.assignment == 'Randomized'"
                            - message: "strata give each row its chances; remove them, or probabilityColumn and assignment: Observational"
                              rule: "!has(self.strata) || !has(self.probabilityColumn) && (!has(self.assignment) || self.assignment == 'Randomized')"
                          weight:
                            description: A column that says how much each row counts. Rows that weigh 0 are skipped.
                            nullable: true
                            type: string
                        required:
                        - input
                        - outcome
                        - treatment
                        type: object
                      failOn:
                        description: The codes of findings that fail the job before it commits.
                        items:
                          enum:
                          - MissingOutcomes
                          - Attrition
                          - PoorOverlap
                          - Clusters
                          - AfterTreatment
                          - Leakage
                          - Imbalance
                          - ChangingShares
                          - Unadjusted
                          - SeenRows
                          - CountedMeans
                          - CountsAsWeights
                          - Fallback
                          - NoMatch
                          - DoubtfulValues
                          - IdFeature
                          - ExtremeWeights
                          - ExtremePropensities
                          - SkippedRows
                          - Outliers
                          - ExtremeOutcomes
                          - BlurredOutcomes
                          - NoSplit
                          - SmallArm
                          - NoEvaluation
                          - FewUnits
                          - FewEvents
                          - UnevenWeights
                          - PolicyLoses
                          - LostVerdict
                          - Unpriced
                          - OverLimits
                          - Overspend
                          - RepeatedIds
                          - ClosedArm
                          - LopsidedLottery
                          - Drift
                          - UnseenCategories
                          - GuessedEncoding
                          - DoubtfulSpelling
                          type: string
                        maxItems: 100
                        nullable: true
                        type: array
                      output:
                        description: Where results go.
                        properties:
                          format:
                            description: "The format of the scores. Default: Parquet."
                            enum:
                            - Parquet
                            - Csv
                            type: string
                          keepFor:
                            description: "Nothing that was written or promoted within this time is deleted, such as 36h or 7d. Default: 24h."
                            maxLength: 24
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: must be a length of time, such as 90m, 36h or 7d
                              rule: self.matches('^([0-9]{1,5}([.][0-9]+)?(ms|s|m|h|d))+$')
                          keepRuns:
                            description: "After a commit, all but so many of the newest runs are deleted, once they are past `keepFor`. Default: all stay."
                            format: int64
                            maximum: 1000000.0
                            minimum: 1.0
                            nullable: true
                            type: integer
                          path:
                            description: The folder that gets `runs/ID` and `latest.json`.
                            maxLength: 1024
                            minLength: 1
                            type: string
                            x-kubernetes-validations:
                            - message: >-
                                must be a local path, or an s3://, gs://, az:// or http(s):// URL with no
                                password or query in it
                              rule: "!self.contains('://') || self.matches('^((s3a?|gs|az)://[^/@]+(/.*)?|abfss?://[^/:]+(/.*)?|https?://[^@?]+)$')"
                          promote:
                            description: "Whether the run may become `latest`. A schedule's run for a past day may not. Default: true."
                            nullable: true
                            type: boolean
                          promoteIf:
                            description: What a run must meet to become `latest`. One that misses it is still committed.
                            nullable: true
                            properties:
                              minRows:
                                description: "The fewest rows, less those that are skipped: of the training input, or else of the log, or else of the scored input."
                                format: int64
                                minimum: 0.0
                                nullable: true
                                type: integer
                              noWorseThanLatest:
                                description: >-
                                  The most net value per row that the policy may lose against that of `latest`,
                                  at the low end of the paired interval.
                                format: double
                                maximum: 1000000000000000.0
                                minimum: 0.0
                                nullable: true
                                type: number
                              verdict:
                                description: The verdict that the policy's evaluation must have.
                                enum:
                                - Personalize
                                - SingleArm
                                type: string
                            type: object
                        required:
                        - path
                        type: object
                        x-kubernetes-validations:
                        - message: path cannot be an http(s) URL, which is read only
                          rule: "!self.path.startsWith('http://') && !self.path.startsWith('https://')"
                      pool:
                        description: "The PolicyPool whose share of the namespace's quota this job uses. Default: `default`."
                        maxLength: 253
                        minLength: 1
                        nullable: true
                        type: string
                      report:
                        description: More that the evaluation should show.
                        nullable: true
                        properties:
                          outcomes:
                            description: >-
                              Other outcomes, on which the arms' and the policy's effects are given. They are
                              not optimised.
                            items:
                              type: string
                            maxItems: 20
                            nullable: true
                            type: array
                          segments:
                            description: >-
                              Columns within whose values, or whose quarters, the effects and the policy's
                              gain are given.
                            items:
                              type: string
                            maxItems: 20
                            nullable: true
                            type: array
                        type: object
                      score:
                        description: Gives each row of an input an arm.
                        nullable: true
                        properties:
                          input:
                            description: The rows to score. Features are matched by name.
                            properties:
                              csv:
                                description: Only to overrule what is detected in text.
                                nullable: true
                                properties:
                                  columns:
                                    description: The columns' names, for a file with no header.
                                    items:
                                      type: string
                                    maxItems: 10000
                                    minItems: 1
                                    nullable: true
                                    type: array
                                  dateOrder:
                                    description: How a date such as 01/02/2024 is read.
                                    enum:
                                    - DayFirst
                                    - MonthFirst
                                    type: string
                                  decimal:
                                    description: The decimal mark. The other of the two may then separate thousands.
                                    enum:
                                    - '.'
                                    - ","
                                    type: string
                                  delimiter:
                                    description: "The one character between values. Detected: a comma, a semicolon, a tab, a bar or spaces."
                                    maxLength: 1
                                    minLength: 1
                                    nullable: true
                                    type: string
                                    x-kubernetes-validations:
                                    - message: must be one ASCII character other than a quote or a line break
                                      rule: self.matches('^[\\x01-\\x09 !#-~]$')
                                  encoding:
                                    description: "Such as shift_jis or windows-1251. Detected: UTF-8, UTF-16 and Windows-1252."
                                    maxLength: 40
                                    nullable: true
                                    type: string
                                  nullValues:
                                    description: >-
                                      The spellings of a missing value beside the empty one, in place of NA, NULL,
                                      NaN and the like.
                                    items:
                                      type: string
                                    maxItems: 100
                                    nullable: true
                                    type: array
                                type: object
                              derive:
                                additionalProperties:
                                  type: string
                                description: >-
                                  Further columns, by name, each as a SQL expression. Scoring repeats those that
                                  the policy's features need.
                                maxProperties: 1000
                                nullable: true
                                type: object
                              format:
                                description: "Default: Auto, which tells each file's format from its first bytes."
                                enum:
                                - Auto
                                - Parquet
                                - Csv
                                - JsonLines
                                - Arrow
                                - Workbook
                                type: string
                              join:
                                description: Tables to left-join, in order, before derive and where.
                                items:
                                  description: >-
                                    A table whose columns, or aggregates of them, are added to each row with the
                                    same keys.
                                  properties:
                                    aggregate:
                                      additionalProperties:
                                        type: string
                                      description: >-
                                        Columns to add, by name, each a sum, count, min, max or avg over the matching
                                        rows, with an optional FILTER.
                                      maxProperties: 200
                                      minProperties: 1
                                      nullable: true
                                      type: object
                                    columns:
                                      description: "Without aggregate, the columns to add. Default: all but the keys."
                                      items:
                                        type: string
                                      maxItems: 10000
                                      nullable: true
                                      type: array
                                    csv:
                                      description: Only to overrule what is detected in text.
                                      nullable: true
                                      properties:
                                        columns:
                                          description: The columns' names, for a file with no header.
                                          items:
                                            type: string
                                          maxItems: 10000
                                          minItems: 1
                                          nullable: true
                                          type: array
                                        dateOrder:
                                          description: How a date such as 01/02/2024 is read.
                                          enum:
                                          - DayFirst
                                          - MonthFirst
                                          type: string
                                        decimal:
                                          description: The decimal mark. The other of the two may then separate thousands.
                                          enum:
                                          - '.'
                                          - ","
                                          type: string
                                        delimiter:
                                          description: "The one character between values. Detected: a comma, a semicolon, a tab, a bar or spaces."
                                          maxLength: 1
                                          minLength: 1
                                          nullable: true
                                          type: string
                                          x-kubernetes-validations:
                                          - message: must be one ASCII character other than a quote or a line break
                                            rule: self.matches('^[\\x01-\\x09 !#-~]$')
                                        encoding:
                                          description: "Such as shift_jis or windows-1251. Detected: UTF-8, UTF-16 and Windows-1252."
                                          maxLength: 40
                                          nullable: true
                                          type: string
                                        nullValues:
                                          description: >-
                                            The spellings of a missing value beside the empty one, in place of NA, NULL,
                                            NaN and the like.
                                          items:
                                            type: string
                                          maxItems: 100
                                          nullable: true
                                          type: array
                                      type: object
                                    format:
                                      description: "Default: Auto, which tells each file's format from its first bytes."
                                      enum:
                                      - Auto
                                      - Parquet
                                      - Csv
                                      - JsonLines
                                      - Arrow
                                      - Workbook
                                      type: string
                                    keys:
                                      description: "The columns that must be equal: each one name, or \"left = right\"."
                                      items:
                                        type: string
                                      maxItems: 16
                                      minItems: 1
                                      type: array
                                    paths:
                                      description: Files, folders and globs, or a Delta table.
                                      items:
                                        description: >-
                                          A local path, or a URL that starts with s3://, s3a://, gs://, az://, abfs(s)://
                                          or http(s)://.
                                        maxLength: 1024
                                        minLength: 1
                                        type: string
                                        x-kubernetes-validations:
                                        - message: >-
                                            must be a local path, or an s3://, gs://, az:// or http(s):// URL with no
                                            password or query in it
                                          rule: "!self.contains('://') || self.matches('^((s3a?|gs|az)://[^/@]+(/.*)?|abfss?://[^/:]+(/.*)?|https?://[^@?]+)$')"
                                      maxItems: 20
                                      minItems: 1
                                      type: array
                                    sheet:
                                      description: "The sheet of a workbook. Default: the only one with data."
                                      maxLength: 255
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    version:
                                      description: "The version of a Delta table. Default: the newest, pinned for the run."
                                      format: int64
                                      minimum: 0.0
                                      nullable: true
                                      type: integer
                                    where:
                                      description: A SQL condition that a row of this table must meet.
                                      maxLength: 100000
                                      minLength: 1
                                      nullable: true
                                      type: string
                                  required:
                                  - keys
                                  - paths
                                  type: object
                                maxItems: 16
                                nullable: true
                                type: array
                              limit:
                                description: Takes only the first rows that meet the condition, in the order of the paths.
                                format: int64
                                minimum: 1.0
                                nullable: true
                                type: integer
                              paths:
                                description: >-
                                  Files, folders and globs. A folder with a _delta_log is read as that Delta
                                  table.
                                items:
                                  description: >-
                                    A local path, or a URL that starts with s3://, s3a://, gs://, az://, abfs(s)://
                                    or http(s)://.
                                  maxLength: 1024
                                  minLength: 1
                                  type: string
                                  x-kubernetes-validations:
                                  - message: >-
                                      must be a local path, or an s3://, gs://, az:// or http(s):// URL with no
                                      password or query in it
                                    rule: "!self.contains('://') || self.matches('^((s3a?|gs|az)://[^/@]+(/.*)?|abfss?://[^/:]+(/.*)?|https?://[^@?]+)$')"
                                maxItems: 500
                                minItems: 1
                                type: array
                              sheet:
                                description: "The sheet of a workbook. Default: the only one with data."
                                maxLength: 255
                                minLength: 1
                                nullable: true
                                type: string
                              types:
                                additionalProperties:
                                  description: How a feature's values are read.
                                  enum:
                                  - Number
                                  - Category
                                  type: string
                                description: >-
                                  The type of a feature, where the guess would be wrong. Scoring takes the types
                                  from the policy.
                                nullable: true
                                type: object
                              version:
                                description: "The version of a Delta table. Default: the newest, pinned for the run."
                                format: int64
                                minimum: 0.0
                                nullable: true
                                type: integer
                              where:
                                description: A SQL condition that a row must meet.
                                maxLength: 100000
                                minLength: 1
                                nullable: true
                                type: string
                            required:
                            - paths
                            type: object
                          keep:
                            description: "Columns to copy to the scores. Default: the id column, or all columns if there is none."
                            items:
                              type: string
                            nullable: true
                            type: array
                          policy:
                            description: "A saved policy, when the job does not train: an output folder, a run folder or a policy.json."
                            maxLength: 1024
                            minLength: 1
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: >-
                                must be a local path, or an s3://, gs://, az:// or http(s):// URL with no
                                password or query in it
                              rule: "!self.contains('://') || self.matches('^((s3a?|gs|az)://[^/@]+(/.*)?|abfss?://[^/:]+(/.*)?|https?://[^@?]+)$')"
                          reasons:
                            description: "How many features to name for each row, by what they add to its arm's lead over the next best. Default: 0."
                            format: int64
                            maximum: 100.0
                            minimum: 0.0
                            nullable: true
                            type: integer
                        required:
                        - input
                        type: object
                      suspend:
                        description: >-
                          Stops the job and removes its pods. It goes on from its checkpoint when this is
                          unset.
                        nullable: true
                        type: boolean
                      train:
                        description: Learns a policy from an experiment.
                        nullable: true
                        properties:
                          boundaries:
                            additionalProperties:
                              items:
                                format: double
                                maximum: 9.0e+18
                                minimum: -9.0e+18
                                type: number
                              maxItems: 254
                              type: array
                            description: Your own split boundaries, by feature. A value on a boundary goes left.
                            nullable: true
                            type: object
                          contract:
                            description: >-
                              An earlier result whose features, arms, categories and boundaries are reused.
                              Data that breaks them is refused.
                            maxLength: 1024
                            minLength: 1
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: >-
                                must be a local path, or an s3://, gs://, az:// or http(s):// URL with no
                                password or query in it
                              rule: "!self.contains('://') || self.matches('^((s3a?|gs|az)://[^/@]+(/.*)?|abfss?://[^/:]+(/.*)?|https?://[^@?]+)$')"
                          count:
                            description: A column that says how many independent, identical rows each one stands for.
                            nullable: true
                            type: string
                          exclude:
                            description: Names or patterns to leave out of the features.
                            items:
                              type: string
                            maxItems: 10000
                            nullable: true
                            type: array
                          features:
                            description: "The columns that the policy may use: names, or patterns such as `hist*`, which skip columns that have another part."
                            items:
                              type: string
                            maxItems: 10000
                            minItems: 1
                            type: array
                          folds:
                            description: >-
                              In place of holdout, evaluates every row by a policy fitted without its fold,
                              and fits the saved one on all rows.
                            format: int64
                            maximum: 20.0
                            minimum: 2.0
                            nullable: true
                            type: integer
                          holdout:
                            description: "The share of the rows that is kept out of all fitting, for evaluation. 0 turns it off. Default: 0.2."
                            format: double
                            maximum: 0.9
                            minimum: 0.0
                            nullable: true
                            type: number
                          holdoutWhere:
                            description: In place of holdout, a SQL condition that the held-out rows meet.
                            maxLength: 100000
                            minLength: 1
                            nullable: true
                            type: string
                          id:
                            description: >-
                              A column whose value names a unit. Rows that share one stay together, in the
                              holdout and in each tree.
                            nullable: true
                            type: string
                          input:
                            description: "The experiment: one row for each time that someone was given an arm."
                            properties:
                              csv:
                                description: Only to overrule what is detected in text.
                                nullable: true
                                properties:
                                  columns:
                                    description: The columns' names, for a file with no header.
                                    items:
                                      type: string
                                    maxItems: 10000
                                    minItems: 1
                                    nullable: true
                                    type: array
                                  dateOrder:
                                    description: How a date such as 01/02/2024 is read.
                                    enum:
                                    - DayFirst
                                    - MonthFirst
                                    type: string
                                  decimal:
                                    description: The decimal mark. The other of the two may then separate thousands.
                                    enum:
                                    - '.'
                                    - ","
                                    type: string
                                  delimiter:
                                    description: "The one character between values. Detected: a comma, a semicolon, a tab, a bar or spaces."
                                    maxLength: 1
                                    minLength: 1
                                    nullable: true
                                    type: string
                                    x-kubernetes-validations:
                                    - message: must be one ASCII character other than a quote or a line break
                                      rule: self.matches('^[\\x01-\\x09 !#-~]$')
                                  encoding:
                                    description: "Such as shift_jis or windows-1251. Detected: UTF-8, UTF-16 and Windows-1252."
                                    maxLength: 40
                                    nullable: true
                                    type: string
                                  nullValues:
                                    description: >-
                                      The spellings of a missing value beside the empty one, in place of NA, NULL,
                                      NaN and the like.
                                    items:
                                      type: string
                                    maxItems: 100
                                    nullable: true
                                    type: array
                                type: object
                              derive:
                                additionalProperties:
                                  type: string
                                description: >-
                                  Further columns, by name, each as a SQL expression. Scoring repeats those that
                                  the policy's features need.
                                maxProperties: 1000
                                nullable: true
                                type: object
                              format:
                                description: "Default: Auto, which tells each file's format from its first bytes."
                                enum:
                                - Auto
                                - Parquet
                                - Csv
                                - JsonLines
                                - Arrow
                                - Workbook
                                type: string
                              join:
                                description: Tables to left-join, in order, before derive and where.
                                items:
                                  description: >-
                                    A table whose columns, or aggregates of them, are added to each row with the
                                    same keys.
                                  properties:
                                    aggregate:
                                      additionalProperties:
                                        type: string
                                      description: >-
                                        Columns to add, by name, each a sum, count, min, max or avg over the matching
                                        rows, with an optional FILTER.
                                      maxProperties: 200
                                      minProperties: 1
                                      nullable: true
                                      type: object
                                    columns:
                                      description: "Without aggregate, the columns to add. Default: all but the keys."
                                      items:
                                        type: string
                                      maxItems: 10000
                                      nullable: true
                                      type: array
                                    csv:
                                      description: Only to overrule what is detected in text.
                                      nullable: true
                                      properties:
                                        columns:
                                          description: The columns' names, for a file with no header.
                                          items:
                                            type: string
                                          maxItems: 10000
                                          minItems: 1
                                          nullable: true
                                          type: array
                                        dateOrder:
                                          description: How a date such as 01/02/2024 is read.
                                          enum:
                                          - DayFirst
                                          - MonthFirst
                                          type: string
                                        decimal:
                                          description: The decimal mark. The other of the two may then separate thousands.
                                          enum:
                                          - '.'
                                          - ","
                                          type: string
                                        delimiter:
                                          description: "The one character between values. Detected: a comma, a semicolon, a tab, a bar or spaces."
                                          maxLength: 1
                                          minLength: 1
                                          nullable: true
                                          type: string
                                          x-kubernetes-validations:
                                          - message: must be one ASCII character other than a quote or a line break
                                            rule: self.matches('^[\\x01-\\x09 !#-~]$')
                                        encoding:
                                          description: "Such as shift_jis or windows-1251. Detected: UTF-8, UTF-16 and Windows-1252."
                                          maxLength: 40
                                          nullable: true
                                          type: string
                                        nullValues:
                                          description: >-
                                            The spellings of a missing value beside the empty one, in place of NA, NULL,
                                            NaN and the like.
                                          items:
                                            type: string
                                          maxItems: 100
                                          nullable: true
                                          type: array
                                      type: object
                                    format:
                                      description: "Default: Auto, which tells each file's format from its first bytes."
                                      enum:
                                      - Auto
                                      - Parquet
                                      - Csv
                                      - JsonLines
                                      - Arrow
                                      - Workbook
                                      type: string
                                    keys:
                                      description: "The columns that must be equal: each one name, or \"left = right\"."
                                      items:
                                        type: string
                                      maxItems: 16
                                      minItems: 1
                                      type: array
                                    paths:
                                      description: Files, folders and globs, or a Delta table.
                                      items:
                                        description: >-
                                          A local path, or a URL that starts with s3://, s3a://, gs://, az://, abfs(s)://
                                          or http(s)://.
                                        maxLength: 1024
                                        minLength: 1
                                        type: string
                                        x-kubernetes-validations:
                                        - message: >-
                                            must be a local path, or an s3://, gs://, az:// or http(s):// URL with no
                                            password or query in it
                                          rule: "!self.contains('://') || self.matches('^((s3a?|gs|az)://[^/@]+(/.*)?|abfss?://[^/:]+(/.*)?|https?://[^@?]+)$')"
                                      maxItems: 20
                                      minItems: 1
                                      type: array
                                    sheet:
                                      description: "The sheet of a workbook. Default: the only one with data."
                                      maxLength: 255
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    version:
                                      description: "The version of a Delta table. Default: the newest, pinned for the run."
                                      format: int64
                                      minimum: 0.0
                                      nullable: true
                                      type: integer
                                    where:
                                      description: A SQL condition that a row of this table must meet.
                                      maxLength: 100000
                                      minLength: 1
                                      nullable: true
                                      type: string
                                  required:
                                  - keys
                                  - paths
                                  type: object
                                maxItems: 16
                                nullable: true
                                type: array
                              limit:
                                description: Takes only the first rows that meet the condition, in the order of the paths.
                                format: int64
                                minimum: 1.0
                                nullable: true
                                type: integer
                              paths:
                                description: >-
                                  Files, folders and globs. A folder with a _delta_log is read as that Delta
                                  table.
                                items:
                                  description: >-
                                    A local path, or a URL that starts with s3://, s3a://, gs://, az://, abfs(s)://
                                    or http(s)://.
                                  maxLength: 1024
                                  minLength: 1
                                  type: string
                                  x-kubernetes-validations:
                                  - message: >-
                                      must be a local path, or an s3://, gs://, az:// or http(s):// URL with no
                                      password or query in it
                                    rule: "!self.contains('://') || self.matches('^((s3a?|gs|az)://[^/@]+(/.*)?|abfss?://[^/:]+(/.*)?|https?://[^@?]+)$')"
                                maxItems: 500
                                minItems: 1
                                type: array
                              sheet:
                                description: "The sheet of a workbook. Default: the only one with data."
                                maxLength: 255
                                minLength: 1
                                nullable: true
                                type: string
                              types:
                                additionalProperties:
                                  description: How a feature's values are read.
                                  enum:
                                  - Number
                                  - Category
                                  type: string
                                description: >-
                                  The type of a feature, where the guess would be wrong. Scoring takes the types
                                  from the policy.
                                nullable: true
                                type: object
                              version:
                                description: "The version of a Delta table. Default: the newest, pinned for the run."
                                format: int64
                                minimum: 0.0
                                nullable: true
                                type: integer
                              where:
                                description: A SQL condition that a row must meet.
                                maxLength: 100000
                                minLength: 1
                                nullable: true
                                type: string
                            required:
                            - paths
                            type: object
                          learner:
                            description: How the policy is learned.
                            nullable: true
                            properties:
                              criterion:
                                description: "How the splits of a Tree or a Forest are scored. Default: Effect."
                                enum:
                                - Effect
                                - PolicyValue
                                - DdpEnvelope
                                - KL
                                - Euclidean
                                - ChiSquared
                                type: string
                              featureShare:
                                description: "The share of the features that each split of a Forest or of boosting draws. Default: 0.5."
                                format: double
                                maximum: 1.0
                                minimum: 1.0e-6
                                nullable: true
                                type: number
                              honest:
                                description: "Whether half of a tree's rows choose its splits and the others fill its leaves. Default: true."
                                nullable: true
                                type: boolean
                              kind:
                                description: "Default: Auto, which stacks a table for each feature and boosted trees, by cross-validation."
                                enum:
                                - Auto
                                - Boosted
                                - Forest
                                - Tree
                                - OptimalTree
                                type: string
                              maxBins:
                                description: "The most bins for a feature's values. Default: 64, or 128 on observational data."
                                format: int64
                                maximum: 255.0
                                minimum: 2.0
                                nullable: true
                                type: integer
                              maxDepth:
                                description: "Levels of splits; 1 is a stump. Default: 7 for a Forest, 4 for a Tree, 2 for an OptimalTree, and else 3."
                                format: int64
                                maximum: 16.0
                                minimum: 1.0
                                nullable: true
                                type: integer
                              minArmRows:
                                description: "The fewest rows of each arm on a side of a split. Default: 10; boosting fits it to the rows."
                                format: int64
                                maximum: 2000000000.0
                                minimum: 1.0
                                nullable: true
                                type: integer
                              minLeafRows:
                                description: "The fewest rows on a side of a split, of those that choose the splits. Default: 100; boosting fits it to the rows."
                                format: int64
                                maximum: 2000000000.0
                                minimum: 1.0
                                nullable: true
                                type: integer
                              rowShare:
                                description: "The share of the rows that each tree of a Forest or of boosting draws. Default: 0.5."
                                format: double
                                maximum: 1.0
                                minimum: 1.0e-6
                                nullable: true
                                type: number
                              seed:
                                description: "Decides the holdout and every draw. Default: 0."
                                format: int64
                                maximum: 4294967295.0
                                minimum: 0.0
                                nullable: true
                                type: integer
                              trees:
                                description: >-
                                  The trees of a Forest, by default 50; or the most rounds of boosting, by
                                  default 1000.
                                format: int64
                                maximum: 5000.0
                                minimum: 1.0
                                nullable: true
                                type: integer
                            type: object
                            x-kubernetes-validations:
                            - message: "a single tree would ignore trees, rowShare and featureShare; remove them, or set kind: Forest"
                              rule: "!has(self.kind) || !(self.kind in ['Tree', 'OptimalTree']) || !(has(self.trees) || has(self.rowShare) || has(self.featureShare))"
                            - message: only a Tree or a Forest takes criterion and honest; remove them, or set kind
                              rule: >-
                                has(self.kind) && self.kind in ['Tree', 'Forest'] || !(has(self.criterion) ||
                                has(self.honest))
                            - message: an OptimalTree has a maxDepth of 1 or 2
                              rule: "!has(self.maxDepth) || self.maxDepth <= 2 || !has(self.kind) || self.kind != 'OptimalTree'"
                            - message: "boosted trees have a maxDepth of at most 8; lower it, or set kind: Forest"
                              rule: "!has(self.maxDepth) || self.maxDepth <= 8 || has(self.kind) && self.kind in ['Tree', 'Forest']"
                          outcome:
                            description: What came of it.
                            properties:
                              column:
                                description: "The column that holds the outcome: 0 or 1, a boolean, or any number."
                                type: string
                              goal:
                                description: "Default: Maximize."
                                enum:
                                - Maximize
                                - Minimize
                                type: string
                            required:
                            - column
                            type: object
                          treatment:
                            description: Who got what.
                            properties:
                              assignment:
                                description: |-
                                  How rows got their arms. Default: Randomized, in which an arm's chance is its share of the rows.
                                  Observational estimates each row's chances from its features.
                                enum:
                                - Randomized
                                - Observational
                                type: string
                              column:
                                description: The column that holds each row's arm.
                                type: string
                              control:
                                description: >-
                                  The arm that the others are compared with. It matches by exact text, else by
                                  boolean or numeric value.
                                x-kubernetes-preserve-unknown-fields: true
                              probabilityColumn:
                                description: A column with the logged chance of the arm that the row got.
                                nullable: true
                                type: string
                              strata:
                                description: >-
                                  Columns within whose values the arms were randomised. An arm's chance is then
                                  its share of that group.
                                items:
                                  type: string
                                maxItems: 16
                                minItems: 1
                                nullable: true
                                type: array
                            required:
                            - column
                            - control
                            type: object
                            x-kubernetes-validations:
                            - message: "logged chances need no estimate; remove assignment: Observational, or probabilityColumn"
                              rule: "!has(self.probabilityColumn) || !has(self.assignment) || self.assignment == 'Randomized'"
                            - message: "strata give each row its chances; remove them, or probabilityColumn and assignment: Observational"
                              rule: "!has(self.strata) || !has(self.probabilityColumn) && (!has(self.assignment) || self.assignment == 'Randomized')"
                          weight:
                            description: A column that says how much each row counts. Rows that weigh 0 are skipped.
                            nullable: true
                            type: string
                        required:
                        - features
                        - input
                        - outcome
                        - treatment
                        type: object
                        x-kubernetes-validations:
                        - message: >-
                            holdout, holdoutWhere and folds each say which rows are evaluated; keep one of
                            them
                          rule: "[has(self.holdout), has(self.holdoutWhere), has(self.folds)].filter(given, given).size() <= 1"
                      trigger:
                        description: Any text. A change makes a finished or failed job look at its inputs again.
                        maxLength: 253
                        nullable: true
                        type: string
                      ttlSecondsAfterFinished:
                        description: >-
                          Deletes the object, though not its result, this long after it ends. Leave it
                          unset under GitOps.
                        format: int64
                        maximum: 2000000000.0
                        minimum: 0.0
                        nullable: true
                        type: integer
                      workers:
                        description: The worker pods. `policyjob run` ignores this.
                        nullable: true
                        properties:
                          backlogTimeout:
                            description: "How long tasks wait before the first worker is added. Default: 1s."
                            maxLength: 24
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: must be a length of time, such as 500ms, 30s or 1h30m
                              rule: self.matches('^([0-9]{1,5}([.][0-9]+)?(ms|s|m|h))+$')
                          idleTimeout:
                            description: "How long a worker may be idle before it is released. Default: 60s."
                            maxLength: 24
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: must be a length of time, such as 500ms, 30s or 1h30m
                              rule: self.matches('^([0-9]{1,5}([.][0-9]+)?(ms|s|m|h))+$')
                          initial:
                            description: "The workers to start with. Default: 1, or `min` if that is more."
                            format: int64
                            maximum: 1000.0
                            minimum: 0.0
                            nullable: true
                            type: integer
                          max:
                            description: "The most workers. Default: 10, or `min` or `initial` if that is more."
                            format: int64
                            maximum: 1000.0
                            minimum: 1.0
                            nullable: true
                            type: integer
                          min:
                            description: "The fewest workers that a running job asks for. It reserves no quota. Default: 0."
                            format: int64
                            maximum: 1000.0
                            minimum: 0.0
                            nullable: true
                            type: integer
                          resources:
                            description: "The resources of one worker. Default: 1 CPU and 1Gi, as both request and limit."
                            nullable: true
                            properties:
                              limits:
                                additionalProperties:
                                  minimum: 0.0
                                  pattern: ^([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                                  x-kubernetes-preserve-unknown-fields: true
                                description: >-
                                  The most that a worker may use. Its threads follow the CPU limit, and its cache
                                  the memory limit.
                                nullable: true
                                type: object
                              requests:
                                additionalProperties:
                                  minimum: 0.0
                                  pattern: ^([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                                  x-kubernetes-preserve-unknown-fields: true
                                description: What the scheduler sets aside for a worker.
                                nullable: true
                                type: object
                            type: object
                          speculation:
                            description: "Whether a straggling task gets a second copy on an idle worker. Default: true."
                            nullable: true
                            type: boolean
                          sustainedBacklogTimeout:
                            description: "How long tasks wait before each further step of 2, 4, 8 workers. Default: 1s."
                            maxLength: 24
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: must be a length of time, such as 500ms, 30s or 1h30m
                              rule: self.matches('^([0-9]{1,5}([.][0-9]+)?(ms|s|m|h))+$')
                          template:
                            description: >-
                              A pod template that is merged over the operator's. Its container is named
                              `worker`.
                            properties:
                              spec:
                                properties:
                                  containers:
                                    items:
                                      properties:
                                        args:
                                          items:
                                            type: string
                                          type: array
                                        command:
                                          items:
                                            type: string
                                          type: array
                                        image:
                                          type: string
                                        name:
                                          maxLength: 63
                                          type: string
                                        resources:
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                      required:
                                      - name
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-validations:
                                      - message: >-
                                          the worker's image, command, args and resources cannot be set here; resources
                                          go in workers.resources
                                        rule: >-
                                          self.name != 'worker' || !(has(self.image) || has(self.command) ||
                                          has(self.args) || has(self.resources))
                                    maxItems: 16
                                    type: array
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                        x-kubernetes-validations:
                        - message: min cannot be above max
                          rule: "!has(self.min) || !has(self.max) || self.min <= self.max"
                        - message: initial must lie between min and max
                          rule: "!has(self.initial) || ((!has(self.min) || self.initial >= self.min) && (!has(self.max) || self.initial <= self.max))"
                    required:
                    - output
                    type: object
                    x-kubernetes-validations:
                    - message: set train, or score with score.policy, or evaluate
                      rule: "has(self.train) || (has(self.score) ? has(self.score.policy) : has(self.evaluate))"
                    - message: evaluate has nothing to evaluate; set evaluate.policies, or train
                      rule: >-
                        has(self.train) || !has(self.evaluate) || has(self.evaluate.policies) &&
                        self.evaluate.policies.size() > 0
                    - message: report is about rows with outcomes; add train or evaluate
                      rule: has(self.train) || has(self.evaluate) || !has(self.report)
                    - message: a job that trains scores with its own policy; remove score.policy or train
                      rule: "!has(self.train) || !has(self.score) || !has(self.score.policy)"
                    - message: decision.budget is spent on the scored rows; add score
                      rule: >-
                        has(self.score) || has(self.evaluate) || !has(self.decision) ||
                        !has(self.decision.budget)
                    - message: decision.capacity limits the scored rows; add score
                      rule: >-
                        has(self.score) || has(self.evaluate) || !has(self.decision) ||
                        !has(self.decision.capacity)
                    - message: decision.explore draws among the scored rows; add score
                      rule: has(self.score) || !has(self.decision) || !has(self.decision.explore)
                    - message: decision.fallback needs an evaluation; train, with a holdout above 0
                      rule: "!has(self.decision) || !has(self.decision.fallback) || self.decision.fallback == 'Never' || has(self.train) && (!has(self.train.holdout) || self.train.holdout > 0.0)"
                required:
                - spec
                type: object
              schedule:
                description: >-
                  Minute, hour, day of the month, month and day of the week, as in a CronJob; or
                  @hourly, @daily, @weekly, @monthly or @yearly.
                maxLength: 253
                minLength: 1
                type: string
              startingDeadlineSeconds:
                description: "How late a job may still be made. Default: until the next time."
                format: int64
                maximum: 2000000000.0
                minimum: 0.0
                nullable: true
                type: integer
              successfulJobsHistoryLimit:
                description: "How many of its succeeded jobs stay as objects. Default: 3."
                format: int64
                maximum: 10000.0
                minimum: 0.0
                nullable: true
                type: integer
              suspend:
                description: Makes no more jobs. Those that it has made go on.
                nullable: true
                type: boolean
              timeZone:
                description: "Of the schedule and of `$(date)`, such as Europe/Paris. Default: UTC."
                maxLength: 64
                minLength: 1
                nullable: true
                type: string
            required:
            - jobTemplate
            - schedule
            type: object
          status:
            default:
              observedGeneration: -1
            description: The schedule's times and jobs.
            nullable: true
            properties:
              active:
                description: The oldest of its jobs that have not ended.
                items:
                  type: string
                type: array
              conditions:
                description: Ready, Stalled and Suspended.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              lastJob:
                description: The job that ended last, which stays here when its object has gone.
                nullable: true
                properties:
                  completionTime:
                    description: >-
                      Time is a wrapper around time.Time which supports correct marshaling to YAML
                      and JSON.  Wrappers are provided for many of the factory methods that the time
                      package offers.
                    format: date-time
                    type: string
                  message:
                    description: Why it failed or was held back, or where its result is.
                    type: string
                  name:
                    type: string
                  outcome:
                    description: A job that is `HeldBack` has succeeded, and has missed `output.promoteIf`.
                    enum:
                    - Succeeded
                    - HeldBack
                    - Failed
                    type: string
                required:
                - completionTime
                - message
                - name
                - outcome
                type: object
              lastScheduleTime:
                description: The last time for which a job was made.
                format: date-time
                nullable: true
                type: string
              lastSuccessfulCreationTime:
                description: >-
                  When the newest of the jobs that have succeeded was made. An older job that
                  starts again does not move `latest`.
                format: date-time
                nullable: true
                type: string
              lastSuccessfulTime:
                description: >-
                  When one of its jobs last succeeded. Runs for a past day count neither here nor
                  below.
                format: date-time
                nullable: true
                type: string
              nextScheduleTime:
                description: >-
                  Time is a wrapper around time.Time which supports correct marshaling to YAML
                  and JSON.  Wrappers are provided for many of the factory methods that the time
                  package offers.
                format: date-time
                nullable: true
                type: string
              observedGeneration:
                description: >-
                  The generation that this status describes; -1 until the controller has seen the
                  schedule.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: PolicySchedule
        type: object
    served: true
    storage: true
    subresources:
      status: {}
