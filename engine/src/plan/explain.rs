//! A job's logical, optimised and physical plan, in words.

use policyjob_learn::objective::Target;
use policyjob_learn::phrase::{count, list, quote};
use policyjob_protocol::input::InputRole;
use policyjob_protocol::job::{Dimensions, Evaluate, Holdout, Job, Train};
use policyjob_protocol::task::{JoinId, Scope};
use policyjob_worker::input::Source;
use policyjob_worker::input::plan::Plan;
use policyjob_worker::meter::{Meter, OperatorUsage};
use policyjob_worker::output::manifest::{Manifest, TrainingInput};
use policyjob_worker::tasks::LogicalPlans;

use super::layout::JoinExchange;

/// The widths of the physical plan's first two columns.
const STAGE_WIDTH: usize = 9;
const TASK_WIDTH: usize = 15;

/// The three plans, given the `logical` one of each input.
///
/// What `meter` has measured is added to the physical plan; its times are summed over all threads.
pub fn describe(job: &Job, manifest: &Manifest, logical: &LogicalPlans, meter: &Meter) -> Vec<String> {
    let optimised = manifest.sources().map(|source| (source.role, &source.plan));

    let mut lines = vec!["Logical plan".into()];
    lines.extend(pipelines(job, logical.iter().map(|(&role, plan)| (role, plan))));
    lines.push("\nOptimised plan".into());
    lines.extend(pipelines(job, optimised));
    lines.push("\nPhysical plan".into());
    lines.extend(physical_plan(job, manifest, meter));
    lines
}

/// The operators from first to last, for each input.
fn pipelines<'a>(job: &Job, inputs: impl Iterator<Item = (InputRole, &'a Plan)>) -> Vec<String> {
    let operators = |(role, input): (InputRole, &Plan)| match role {
        InputRole::Train => Some(training_operators(job, job.train.as_ref()?, input)),
        InputRole::Evaluate => Some(comparing_operators(job.evaluate.as_ref()?, input)),
        InputRole::Score => Some(scoring_operators(job, input)),
    };
    inputs.filter_map(operators).flat_map(with_arrows).collect()
}

fn with_arrows(operators: Vec<String>) -> impl Iterator<Item = String> {
    operators.into_iter().enumerate().map(|(index, operator)| {
        let arrow = if index == 0 { "" } else { "-> " };
        format!("  {arrow}{operator}")
    })
}

fn training_operators(job: &Job, train: &Train, input: &Plan) -> Vec<String> {
    let mut operators = input.describe();
    operators.push(format!(
        "Train {:?}: the effect of {} on {}",
        train.learner.kind,
        quote(&train.treatment),
        quote(&train.outcome)
    ));
    operators.extend(match &train.holdout {
        Holdout::Nothing => None,
        Holdout::Share(share) => Some(format!("Evaluate on a holdout of {share}")),
        Holdout::Where(sql) => Some(format!("Evaluate on the rows where {sql}")),
        Holdout::Folds(folds) => Some(format!("Evaluate on {folds} folds, with a further training for each")),
    });
    operators.push(format!("Write the policy to {:?}", job.output));
    operators
}

fn comparing_operators(evaluate: &Evaluate, input: &Plan) -> Vec<String> {
    let mut operators = input.describe();
    let names = list(evaluate.policies.keys().map(|name| quote(name)));
    let baseline = quote(evaluate.baseline.as_ref().unwrap_or(&evaluate.log.control));
    operators.push(format!("Fit models of {}", quote(&evaluate.log.outcome)));
    operators.push(if evaluate.is_holdout {
        "Compare the policy with that of latest, on the holdout".into()
    } else {
        format!("Compare {names} with {baseline}")
    });
    operators
}

fn scoring_operators(job: &Job, input: &Plan) -> Vec<String> {
    let mut operators = input.describe();
    if let Some(explore) = &job.explore {
        operators.push(format!(
            "Explore: keep {} of the units in control, and draw an arm for {}",
            explore.control, explore.uniform
        ));
    }
    let budget = job.limits.budget.map(|budget| format!("a budget of {budget}"));
    let capacity = |(arm, &rows): (&String, &u64)| format!("a capacity of {} for {}", count(rows), quote(arm));
    let limits: Vec<String> = budget
        .into_iter()
        .chain(job.limits.capacity.iter().map(capacity))
        .collect();
    operators.push(if limits.is_empty() {
        "Score".into()
    } else {
        format!("Score within {}", list(limits))
    });
    operators.push(format!("Write {:?} to {:?}", job.output_format, job.output));
    operators
}

