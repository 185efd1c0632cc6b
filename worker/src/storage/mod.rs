//! Files on a disk or in an object store, behind blocking calls with errors that name the path.
//!
//! An address is an absolute local path or a URL. Credentials come from the environment, never from an address.

mod errors;

use parking_lot::Mutex;
use std::collections::HashMap;
use std::error::Error;
use std::io::ErrorKind;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::http::HttpBuilder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ClientOptions, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};
use serde::{Deserialize, Serialize};

use self::errors::{causes, failure};

/// One version of a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pinned {
    pub address: String,
    pub size: u64,
    pub version: Option<String>,
}

impl Pinned {
    pub fn changed(&self) -> Failure {
        Failure::Invalid(format!(
            "the input file {} changed or was removed during the run; run the job again",
            self.address
        ))
    }
}

/// Whether a write must outlast a power cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Durability {
    Lasting,
    Scratch,
}

/// The store (empty for the local disk) and the path inside it.
pub fn split(address: &str) -> (&str, &str) {
    match address.find("://").filter(|_| !address.starts_with('/')) {
        Some(scheme) => address.split_at(
            address[scheme + 3..]
                .find('/')
                .map_or(address.len(), |slash| scheme + 3 + slash),
        ),
        None => ("", address),
    }
}

pub fn is_local(address: &str) -> bool {
    split(address).0.is_empty()
}

fn connect(root: &str, durability: Durability) -> object_store::Result<Arc<dyn ObjectStore>> {
    Ok(match root.split_once("://").map(|(scheme, _)| scheme) {
        None => Arc::new(LocalFileSystem::new().with_fsync(durability == Durability::Lasting)),
        Some("s3") => Arc::new(AmazonS3Builder::from_env().with_url(root).build()?),
        Some("gs") => Arc::new(GoogleCloudStorageBuilder::from_env().with_url(root).build()?),
        Some("az") => Arc::new(MicrosoftAzureBuilder::from_env().with_url(root).build()?),
        Some(_) => Arc::new(
            HttpBuilder::new()
                .with_url(root)
                .with_client_options(ClientOptions::new().with_allow_http(true))
                .build()?,
        ),
    })
}

/// The call to a disk that each thread is in, and when it began.
static LOCAL_CALLS: LazyLock<Mutex<HashMap<ThreadId, (Instant, String)>>> = LazyLock::new(Mutex::default);

/// The path of a call to a disk that has gone on for longer than `age`, as on a network volume that has hung.
pub fn local_call_older_than(age: Duration) -> Option<String> {
    LOCAL_CALLS
        .lock()
        .values()
        .find(|(began, _)| began.elapsed() > age)
        .map(|(_, address)| address.clone())
}

/// A file or folder, ready for calls.
struct Location<'a> {
    address: &'a str,
    store: Arc<dyn ObjectStore>,
    path: Path,
}

impl Location<'_> {
    /// Local calls run on the calling thread; the clients of object stores need a runtime.
    fn wait<T>(&self, call: impl Future<Output = object_store::Result<T>>) -> object_store::Result<T> {
        static RUNTIME: LazyLock<std::io::Result<tokio::runtime::Runtime>> = LazyLock::new(|| {
            tokio::runtime::Builder::new_multi_thread()
                .worker_threads(2)
                .enable_all()
                .build()
        });
        if is_local(self.address) {
            let thread = std::thread::current().id();
            LOCAL_CALLS.lock().insert(thread, (Instant::now(), self.address.into()));
            let result = futures::executor::block_on(call);
            LOCAL_CALLS.lock().remove(&thread);
            return result;
        }
        let no_runtime = |error: &std::io::Error| object_store::Error::Generic {
            store: "runtime",
            source: error.to_string().into(),
        };
        RUNTIME.as_ref().map_err(no_runtime)?.block_on(call)
    }

    /// The call's result, or `None` if there is no such file.
    fn find<T>(&self, action: &str, call: impl Future<Output = object_store::Result<T>>) -> Result<Option<T>> {
        let under_a_file = |error| {
            causes(error).any(|cause| {
                cause
                    .downcast_ref::<std::io::Error>()
                    .is_some_and(|io| io.kind() == ErrorKind::NotADirectory)
            })
        };
        match &mut self.wait(call).map(Some) {
            Ok(found) => Ok(found.take()),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) if under_a_file(&*error) => Ok(None),
            Err(error) => Err(failure(action, self.address, error)),
        }
    }

    fn pin(&self, meta: ObjectMeta) -> Pinned {
        Pinned {
            address: format!("{}/{}", split(self.address).0, meta.location),
            size: meta.size,
            version: meta.e_tag,
        }
    }
}

type Stores = HashMap<(String, Durability), Arc<dyn ObjectStore>>;

#[derive(Clone, Default)]
pub struct Storage {
    stores: Arc<Mutex<Stores>>,
    bytes_read: Arc<AtomicU64>,
}

impl Storage {
    /// The same storage, with a count of its own.
    pub fn counting(&self) -> Self {
        Self {
            stores: self.stores.clone(),
            bytes_read: Arc::default(),
        }
    }

