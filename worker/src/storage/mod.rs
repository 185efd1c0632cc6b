//! Files on a disk, in an object store or in memory, behind blocking calls with errors that name the path.
//!
//! An address is an absolute local path or a URL. Credentials come from the environment, never from an address.

mod address;
mod blocking;
mod clients;
mod disk;
mod errors;
mod memory;

use std::collections::HashMap;
use std::error::Error;
use std::io::ErrorKind;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use parking_lot::Mutex;
use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};
use serde::{Deserialize, Serialize};

use self::address::AddressParts;
pub use self::address::is_local;
pub(crate) use self::address::{address_of_url, folder_url};
pub use self::blocking::local_call_older_than;
use self::blocking::watch_disk;
use self::clients::{ClientUse, connect};
pub(crate) use self::errors::failure;
use self::errors::{is_missing, may_lack_links};
pub use self::memory::{DataFrame, MemoryFolder};
pub(crate) use self::memory::{FrameSlice, frame_at};

/// One version of a file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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

/// A file, and when it was last written.
pub(crate) struct DatedFile {
    pub address: String,
    pub modified: SystemTime,
}

/// Whether a write must outlast a power cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Durability {
    Lasting,
    Scratch,
}

/// An ETag without its quotes, which Azure gives in the answer to a HEAD and not in a listing.
fn version_of(meta: &ObjectMeta) -> Option<String> {
    meta.e_tag.as_ref().map(|tag| tag.replace('"', ""))
}

/// The ETag that a read must match. A weak one matches nothing, so it is only compared afterwards.
fn if_match(file: &Pinned) -> Option<String> {
    let strong = file.version.as_ref().filter(|version| !version.starts_with("W/"))?;
    Some(format!("\"{strong}\""))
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

    fn list(&self) -> Result<Vec<ObjectMeta>> {
        let list = async { self.store.list(Some(&self.path)).try_collect().await };
        Ok(self.if_found("list", list)?.unwrap_or_default())
    }

    /// The version of a file that a listing of this folder has found.
    fn pin_listed(&self, meta: ObjectMeta) -> Pinned {
        let root = AddressParts::of(self.address).root;
        Pinned {
            address: format!("{root}/{}", meta.location),
            size: meta.size,
            version: version_of(&meta),
        }
    }
}

/// Clients, by their store's root and their use.
type StoreClients = HashMap<(String, ClientUse), Arc<dyn ObjectStore>>;

/// A client of its own for the store that holds `address`, for a library that runs its own calls.
pub(crate) fn separate_client(address: &str) -> Result<Arc<dyn ObjectStore>> {
    connect(AddressParts::of(address).root, ClientUse::Read).map_err(|error| unusable(address, &error))
}

