//! Files on a disk or in an object store, behind blocking calls with errors that name the path.
//!
//! An address is an absolute local path or a URL. Credentials come from the environment, never from an address.

mod address;
mod blocking;
mod errors;

use std::collections::HashMap;
use std::error::Error;
use std::io::ErrorKind;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::http::HttpBuilder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ClientOptions, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use parking_lot::Mutex;
use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};
use serde::{Deserialize, Serialize};

use self::address::AddressParts;
pub use self::address::is_local;
pub use self::blocking::local_call_older_than;
use self::errors::{failure, is_missing};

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

/// A client for the store at `root`.
fn connect(root: &str, durability: Durability) -> object_store::Result<Arc<dyn ObjectStore>> {
    let scheme = root.split_once("://").map(|(scheme, _)| scheme);
    Ok(match scheme {
        None => Arc::new(LocalFileSystem::new().with_fsync(durability == Durability::Lasting)),
        Some("s3") => Arc::new(AmazonS3Builder::from_env().with_url(root).build()?),
        Some("gs") => Arc::new(GoogleCloudStorageBuilder::from_env().with_url(root).build()?),
        Some("az") => Arc::new(MicrosoftAzureBuilder::from_env().with_url(root).build()?),
        Some(_) => {
            let options = ClientOptions::new().with_allow_http(true);
            Arc::new(HttpBuilder::new().with_url(root).with_client_options(options).build()?)
        }
    })
}

/// A file or folder, ready for calls.
struct StoreLocation<'a> {
    address: &'a str,
    store: Arc<dyn ObjectStore>,
    path: Path,
}

impl StoreLocation<'_> {
    fn wait<T>(&self, call: impl Future<Output = object_store::Result<T>>) -> object_store::Result<T> {
        blocking::wait(self.address, call)
    }

    /// The call's result, or `None` if there is no such file. `action` is the verb for a message.
    fn if_found<T>(&self, action: &str, call: impl Future<Output = object_store::Result<T>>) -> Result<Option<T>> {
        match self.wait(call) {
            Ok(found) => Ok(Some(found)),
            Err(error) if is_missing(&error) => Ok(None),
            Err(error) => Err(failure(action, self.address, &error)),
        }
    }

    /// The version of a file that a listing of this folder has found.
    fn pin_listed(&self, meta: ObjectMeta) -> Pinned {
        let root = AddressParts::of(self.address).root;
        Pinned {
            address: format!("{root}/{}", meta.location),
            size: meta.size,
            version: meta.e_tag,
        }
    }
}

/// Clients, by their store's root and the durability of their writes.
type StoreClients = HashMap<(String, Durability), Arc<dyn ObjectStore>>;

/// Access to every store. Clones share their clients and their count of bytes.
#[derive(Clone, Default)]
pub struct Storage {
    stores: Arc<Mutex<StoreClients>>,
    bytes_read: Arc<AtomicU64>,
}

impl Storage {
    /// The same storage, with a count of its own.
    pub(crate) fn counting(&self) -> Self {
        Self {
            stores: self.stores.clone(),
            bytes_read: Arc::default(),
        }
    }