/// One kind of task.
struct PlanLine<'a> {
    stage: &'static str,
    task: &'static str,
    description: String,
    /// The input whose operators are fused into it.
    source: Option<&'a Source>,
    scope: Scope,
    join: Option<JoinId>,
    /// Whether only large inputs have it, so that it is listed only if it has run.
    is_for_large: bool,
}

impl<'a> PlanLine<'a> {
    fn new(stage: &'static str, task: &'static str, description: impl Into<String>) -> Self {
        Self {
            stage,
            task,
            description: description.into(),
            source: None,
            scope: Scope::Main,
            join: None,
            is_for_large: false,
        }
    }

    fn for_large(self) -> Self {
        Self {
            is_for_large: true,
            ..self
        }
    }

    fn reading(self, source: Option<&'a Source>) -> Self {
        Self { source, ..self }
    }
}

/// The job's kinds of task, in the order in which they run.
fn tasks<'a>(job: &Job, manifest: &'a Manifest) -> Vec<PlanLine<'a>> {
    let scored = manifest.score.as_ref().map(|scoring| &scoring.source);

    let mut lines = vec![
        PlanLine::new("Inspect", "Inspect", "pin the files and cut them into splits"),
        PlanLine::new("Inspect", "ScanText", "find where a stretch of text can be cut").for_large(),
    ];
    for source in manifest.sources() {
        lines.extend(join_tasks(source));
    }
    if let (Some(train), Some(TrainingInput { source, .. })) = (&job.train, &manifest.train) {
        lines.extend(training_tasks(job, train, source));
    }
    if job.limits.any() {
        lines.extend(allocation_tasks(job, scored));
    }
    lines.extend(manifest.train.iter().flat_map(effect_tasks));
    if let Some(train) = job.train.as_ref().filter(|train| train.is_evaluated()) {
        lines.extend(holdout_tasks(job, train));
    }
    lines.extend(manifest.log.iter().flat_map(|log| log_tasks(&log.rows)));
    if scored.is_some() {
        lines.push(PlanLine::new("Score", "Score", "bin, traverse, and write").reading(scored));
    }
    lines.push(PlanLine::new(
        "Commit",
        "Commit",
        "write the report, the commit mark and latest",
    ));
    lines
}

fn evaluation_line<'a>(task: &'static str, description: &str) -> PlanLine<'a> {
    PlanLine::new("Evaluate", task, description)
}

fn effect_tasks<'a>(rows: &TrainingInput) -> Vec<PlanLine<'a>> {
    let mut lines = Vec::new();
    if rows.audit.is_some() {
        lines.extend([
            evaluation_line("Audit", "sum some splits by the columns that the job does not use"),
            evaluation_line("JudgeAudit", "look for clusters, and for shares that change"),
        ]);
    }
    lines.extend([
        evaluation_line("SumEffects", "sum each arm's effect over each block"),
        evaluation_line("MergeEffects", "merge them into the mean effects"),
    ]);
    lines
}

fn holdout_tasks<'a>(job: &Job, train: &Train) -> Vec<PlanLine<'a>> {
    let mut lines = Vec::new();
    if job.limits.any() {
        lines.extend([
            evaluation_line("SumChoices", "sum what the policy spends on each block's holdout"),
            evaluation_line("MatchLottery", "find the lottery that spends as much"),
        ]);
    }
    lines.push(evaluation_line("Evaluate", "sum each block's holdout"));
    if train.holdout.folds().is_some() {
        lines.push(evaluation_line("SaveFold", "save each fold's sums"));
    }
    lines.push(evaluation_line("Conclude", "merge the sums"));
    lines
}

fn log_tasks(rows: &TrainingInput) -> impl Iterator<Item = PlanLine<'_>> {
    let scatter = "bin the log and apply each policy; its models then grow as a policy's do";
    let mut lines = vec![evaluation_line("Scatter", scatter).reading(Some(&rows.source))];
    lines.extend(effect_tasks(rows));
    lines.extend([
        evaluation_line("Compare", "sum each policy's value over each block"),
        evaluation_line("MergeValues", "merge the sums"),
    ]);
    lines.into_iter().map(|line| PlanLine {
        scope: Scope::Log,
        ..line
    })
}