fn unusable(address: &str, error: &dyn Error) -> Failure {
    Failure::Invalid(format!("cannot use the path {address}: {error}"))
}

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
    fn client(&self, root: &str, purpose: ClientUse) -> object_store::Result<Arc<dyn ObjectStore>> {
        // Only the local disk has writes that need not last.
        let purpose = match purpose {
            ClientUse::Write(_) if !root.is_empty() => ClientUse::Write(Durability::Lasting),
            other => other,
        };
        let key = (root.to_owned(), purpose);

        let mut stores = self.stores.lock();
        if let Some(store) = stores.get(&key) {
            return Ok(store.clone());
        }
        let store = connect(root, purpose)?;
        stores.insert(key, store.clone());
        Ok(store)
    }

    fn locate<'a>(&self, address: &'a str, purpose: ClientUse) -> Result<StoreLocation<'a>> {
        let parts = AddressParts::of(address);
        let path = parts.object_path().map_err(|error| unusable(address, &error))?;
        let store = self
            .client(parts.root, purpose)
            .map_err(|error| unusable(address, &error))?;
        Ok(StoreLocation { address, store, path })
    }

    /// The current version of a file, if there is one.
    pub fn pin(&self, address: &str) -> Result<Option<Pinned>> {
        if is_local(address) {
            return watch_disk(address, || disk::pin(address));
        }
        let location = self.locate(address, ClientUse::Read)?;
        if location.path.is_root() {
            return Ok(None);
        }

        let meta = location.if_found("read", location.store.head(&location.path))?;
        Ok(meta.map(|meta| Pinned {
            address: address.into(),
            size: meta.size,
            version: version_of(&meta),
        }))
    }

    /// Every file below a folder, in name order.
    pub(crate) fn list(&self, folder: &str) -> Result<Vec<Pinned>> {
        let mut files = if is_local(folder) {
            watch_disk(folder, || disk::list(folder))?
        } else {
            let location = self.locate(folder, ClientUse::Read)?;
            let listed = location.list()?;
            listed.into_iter().map(|meta| location.pin_listed(meta)).collect()
        };
        files.sort_by(|a, b| a.address.cmp(&b.address));
        Ok(files)
    }

    /// Every file below a folder, with its time.
    pub(crate) fn list_dated(&self, folder: &str) -> Result<Vec<DatedFile>> {
        if is_local(folder) {
            return watch_disk(folder, || disk::list_dated(folder));
        }
        let location = self.locate(folder, ClientUse::Read)?;
        let dated = |meta: ObjectMeta| DatedFile {
            modified: meta.last_modified.into(),
            address: location.pin_listed(meta).address,
        };
        Ok(location.list()?.into_iter().map(dated).collect())
    }

    /// A whole file, if there is one.
    pub fn read(&self, address: &str) -> Result<Option<Bytes>> {
        let location = self.locate(address, ClientUse::Read)?;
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

        self.bytes_read.fetch_add(range.end - range.start, Ordering::Relaxed);
        if is_local(&file.address) {
            return watch_disk(&file.address, || disk::read_range(file, range));
        }

        let location = self.locate(&file.address, ClientUse::Read)?;
        let options = GetOptions {
            if_match: if_match(file),
            range: Some(range.into()),
            ..GetOptions::default()
        };
        let get = async {
            let answer = location.store.get_opts(&location.path, options).await?;
            Ok((answer.meta.clone(), answer.bytes().await?))
        };
        // A server that compresses may call one tag weak in one answer and strong in another.
        let opaque = |version: &Option<String>| Some(version.as_ref()?.trim_start_matches("W/").to_owned());
        match location.wait(get) {
            Ok((meta, _)) if meta.size != file.size => Err(file.changed()),
            Ok((meta, bytes)) => match (opaque(&version_of(&meta)), opaque(&file.version)) {
                (Some(found), Some(pinned)) if found != pinned => Err(file.changed()),
                _ => Ok(bytes),
            },
            Err(object_store::Error::Precondition { .. } | object_store::Error::NotFound { .. }) => Err(file.changed()),
            Err(error) => Err(failure("read", &file.address, &error)),
        }
    }

    /// Writes a file whole, in place of any that is there.
    pub fn replace(&self, address: &str, content: Bytes, durability: Durability) -> Result<()> {
        let location = self.locate(address, ClientUse::Write(durability))?;
        let put = location.store.put(&location.path, content.into());
        match location.wait(put) {
            Ok(_) => Ok(()),
            Err(error) => Err(failure("write", address, &error)),
        }
    }

    /// Writes a file whole unless one is there, and says whether it did.
    pub fn create(&self, address: &str, content: Bytes) -> Result<bool> {
        let location = self.locate(address, ClientUse::Write(Durability::Lasting))?;
        let put = location
            .store
            .put_opts(&location.path, content.clone().into(), PutMode::Create.into());
        match location.wait(put) {
            Ok(_) => Ok(true),
            // S3 says the same of another write that is under way, and may yet fail.
            Err(object_store::Error::AlreadyExists { .. }) if !is_local(address) && self.pin(address)?.is_none() => {
                Err(Failure::Outage(format!(
                    "cannot write {address}: another write is under way"
                )))
            }
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            // Of two attempts that race here the last one stands, and each writes a whole file.
            Err(error) if is_local(address) && may_lack_links(&error) => match self.pin(address)? {
                Some(_) => Ok(false),
                None => self.replace(address, content, Durability::Lasting).map(|()| true),
            },
            Err(error) => Err(failure("write", address, &error)),
        }
    }

    /// Deletes files that are below `folder`, or were.
    pub(crate) fn delete_files(&self, folder: &str, addresses: &[String]) -> Result<()> {
        let location = self.locate(folder, ClientUse::Read)?;
        let mut paths = Vec::new();
        for address in addresses {
            if !is_local(address) {
                paths.push(Ok(self.locate(address, ClientUse::Read)?.path));
            } else if let Err(error) = std::fs::remove_file(address)
                && error.kind() != ErrorKind::NotFound
            {
                return Err(failure("delete", address, &error));
            }
        }
        let deletes = location.store.delete_stream(futures::stream::iter(paths).boxed());
        let deleted = location.wait(deletes.collect::<Vec<_>>().map(Ok));
        match deleted
            .into_iter()
            .flatten()
            .filter_map(Result::err)
            .find(|error| !is_missing(error))
        {
            Some(error) => Err(failure("delete", folder, &error)),
            None => Ok(()),
        }
    }

    /// Deletes a folder with all that is in it.
    pub(crate) fn delete_folder(&self, folder: &str) -> Result<()> {
        if is_local(folder) {
            return match std::fs::remove_dir_all(folder) {
                Err(error) if error.kind() != ErrorKind::NotFound => Err(failure("delete", folder, &error)),
                _ => Ok(()),
            };
        }

        let location = self.locate(folder, ClientUse::Read)?;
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
        // Other tests of this process may be in calls of their own.
        assert_ne!(local_call_older_than(Duration::ZERO), Some(pipe));
    }
}
