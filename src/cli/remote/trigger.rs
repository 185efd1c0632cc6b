//! `policyjob trigger`: make one of a PolicySchedule's jobs by hand.

use anyhow::{Context, anyhow};
use chrono::NaiveDate;
use jiff::Timestamp;
use kube::api::{DynamicObject, PostParams};
use kube::{Api, Client, ResourceExt};

use super::cluster::ClusterArguments;
use crate::api::check;
use crate::api::job::job_resource;
use crate::api::schedule::schedule_resource;
use crate::cli::{CommandError, print};
use crate::local::parse_day;

#[derive(clap::Args)]
pub(crate) struct TriggerArguments {
    /// The PolicySchedule's name
    name: String,
    /// The day that $(date) stands for. A run for a past day never moves latest [default: today]
    #[arg(long, value_name = "YYYY-MM-DD", value_parser = parse_day)]
    date: Option<NaiveDate>,
    #[command(flatten)]
    cluster: ClusterArguments,
}

/// Prints the new job's name, for `policyjob wait`.
pub async fn trigger(arguments: TriggerArguments) -> Result<(), CommandError> {
    let client = arguments.cluster.connect().await?;
    let job = create_job(client, &arguments).await.map_err(CommandError::Usage)?;
    Ok(print(job.name_any() + "\n")?)
}

async fn create_job(client: Client, arguments: &TriggerArguments) -> anyhow::Result<DynamicObject> {
    let TriggerArguments { name, date, .. } = arguments;
    let schedules = Api::<DynamicObject>::default_namespaced_with(client.clone(), &schedule_resource());
    let found = schedules.get_opt(name).await.map_err(without_details);
    let Some(schedule) = found.with_context(|| format!("cannot read PolicySchedule {name:?}"))? else {
        anyhow::bail!(
            "there is no PolicySchedule {name:?} in namespace {:?}",
            client.default_namespace()
        );
    };

    let timetable = check::timetable(schedule.data["spec"].clone())?;
    let job = timetable.job(&schedule.metadata, timetable.by_hand(*date, Timestamp::now())?)?;
    let jobs = Api::<DynamicObject>::default_namespaced_with(client, &job_resource());
    let created = jobs.create(&PostParams::default(), &serde_json::from_value(job)?).await;
    created.map_err(without_details).context("cannot create the job")
}

fn without_details(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!(status.message),
        other => anyhow!("{other}"),
    }
}
