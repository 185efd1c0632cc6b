//! `policyjob check`: all that a cluster would refuse in some files, found with no cluster and no storage.

use std::path::PathBuf;

use anyhow::anyhow;
use jiff::Timestamp;
use kube::api::ObjectMeta;
use policyjob_learn::phrase::quote;
use policyjob_learn::{Invalid, refuse};
use serde_json::Value;

use super::job_file::warn_of_dates;
use super::text::printable;
use super::{CommandError, note, print};
use crate::api::check::{self, CheckedResource, ResourceSpec};
use crate::api::metadata::check_metadata;
use crate::api::pool::{self, PolicyPoolSpec};
use crate::api::yaml;
use crate::controller::{ControllerSettings, Validator};
use crate::local::{check_sql, read_text};

/// A rendered tree may hold many objects, and other programs' definitions.
const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub(crate) struct CheckArguments {
    /// YAML or JSON files, each of any number of documents; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

/// One of our resources, or a file that cannot be read.
struct CheckedDocument {
    /// The file, and the kind and the name that it gives.
    place: String,
    resource: Result<CheckedResource, Invalid>,
}

/// The items of a `List`, as kubectl prints several objects, or else the document itself.
fn items(mut document: Value) -> Vec<Value> {
    let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    match document.get_mut("items") {
        Some(Value::Array(items)) if is_list => std::mem::take(items),
        _ => vec![document],
    }
}

fn read_documents(file: &PathBuf) -> Vec<CheckedDocument> {
    let (name, path) = match file.to_str() {
        Some("-") => ("standard input".into(), &PathBuf::from("/dev/stdin")),
        _ => (file.display().to_string(), file),
    };
    let text = read_text(path, MAX_FILE_BYTES).map_err(|error| Invalid(error.to_string()));
    let documents = match text.and_then(|text| yaml::documents(&text)) {
        Ok(documents) => documents,
        Err(invalid) => {
            let resource = Err(invalid);
            return vec![CheckedDocument { place: name, resource }];
        }
    };
    let checked = |document: Value| {
        let kind = document["kind"].as_str().unwrap_or("a document");
        let own_name = document["metadata"]["name"].as_str().unwrap_or("with no name");
        let namespace = document["metadata"]["namespace"].as_str();
        let within = namespace
            .map(|namespace| format!(" in {namespace}"))
            .unwrap_or_default();
        CheckedDocument {
            place: printable(&format!("{name}: {kind} {own_name}{within}")),
            resource: check::resource(document),
        }
    };
    let all = documents.into_iter().flat_map(items);
    all.filter(check::is_ours).map(checked).collect()
}

/// The spec of the pool that a job names, as far as the files tell.
fn find_pool(name: &str, job: &ObjectMeta, documents: &[CheckedDocument]) -> Option<PolicyPoolSpec> {
    let resources = documents.iter().filter_map(|document| document.resource.as_ref().ok());
    let pools = resources.filter_map(|CheckedResource { metadata, spec }| match spec {
        ResourceSpec::Pool(spec) if metadata.name.as_deref() == Some(name) => Some((&metadata.namespace, spec)),
        _ => None,
    });
    // A file with no namespace may be applied in any.
    let nearest = pools
        .filter(|(namespace, _)| namespace.is_none() || job.namespace.is_none() || **namespace == job.namespace)
        .max_by_key(|(namespace, _)| **namespace == job.namespace);
    match nearest {
        Some((_, spec)) => Some(spec.clone()),
        None => (name == pool::DEFAULT).then(PolicyPoolSpec::default),
    }
}

/// Returns the name of the resource's pool, if the files do not have it.
fn check_resource<'a>(
    place: &str,
    resource: &'a CheckedResource,
    documents: &[CheckedDocument],
) -> Result<Option<&'a str>, Invalid> {
    let CheckedResource { metadata, spec } = resource;
    check_metadata(metadata)?;
    let validator = Validator {
        settings: &ControllerSettings::placeholder(),
        authority: "",
    };
    let job = match spec {
        ResourceSpec::Pool(pool) => return validator.pool(pool).map(|()| None),
        ResourceSpec::Job(job) => job.as_ref(),
        ResourceSpec::Schedule(timetable) => &timetable.spec.job_template.spec,
    };
    let pool = find_pool(job.pool(), metadata, documents);
    let validated = if let ResourceSpec::Schedule(timetable) = spec {
        validator.schedule(metadata, timetable, pool.as_ref(), Timestamp::now())?
    } else {
        warn_of_dates(place, job);
        validator.job(metadata, job.clone(), pool.as_ref())?
    };
    check_sql(&validated.work)?;
    Ok(pool.is_none().then(|| job.pool()))
}

pub(crate) fn check(arguments: &CheckArguments) -> Result<(), CommandError> {
    let documents: Vec<CheckedDocument> = arguments.files.iter().flat_map(read_documents).collect();
    let mut faults = 0;
    for CheckedDocument { place, resource } in &documents {
        let resource = resource.as_ref().map_err(Clone::clone);
        match resource.and_then(|resource| check_resource(place, resource, &documents)) {
            Ok(None) => print(format!("{place}: ok\n"))?,
            Ok(Some(pool)) => print(format!(
                "{place}: ok, but its volumes are not checked, since the files have no PolicyPool {}\n",
                quote(pool)
            ))?,
            Err(Invalid(cause)) => {
                faults += 1;
                note(format_args!("error: {place}: {cause}"));
            }
        }
    }
    conclude(documents.len(), faults).map_err(|invalid| CommandError::Usage(anyhow!(invalid)))
}

fn conclude(documents: usize, faults: usize) -> Result<(), Invalid> {
    if documents == 0 {
        refuse!("the files hold no PolicyJob, PolicySchedule or PolicyPool");
    }
    if faults > 0 {
        refuse!("{faults} of {documents} did not pass");
    }
    Ok(())
}
