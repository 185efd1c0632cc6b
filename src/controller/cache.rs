//! Watched copies of the objects that decisions are made from. Each change names its namespace on a channel.

use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{LimitRange, Pod, ResourceQuota};
use kube::api::DynamicObject;
use kube::core::{DeserializeGuard, NamespaceResourceScope, Resource};
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::reconcile::MAX_SPEC_BYTES;
use super::resources::labels::JOB_UID_LABEL;
use crate::api::job::job_resource;
use crate::api::pool::PolicyPool;

/// How many objects one page of a listing has.
const PAGE_SIZE: u32 = 100;

/// Jobs are watched untyped, and pools behind a guard, so that one which cannot be read stops no other.
pub(crate) struct WatchCaches {
    pub jobs: WatchCache<DynamicObject>,
    pools: WatchCache<DeserializeGuard<PolicyPool>>,
    pub pods: WatchCache<Pod>,
    pub quotas: WatchCache<ResourceQuota>,
    pub(crate) limit_ranges: WatchCache<LimitRange>,
}

impl WatchCaches {
    /// Returns once every cache is filled, with the channel of changed namespaces.
    pub async fn start(client: &Client, watched: &[String]) -> anyhow::Result<(Self, UnboundedReceiver<String>)> {
        let (changed, receiver) = unbounded_channel();
        let all = watcher::Config::default().page_size(PAGE_SIZE);
        let workers = all.clone().labels(JOB_UID_LABEL);
        let caches = Self {
            pools: WatchCache::start(typed_apis(client, watched), (), &all, keep_whole, &changed).await?,
            pods: WatchCache::start(typed_apis(client, watched), (), &workers, keep_whole, &changed).await?,
            quotas: WatchCache::start(typed_apis(client, watched), (), &all, keep_whole, &changed).await?,
            limit_ranges: WatchCache::start(typed_apis(client, watched), (), &all, keep_whole, &changed).await?,
            jobs: WatchCache::start(
                job_apis(client, watched),
                job_resource(),
                &all,
                drop_huge_spec,
                &changed,
            )
            .await?,
        };
        Ok((caches, receiver))
    }

    /// Whether a namespace has a job, a pool or a worker's pod.
    pub(crate) fn has_own_objects(&self, namespace: &str) -> bool {
        !self.jobs.within(namespace).is_empty()
            || !self.pools.within(namespace).is_empty()
            || !self.pods.within(namespace).is_empty()
    }

    pub(crate) fn readable_pools(&self, namespace: &str) -> Vec<PolicyPool> {
        let guarded = self.pools.within(namespace);
        guarded.iter().filter_map(|pool| pool.0.clone().ok()).collect()
    }
}

/// An API for each watched namespace, or the one for all.
fn typed_apis<K>(client: &Client, watched: &[String]) -> Vec<Api<K>>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
{
    if watched.is_empty() {
        return vec![Api::all(client.clone())];
    }
    watched
        .iter()
        .map(|namespace| Api::namespaced(client.clone(), namespace))
        .collect()
}

/// As [`typed_apis`], for untyped jobs.
fn job_apis(client: &Client, watched: &[String]) -> Vec<Api<DynamicObject>> {
    let resource = job_resource();
    if watched.is_empty() {
        return vec![Api::all_with(client.clone(), &resource)];
    }
    watched
        .iter()
        .map(|namespace| Api::namespaced_with(client.clone(), namespace, &resource))
        .collect()
}

fn keep_whole<K>(_: &mut K) {}

fn drop_huge_spec(job: &mut DynamicObject) {
    if let Some(spec) = job.data.get_mut("spec")
        && spec.to_string().len() > MAX_SPEC_BYTES
    {
        *spec = serde_json::Value::Null;
    }
}

/// One kind of object, over all watched namespaces.
pub(crate) struct WatchCache<K: Resource<DynamicType: Eq + Hash> + 'static> {
    stores: Vec<Store<K>>,
}

impl<K> WatchCache<K>
where
    K: Resource<DynamicType: Clone + Eq + Hash + Send + Sync>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + Sync
        + 'static,
{
    /// Returns once the cache is filled. `trim` takes from each object what is not to be kept.
    async fn start(
        apis: Vec<Api<K>>,
        kind: K::DynamicType,
        config: &watcher::Config,
        trim: fn(&mut K),
        changed: &UnboundedSender<String>,
    ) -> anyhow::Result<Self> {
        let mut stores = Vec::new();
        for api in apis {
            let writer = Writer::new(kind.clone());
            stores.push(writer.as_reader());
            tokio::spawn(Self::watch(api, config.clone(), trim, writer, changed.clone()));
        }

        for store in &stores {
            store.wait_until_ready().await?;
        }
        Ok(Self { stores })
    }

    async fn watch(
        api: Api<K>,
        config: watcher::Config,
        trim: fn(&mut K),
        mut writer: Writer<K>,
        changed: UnboundedSender<String>,
    ) {
        let trim = move |object: &mut K| {
            object.meta_mut().managed_fields = None;
            object.meta_mut().annotations = None;
            trim(object);
        };
        let mut events = watcher(api, config).default_backoff().modify(trim).boxed();

        while let Some(event) = events.next().await {
            match event {
                Ok(event) => {
                    for namespace in Self::apply(&mut writer, &event) {
                        let _ = changed.send(namespace);
                    }
                }
                Err(error) => tracing::warn!(%error, "a watch failed and will start again"),
            }
        }
    }

    /// Applies an event, and returns the namespaces that it changed. A fresh listing changes all, as it may lack objects.
    fn apply(writer: &mut Writer<K>, event: &watcher::Event<K>) -> Vec<String> {
        let store = writer.as_reader();
        let all_namespaces = || store.state().into_iter().filter_map(|object| object.namespace());
        let before: Vec<String> = match event {
            watcher::Event::InitDone => all_namespaces().collect(),
            _ => Vec::new(),
        };

        writer.apply_watcher_event(event);
        match event {
            watcher::Event::Apply(object) | watcher::Event::Delete(object) => object.namespace().into_iter().collect(),
            watcher::Event::InitDone => all_namespaces().chain(before).collect(),
            watcher::Event::Init | watcher::Event::InitApply(_) => Vec::new(),
        }
    }

    /// A namespace's objects, oldest first.
    pub(crate) fn within(&self, namespace: &str) -> Vec<Arc<K>> {
        let mut objects: Vec<_> = self
            .stores
            .iter()
            .flat_map(|store| store.state_filter(|object| object.meta().namespace.as_deref() == Some(namespace)))
            .collect();
        objects.sort_by(|a, b| {
            let by_age = a.meta().creation_timestamp.cmp(&b.meta().creation_timestamp);
            by_age.then_with(|| a.meta().name.cmp(&b.meta().name))
        });
        objects
    }

    pub fn get(&self, key: &ObjectRef<K>) -> Option<Arc<K>> {
        self.stores.iter().find_map(|store| store.get(key))
    }
}