fn join_tasks(source: &Source) -> Vec<PlanLine<'_>> {
    let mut lines = Vec::new();
    for (join, table) in source.numbered_joins() {
        let line = |task, description: String| PlanLine {
            join: Some(join),
            ..PlanLine::new("Join", task, description)
        };
        let taken = if table.combines_first() {
            "aggregate by key"
        } else {
            "take the keys and columns"
        };
        let scatter = format!(
            "for {}, {taken}: {}",
            table.source.plan.field,
            table.source.plan.describe()[0]
        );
        lines.push(line("ScatterJoined", scatter).reading(Some(&table.source)));
        match JoinExchange::new(source.splits(), table.source.splits()) {
            JoinExchange::Broadcast => lines.push(line("BroadcastJoin", "[broadcast] match each split's keys".into())),
            JoinExchange::ByKey { partitions } => lines.extend([
                line("ScatterKeys", "take each split's keys".into()),
                line(
                    "MatchKeys",
                    format!("[all-to-all, by key] match them, in {partitions} partitions"),
                ),
                line(
                    "CollectJoined",
                    "[all-to-all, by split] save each split's joined columns".into(),
                ),
            ]),
        }
        lines.push(line("CountMatches", "count the rows with no match".into()));
    }
    if source.plan.late_limit().is_some() {
        lines.extend([
            PlanLine::new(
                "Join",
                "CountPassing",
                "count each split's rows that meet the condition",
            ),
            PlanLine::new("Join", "ShareLimit", "share the limit out, in order"),
        ]);
    }
    lines
}

fn allocation_tasks<'a>(job: &Job, scored: Option<&'a Source>) -> Vec<PlanLine<'a>> {
    let mut lines = vec![
        PlanLine::new("Allocate", "Price", "bin, traverse, and price each upgrade").reading(scored),
        PlanLine::new("Allocate", "MergeDemand", "take any exploration off the limits"),
    ];
    lines.extend(if job.limits.capacity.is_empty() {
        [
            PlanLine::new("Allocate", "Bid", "sum their costs"),
            PlanLine::new("Allocate", "Narrow", "close in on the shadow price"),
        ]
    } else {
        [
            PlanLine::new("Allocate", "SumMoves", "sum the rows by their best move"),
            PlanLine::new("Allocate", "PlanMoves", "solve for the moves and the prices"),
        ]
    });
    lines
}

fn training_tasks<'a>(job: &Job, train: &Train, source: &'a Source) -> Vec<PlanLine<'a>> {
    let histograms = format!(
        "for each level of {}: histograms of each worker's blocks",
        grown_models(train).join(", ")
    );
    let plan = train.plan(Dimensions::SMALLEST);

    let mut lines = vec![
        PlanLine::new("Profile", "Profile", "count and sample the rows").reading(Some(source)),
        PlanLine::new("Profile", "MergeProfiles", "merge them in a tree").for_large(),
        PlanLine::new("Profile", "Contract", "merge them into the contract"),
    ];
    if job.previews_scoring() {
        lines.extend([
            PlanLine::new("Profile", "Preview", "check the decision on the scored rows"),
            PlanLine::new("Profile", "MergePreviews", "check any exploration against the limits"),
        ]);
    }
    lines.extend([
        PlanLine::new("Lock", "Scatter", "bin the rows").reading(Some(source)),
        PlanLine::new(
            "Lock",
            "Regroup",
            "[all-to-all, by key] deal them out to groups of blocks",
        )
        .for_large(),
        PlanLine::new("Lock", "Gather", "[all-to-all, by key] join them into blocks"),
        PlanLine::new("Lock", "Hold", "fetch each worker's blocks"),
    ]);
    if train.has_design() {
        lines.extend([
            PlanLine::new("Lock", "SumDesign", "sum each block's units, weights and propensities"),
            PlanLine::new("Lock", "CheckDesign", "refuse propensities that cannot be"),
        ]);
    }
    lines.extend([
        PlanLine::new("Grow", "Survey", "sum each block's labels"),
        PlanLine::new("Grow", "Settle", "merge them into scales and means"),
        PlanLine::new("Grow", "Count", histograms),
        PlanLine::new("Grow", "Search", "[all-to-all, by feature] find the best splits"),
    ]);
    if job.fits_tree_for_limits() || job.net_value_candidate(0).is_some() {
        lines.extend([
            PlanLine::new("Grow", "SumNetValues", "sum each block's net values"),
            PlanLine::new("Grow", "MergeNetValues", "merge them into scales and means"),
        ]);
    }
    if !plan.additives.is_empty() {
        lines.extend([
            PlanLine::new("Grow", "SumLevels", "sum each block by feature and level"),
            PlanLine::new("Grow", "UpdateTables", "fit a table for each feature"),
        ]);
    }
    if !plan.boosters.is_empty() {
        lines.extend([
            PlanLine::new("Grow", "Save", "save boosted rounds"),
            PlanLine::new("Grow", "Keep", "save each boosted model"),
            PlanLine::new("Grow", "DrawSample", "for a model on few rows: bring those together"),
            PlanLine::new("Grow", "FitBooster", "fit it in one task"),
        ]);
    }
    if !plan.parts.is_empty() {
        lines.extend([
            PlanLine::new("Grow", "SumParts", "sum each block's cross-fitted effects"),
            PlanLine::new("Grow", "StackParts", "weigh the parts"),
        ]);
    }
    if train.learner.searches_pairs() {
        lines.extend([
            PlanLine::new("Grow", "CountPairs", "histograms of each pair of features"),
            PlanLine::new(
                "Grow",
                "SearchPairs",
                "[all-to-all, by root feature] find the best tree",
            ),
        ]);
    }
    if !train.learner.boosts() && !train.learner.searches_pairs() {
        lines.push(PlanLine::new(
            "Grow",
            "GrowTrees",
            "on few rows: grow whole trees in one task",
        ));
    }
    if !train.learner.boosts() {
        lines.extend([
            PlanLine::new("Grow", "Fill", "sum each block by leaf"),
            PlanLine::new("Grow", "Finish", "save the trees"),
        ]);
    }
    if job.fits_tree_for_limits() {
        lines.extend([
            PlanLine::new("Grow", "ValueLeaves", "sum each arm's worth by leaf"),
            PlanLine::new("Grow", "JudgeTree", "price the limits for the next candidate"),
        ]);
    }
    lines.extend([
        PlanLine::new("Grow", "Diagnose", "sample each block"),
        PlanLine::new("Grow", "Assemble", "make the policy"),
    ]);
    lines
}