    /// The bytes that [`Self::read_range`] has fetched.
    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }

    fn place<'a>(&self, address: &'a str, durability: Durability) -> Result<Location<'a>> {
        let (root, path) = split(address);
        let unusable = |error: &dyn Error| Failure::Invalid(format!("cannot use the path {address}: {error}"));
        let path = if root.starts_with("http") {
            Path::from_url_path(path)
        } else {
            Path::parse(path)
        }
        .map_err(|error| unusable(&error))?;
        let key = (
            root.to_owned(),
            if root.is_empty() {
                durability
            } else {
                Durability::Lasting
            },
        );
        let mut stores = self.stores.lock();
        let store = match stores.get(&key) {
            Some(store) => store.clone(),
            None => stores
                .entry(key)
                .or_insert(connect(root, durability).map_err(|error| unusable(&error))?)
                .clone(),
        };
        Ok(Location { address, store, path })
    }

    /// The current version of a file, if there is one.
    pub fn pin(&self, address: &str) -> Result<Option<Pinned>> {
        let place = self.place(address, Durability::Scratch)?;
        if place.path.is_root() {
            return Ok(None);
        }
        Ok(place.find("read", place.store.head(&place.path))?.map(|meta| Pinned {
            address: address.into(),
            ..place.pin(meta)
        }))
    }

    /// Every file below a folder, in name order.
    pub fn list(&self, folder: &str) -> Result<Vec<Pinned>> {
        let place = self.place(folder, Durability::Scratch)?;
        let files = place.find("list", async {
            place.store.list(Some(&place.path)).try_collect::<Vec<_>>().await
        })?;
        let mut files: Vec<Pinned> = files.into_iter().flatten().map(|meta| place.pin(meta)).collect();
        files.sort_by(|a, b| a.address.cmp(&b.address));
        Ok(files)
    }

    pub fn read(&self, address: &str) -> Result<Option<Bytes>> {
        let place = self.place(address, Durability::Scratch)?;
        place.find("read", async { place.store.get(&place.path).await?.bytes().await })
    }

    /// Part of a file, provided that it is still the pinned version.
    pub fn read_range(&self, file: &Pinned, range: Range<u64>) -> Result<Bytes> {
        if range.start > range.end || range.end > file.size {
            refuse!("{} is damaged: it refers to bytes past its end", file.address);
        }
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let place = self.place(&file.address, Durability::Scratch)?;
        self.bytes_read.fetch_add(range.end - range.start, Ordering::Relaxed);
        let options = GetOptions {
            if_match: file.version.clone(),
            range: Some(range.into()),
            ..GetOptions::default()
        };
        match place.wait(async { place.store.get_opts(&place.path, options).await?.bytes().await }) {
            Ok(bytes) => Ok(bytes),
            Err(object_store::Error::Precondition { .. } | object_store::Error::NotFound { .. }) => Err(file.changed()),
            Err(error) => Err(failure("read", &file.address, &error)),
        }
    }

    /// Writes a file whole, in place of any that is there.
    pub fn replace(&self, address: &str, content: Bytes, durability: Durability) -> Result<()> {
        let place = self.place(address, durability)?;
        place
            .wait(place.store.put(&place.path, content.into()))
            .map(drop)
            .map_err(|error| failure("write", address, &error))
    }

    /// Writes a file whole unless one is there, and says whether it did.
    pub fn create(&self, address: &str, content: Bytes) -> Result<bool> {
        let place = self.place(address, Durability::Lasting)?;
        match place.wait(
            place
                .store
                .put_opts(&place.path, content.into(), PutMode::Create.into()),
        ) {
            Ok(_) => Ok(true),
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            Err(error) => Err(failure("write", address, &error)),
        }
    }

    pub fn delete(&self, address: &str) -> Result<()> {
        let place = self.place(address, Durability::Scratch)?;
        place.find("delete", place.store.delete(&place.path)).map(drop)
    }

    /// Deletes a folder with all that is in it.
    pub fn delete_folder(&self, folder: &str) -> Result<()> {
        if !is_local(folder) {
            let place = self.place(folder, Durability::Scratch)?;
            let files = Box::pin(place.store.list(Some(&place.path)).map_ok(|meta| meta.location));
            return place
                .find("delete", place.store.delete_stream(files).try_collect::<Vec<_>>())
                .map(drop);
        }
        match std::fs::remove_dir_all(folder) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(failure("delete", folder, &error)),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_does_not_return_is_noticed() {
        let folder = tempfile::tempdir().unwrap();
        let pipe = folder.path().join("pipe").to_str().unwrap().to_owned();
        assert!(
            std::process::Command::new("mkfifo")
                .arg(&pipe)
                .status()
                .unwrap()
                .success()
        );
        std::thread::scope(|scope| {
            // Opening a named pipe blocks until it has a writer.
            scope.spawn(|| Storage::default().pin(&pipe));
            while local_call_older_than(Duration::from_millis(20)).as_ref() != Some(&pipe) {
                std::thread::yield_now();
            }
            std::fs::write(&pipe, "").unwrap();
        });
        assert_eq!(local_call_older_than(Duration::ZERO), None);
    }
}
