//! Watched copies of the objects that decisions are made from. Each change names its namespace on a channel.

use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{LimitRange, PersistentVolumeClaim, Pod, ResourceQuota};
use kube::api::{ApiResource, DynamicObject};
use kube::core::{DeserializeGuard, NamespaceResourceScope, Resource};
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::reconcile::MAX_SPEC_BYTES;
use super::resources::labels::JOB_UID_LABEL;
use crate::api::job::job_resource;
use crate::api::pool::PolicyPool;
use crate::api::schedule::schedule_resource;

/// How many objects one page of a listing has.
const PAGE_SIZE: u32 = 100;

/// Jobs and schedules are watched untyped, and pools behind a guard, so that one which cannot be read stops no other.
pub(crate) struct WatchCaches {
    pub jobs: WatchCache<DynamicObject>,
    pub schedules: WatchCache<DynamicObject>,
    pools: WatchCache<DeserializeGuard<PolicyPool>>,
    pub pods: WatchCache<Pod>,
    pub quotas: WatchCache<ResourceQuota>,
    pub(crate) limit_ranges: WatchCache<LimitRange>,
    pub(crate) volume_claims: WatchCache<PersistentVolumeClaim>,
}

impl WatchCaches {
    /// Returns at once, with the channel of changed namespaces. One that cannot be listed so holds up no other.
    pub fn start(client: &Client, watched: &[String]) -> (Self, UnboundedReceiver<String>) {
        let (changed, receiver) = unbounded_channel();
        let all = watcher::Config::default().page_size(PAGE_SIZE);
        let workers = all.clone().labels(JOB_UID_LABEL);
        let untyped = |resource: ApiResource| {
            let apis = untyped_apis(client, watched, &resource);
            WatchCache::start(apis, resource, &all, drop_huge_spec, &changed)
        };
        let caches = Self {
            jobs: untyped(job_resource()),
            schedules: untyped(schedule_resource()),
            pools: WatchCache::start(typed_apis(client, watched), (), &all, keep_whole, &changed),
            pods: WatchCache::start(typed_apis(client, watched), (), &workers, keep_whole, &changed),
            quotas: WatchCache::start(typed_apis(client, watched), (), &all, keep_whole, &changed),
            limit_ranges: WatchCache::start(typed_apis(client, watched), (), &all, keep_whole, &changed),
            volume_claims: WatchCache::start(typed_apis(client, watched), (), &all, keep_whole, &changed),
        };
        (caches, receiver)
    }

    /// The worst of a namespace's listings. Jobs do without schedules and claims, which older roles do not cover.
    pub(crate) fn listing(&self, namespace: &str) -> ListingState {
        let needed = [
            self.jobs.listing(namespace),
            self.pools.listing(namespace),
            self.pods.listing(namespace),
            self.quotas.listing(namespace),
            self.limit_ranges.listing(namespace),
        ];
        let optional = [self.schedules.listing(namespace), self.volume_claims.listing(namespace)];
        let awaited = optional.into_iter().filter(|&state| state != ListingState::Failing);
        awaited.chain(needed).fold(ListingState::Done, Ord::max)
    }

    /// Whether a namespace has a job, a schedule, a pool or a worker's pod.
    pub(crate) fn has_own_objects(&self, namespace: &str) -> bool {
        !self.jobs.within(namespace).is_empty()
            || !self.schedules.within(namespace).is_empty()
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

/// As [`typed_apis`], for untyped objects.
fn untyped_apis(client: &Client, watched: &[String], resource: &ApiResource) -> Vec<Api<DynamicObject>> {
    if watched.is_empty() {
        return vec![Api::all_with(client.clone(), resource)];
    }
    watched
        .iter()
        .map(|namespace| Api::namespaced_with(client.clone(), namespace, resource))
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

/// How far the first listing of some objects has come, from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ListingState {
    Done,
    Running,
    /// It is tried again and again, as when a watched namespace has been deleted.
    Failing,
}

/// One kind of object, in one namespace or in all.
struct WatchedStore<K: Resource<DynamicType: Eq + Hash> + 'static> {
    namespace: Option<String>,
    store: Store<K>,
    listing: Arc<Mutex<ListingState>>,
}

/// One kind of object, over all watched namespaces.
pub(crate) struct WatchCache<K: Resource<DynamicType: Eq + Hash> + 'static> {
    stores: Vec<WatchedStore<K>>,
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
    /// `trim` takes from each object what is not to be kept.
    fn start(
        apis: Vec<Api<K>>,
        kind: K::DynamicType,
        config: &watcher::Config,
        trim: fn(&mut K),
        changed: &UnboundedSender<String>,
    ) -> Self {
        let mut stores = Vec::new();
        for api in apis {
            let writer = Writer::new(kind.clone());
            let listing = Arc::new(Mutex::new(ListingState::Running));
            stores.push(WatchedStore {
                namespace: api.namespace().map(String::from),
                store: writer.as_reader(),
                listing: listing.clone(),
            });
            tokio::spawn(Self::watch(api, config.clone(), trim, writer, listing, changed.clone()));
        }
        Self { stores }
    }

    fn listing(&self, namespace: &str) -> ListingState {
        let covers = |watched: &&WatchedStore<K>| watched.namespace.as_deref().is_none_or(|own| own == namespace);
        self.stores
            .iter()
            .find(covers)
            .map_or(ListingState::Failing, |watched| *watched.listing.lock())
    }

    async fn watch(
        api: Api<K>,
        config: watcher::Config,
        trim: fn(&mut K),
        mut writer: Writer<K>,
        listing: Arc<Mutex<ListingState>>,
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
                    if matches!(event, watcher::Event::InitDone) {
                        *listing.lock() = ListingState::Done;
                    }
                }
                Err(error) => {
                    tracing::warn!(%error, "a watch failed and will start again");
                    let mut listing = listing.lock();
                    if *listing == ListingState::Running {
                        *listing = ListingState::Failing;
                    }
                }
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
            .flat_map(|watched| {
                watched
                    .store
                    .state_filter(|object| object.meta().namespace.as_deref() == Some(namespace))
            })
            .collect();
        objects.sort_by(|a, b| {
            let by_age = a.meta().creation_timestamp.cmp(&b.meta().creation_timestamp);
            by_age.then_with(|| a.meta().name.cmp(&b.meta().name))
        });
        objects
    }

    pub fn get(&self, key: &ObjectRef<K>) -> Option<Arc<K>> {
        self.stores.iter().find_map(|watched| watched.store.get(key))
    }
}