/// The models that grow level by level.
fn grown_models(train: &Train) -> Vec<&'static str> {
    let boosters = train.plan(Dimensions::SMALLEST).boosters;
    let is_boosted = |target: Target| boosters.iter().any(|booster| booster.aim.target == target);

    let mut models = Vec::new();
    if train.observational {
        models.push("the chances");
    }
    if is_boosted(Target::Baseline) {
        models.push("the baseline");
    }
    if is_boosted(Target::Effects) {
        models.push("the effects");
    }
    if !train.learner.boosts() && !train.learner.searches_pairs() {
        models.push("the trees");
    }
    models
}

fn physical_plan(job: &Job, manifest: &Manifest, meter: &Meter) -> Vec<String> {
    let mut lines = Vec::new();
    let mut previous_stage = "";
    // Which tasks a job has depends on its rows, so after a run only those are listed.
    let has_run = meter.get("Inspect", Scope::Main, None, None).is_some();
    for line in tasks(job, manifest) {
        let task = line.task;
        let usage = meter.get(task, line.scope, line.join, None);
        if usage.is_none() && (line.is_for_large || has_run) {
            continue;
        }
        // Only a stage's first line names it.
        let stage = if line.stage == previous_stage { "" } else { line.stage };
        previous_stage = line.stage;

        let usage = usage_note(usage, "bytes shuffled");
        lines.push(format!(
            "  {stage:STAGE_WIDTH$}{task:TASK_WIDTH$}{}{usage}",
            line.description
        ));
        if let Some(source) = line.source {
            lines.extend(fused_operators(&line, source, meter));
        }
    }
    lines
}

/// The operators of the input that a task reads, to stand under the task's description.
fn fused_operators(line: &PlanLine, source: &Source, meter: &Meter) -> Vec<String> {
    let indent = " ".repeat(STAGE_WIDTH + TASK_WIDTH);
    let splits = count(source.splits().into());
    let files = count(source.files() as u64);
    let pruned = count(source.pruned as u64);

    let mut lines = vec![format!(
        "  {indent}fused, in {splits} split(s) of {files} file(s), with {pruned} file(s) or row group(s) ruled out:"
    )];
    for (path, version) in source.delta_versions() {
        lines.push(format!("    {indent}Version {version} of the Delta table {path:?}"));
    }
    for (index, operator) in source.plan.describe().iter().enumerate() {
        // The optimised plan has already given the read in full.
        let operator = if index == 0 { "Read" } else { operator };
        let usage = usage_note(meter.get(line.task, line.scope, line.join, Some(index)), "bytes read");
        lines.push(format!("    {indent}{operator}{usage}"));
    }
    lines
}

/// What was measured, in brackets, or nothing if nothing was.
fn usage_note(usage: Option<OperatorUsage>, bytes_label: &str) -> String {
    let Some(usage) = usage else {
        return String::new();
    };

    let mut counts = String::new();
    for (value, label) in [(usage.runs, "tasks"), (usage.rows, "rows"), (usage.bytes, bytes_label)] {
        if value > 0 {
            counts += &format!("{} {label}, ", count(value));
        }
    }
    if usage.most_rows > 0 {
        // The fullest partition against the mean one.
        let skew = usage.most_rows as f64 * usage.runs as f64 / usage.rows as f64;
        counts += &format!("skew {skew:.2}, ");
    }
    format!("  ({counts}{:.3} s)", usage.time.as_secs_f64())
}