    /// The bytes that [`Self::read_range`] has fetched.
    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }

    /// The client for the store at `root`, which is made when it is first needed.
    fn client(&self, root: &str, durability: Durability) -> object_store::Result<Arc<dyn ObjectStore>> {
        // Only the local disk has writes that need not last.
        let durability = if root.is_empty() {
            durability
        } else {
            Durability::Lasting
        };
        let key = (root.to_owned(), durability);

        let mut stores = self.stores.lock();
        if let Some(store) = stores.get(&key) {
            return Ok(store.clone());
        }
        let store = connect(root, durability)?;
        stores.insert(key, store.clone());
        Ok(store)
    }

    fn locate<'a>(&self, address: &'a str, durability: Durability) -> Result<StoreLocation<'a>> {
        let unusable = |error: &dyn Error| Failure::Invalid(format!("cannot use the path {address}: {error}"));
        let parts = AddressParts::of(address);
        let path = parts.object_path().map_err(|error| unusable(&error))?;
        let store = self.client(parts.root, durability).map_err(|error| unusable(&error))?;
        Ok(StoreLocation { address, store, path })
    }

    /// The current version of a file, if there is one.
    pub fn pin(&self, address: &str) -> Result<Option<Pinned>> {
        let location = self.locate(address, Durability::Scratch)?;
        if location.path.is_root() {
            return Ok(None);
        }

        let meta = location.if_found("read", location.store.head(&location.path))?;
        Ok(meta.map(|meta| Pinned {
            address: address.into(),
            size: meta.size,
            version: meta.e_tag,
        }))
    }

    /// Every file below a folder, in name order.
    pub(crate) fn list(&self, folder: &str) -> Result<Vec<Pinned>> {
        let location = self.locate(folder, Durability::Scratch)?;
        let list = async { location.store.list(Some(&location.path)).try_collect().await };
        let listed: Vec<ObjectMeta> = location.if_found("list", list)?.unwrap_or_default();

        let mut files: Vec<Pinned> = listed.into_iter().map(|meta| location.pin_listed(meta)).collect();
        files.sort_by(|a, b| a.address.cmp(&b.address));
        Ok(files)
    }

    /// A whole file, if there is one.
    pub fn read(&self, address: &str) -> Result<Option<Bytes>> {
        let location = self.locate(address, Durability::Scratch)?;
        let get = async { location.store.get(&location.path).await?.bytes().await };
        location.if_found("read", get)
    }

    /// Part of a file, provided that it is still the pinned version.
    pub(crate) fn read_range(&self, file: &Pinned, range: Range<u64>) -> Result<Bytes> {
        if range.start > range.end || range.end > file.size {
            refuse!("{} is damaged: it refers to bytes past its end", file.address);
        }
        if range.is_empty() {
            return Ok(Bytes::new());
        }

        let location = self.locate(&file.address, Durability::Scratch)?;
        self.bytes_read.fetch_add(range.end - range.start, Ordering::Relaxed);
        let options = GetOptions {
            if_match: file.version.clone(),
            range: Some(range.into()),
            ..GetOptions::default()
        };
        let get = async { location.store.get_opts(&location.path, options).await?.bytes().await };
        match location.wait(get) {
            Ok(bytes) => Ok(bytes),
            Err(object_store::Error::Precondition { .. } | object_store::Error::NotFound { .. }) => Err(file.changed()),
            Err(error) => Err(failure("read", &file.address, &error)),
        }
    }

    /// Writes a file whole, in place of any that is there.
    pub fn replace(&self, address: &str, content: Bytes, durability: Durability) -> Result<()> {
        let location = self.locate(address, durability)?;
        let put = location.store.put(&location.path, content.into());
        match location.wait(put) {
            Ok(_) => Ok(()),
            Err(error) => Err(failure("write", address, &error)),
        }
    }

    /// Writes a file whole unless one is there, and says whether it did.
    pub fn create(&self, address: &str, content: Bytes) -> Result<bool> {
        let location = self.locate(address, Durability::Lasting)?;
        let put = location
            .store
            .put_opts(&location.path, content.into(), PutMode::Create.into());
        match location.wait(put) {
            Ok(_) => Ok(true),
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            Err(error) => Err(failure("write", address, &error)),
        }
    }

    /// Deletes a file, if there is one.
    pub fn delete(&self, address: &str) -> Result<()> {
        let location = self.locate(address, Durability::Scratch)?;
        location.if_found("delete", location.store.delete(&location.path))?;
        Ok(())
    }

    /// Deletes a folder with all that is in it.
    pub(crate) fn delete_folder(&self, folder: &str) -> Result<()> {
        if is_local(folder) {
            return match std::fs::remove_dir_all(folder) {
                Err(error) if error.kind() != ErrorKind::NotFound => Err(failure("delete", folder, &error)),
                _ => Ok(()),
            };
        }

        let location = self.locate(folder, Durability::Scratch)?;
        let files = location.store.list(Some(&location.path)).map_ok(|meta| meta.location);
        let delete = location.store.delete_stream(Box::pin(files)).try_collect::<Vec<_>>();
        location.if_found("delete", delete)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_call_that_does_not_return_is_noticed() {
        let folder = tempfile::tempdir().unwrap();
        let pipe = folder.path().join("pipe").to_str().unwrap().to_owned();
        assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());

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
