//! Watched copies of the objects that decisions are made from. Each change names its namespace on a channel.

use std::fmt::Debug;
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{LimitRange, Pod, ResourceQuota};
use kube::api::{ApiResource, DynamicObject};
use kube::core::{DeserializeGuard, NamespaceResourceScope, Resource};
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::pods;
use crate::api::job::PolicyJob;
use crate::api::pool::PolicyPool;

/// A job's spec is not kept if it is larger than this, so that no tenant's objects fill the controller's memory.
pub const MAX_SPEC_BYTES: usize = 256 << 10;

pub fn job_resource() -> ApiResource {
    ApiResource::erase::<PolicyJob>(&())
}

/// One kind of object, over all watched namespaces.
pub struct WatchCache<K: Resource<DynamicType: Eq + std::hash::Hash> + 'static>(Vec<Store<K>>);

impl<K> WatchCache<K>
where
    K: Resource<DynamicType: Clone + Eq + std::hash::Hash + Send + Sync>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + Sync
        + 'static,
{
    async fn start(
        apis: Vec<Api<K>>,
        kind: K::DynamicType,
        config: watcher::Config,
        trim: fn(&mut K),
        touched: &UnboundedSender<String>,
    ) -> anyhow::Result<Self> {
        let mut stores = Vec::new();
        for api in apis {
            let (mut writer, touched) = (Writer::new(kind.clone()), touched.clone());
            let store = writer.as_reader();
            stores.push(store.clone());
            let trim = move |object: &mut K| {
                (object.meta_mut().managed_fields, object.meta_mut().annotations) = (None, None);
                trim(object);
            };
            let events = watcher(api, config.clone().page_size(100))
                .default_backoff()
                .modify(trim);
            tokio::spawn(events.for_each(move |event| {
                match event {
                    Ok(event) => apply(&mut writer, &store, &event)
                        .into_iter()
                        .for_each(|namespace| drop(touched.send(namespace))),
                    Err(error) => tracing::warn!(%error, "a watch failed and will start again"),
                }
                std::future::ready(())
            }));
        }
        for store in &stores {
            store.wait_until_ready().await?;
        }
        Ok(Self(stores))
    }

    pub fn within(&self, namespace: &str) -> Vec<Arc<K>> {
        let mut objects: Vec<_> = self
            .0
            .iter()
            .flat_map(|store| store.state_filter(|object| object.meta().namespace.as_deref() == Some(namespace)))
            .collect();
        objects.sort_by(|a, b| {
            (&a.meta().creation_timestamp, &a.meta().name).cmp(&(&b.meta().creation_timestamp, &b.meta().name))
        });
        objects
    }

    pub fn get(&self, key: &ObjectRef<K>) -> Option<Arc<K>> {
        self.0.iter().find_map(|store| store.get(key))
    }
}

/// Applies an event, and returns the namespaces that it touched. A fresh listing touches all, as it may lack objects.
fn apply<K>(writer: &mut Writer<K>, store: &Store<K>, event: &watcher::Event<K>) -> Vec<String>
where
    K: Resource<DynamicType: Clone + Eq + std::hash::Hash> + Clone,
{
    let all = || store.state().into_iter().filter_map(|object| object.namespace());
    let before: Vec<String> = if matches!(event, watcher::Event::InitDone) {
        all().collect()
    } else {
        Vec::new()
    };
    writer.apply_watcher_event(event);
    match event {
        watcher::Event::Apply(object) | watcher::Event::Delete(object) => object.namespace().into_iter().collect(),
        watcher::Event::InitDone => all().chain(before).collect(),
        watcher::Event::Init | watcher::Event::InitApply(_) => Vec::new(),
    }
}

/// Jobs are watched untyped, and pools behind a guard, so that one which cannot be read stops no other.
pub struct WatchCaches {
    pub jobs: WatchCache<DynamicObject>,
    pub pools: WatchCache<DeserializeGuard<PolicyPool>>,
    pub pods: WatchCache<Pod>,
    pub quotas: WatchCache<ResourceQuota>,
    pub limit_ranges: WatchCache<LimitRange>,
}

fn drop_huge_spec(job: &mut DynamicObject) {
    if let Some(spec) = job
        .data
        .get_mut("spec")
        .filter(|spec| spec.to_string().len() > MAX_SPEC_BYTES)
    {
        *spec = serde_json::Value::Null;
    }
}

/// An API for each watched namespace, or the one for all.
fn each<K>(watched: &[String], one: impl Fn(&str) -> Api<K>, all: Api<K>) -> Vec<Api<K>> {
    if watched.is_empty() {
        vec![all]
    } else {
        watched.iter().map(|namespace| one(namespace)).collect()
    }
}

fn typed<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(
    client: &Client,
    watched: &[String],
) -> Vec<Api<K>> {
    each(
        watched,
        |namespace| Api::namespaced(client.clone(), namespace),
        Api::all(client.clone()),
    )
}

impl WatchCaches {
    /// Returns once every cache is filled.
    pub async fn start(client: &Client, watched: &[String]) -> anyhow::Result<(Self, UnboundedReceiver<String>)> {
        let ((touched, receiver), all) = (unbounded_channel(), watcher::Config::default);
        let jobs = each(
            watched,
            |namespace| Api::namespaced_with(client.clone(), namespace, &job_resource()),
            Api::all_with(client.clone(), &job_resource()),
        );
        let caches = Self {
            pools: WatchCache::start(typed(client, watched), (), all(), |_| {}, &touched).await?,
            pods: WatchCache::start(
                typed(client, watched),
                (),
                all().labels(pods::JOB_UID_LABEL),
                |_| {},
                &touched,
            )
            .await?,
            quotas: WatchCache::start(typed(client, watched), (), all(), |_| {}, &touched).await?,
            limit_ranges: WatchCache::start(typed(client, watched), (), all(), |_| {}, &touched).await?,
            jobs: WatchCache::start(jobs, job_resource(), all(), drop_huge_spec, &touched).await?,
        };
        Ok((caches, receiver))
    }
}
