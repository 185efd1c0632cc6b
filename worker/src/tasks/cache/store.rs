//! Values that stay in memory up to a budget, and past it in files.
//!
//! Training passes over the same values again and again. A cache that evicts the least recently used would then miss
//! every time, so none is built on here. What has found room keeps it, unless a value of a higher rank needs it, and the
//! time that is lost grows only with the share that does not fit.

use std::any::Any;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use policyjob_protocol::checksum;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::wire::{decode, encode};
use policyjob_shuffle::quota::{ByteQuota, Charge};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::TempPath;

const FILE_PREFIX: &str = "spilled-";

/// A value that can be kept.
pub(crate) trait Part: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The memory that it takes.
    fn bytes(&self) -> usize;
}

/// A key. Their order must follow their ranks.
pub(super) trait Ranked: Copy + Ord {
    fn rank(&self) -> u8;
}

/// A [`Part`] of any type.
trait AnyPart: Any + Send + Sync {
    fn encoded(&self) -> Result<Vec<u8>>;
}

impl<T: Part> AnyPart for T {
    fn encoded(&self) -> Result<Vec<u8>> {
        encode(self)
    }
}

struct InMemory {
    value: Arc<dyn AnyPart>,
    charge: Charge,
}

impl InMemory {
    fn value<T: Part>(&self) -> Result<Arc<T>> {
        let value: Arc<dyn Any + Send + Sync> = self.value.clone();
        value.downcast().map_err(|_| Failure::bug("a part has another type"))
    }
}

/// Where one value is. It is locked while the value is made, so that a second thread waits and does not make it too.
#[derive(Default)]
struct PartSlot {
    memory: Option<InMemory>,
    /// It stays when the value is loaded, so that what never changes is written once.
    file: Option<TempPath>,
}

pub(super) struct PartStore<K> {
    budget: ByteQuota,
    folder: PathBuf,
    slots: Mutex<BTreeMap<K, Arc<Mutex<PartSlot>>>>,
}

impl<K: Ranked> PartStore<K> {
    pub fn new(budget: usize, folder: PathBuf) -> Self {
        Self {
            budget: ByteQuota::new(budget as u64),
            folder,
            slots: Mutex::default(),
        }
    }

    pub fn get<T: Part>(&self, key: K, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let slot = self.slots.lock().entry(key).or_default().clone();
        let mut slot = slot.lock();
        if let Some(held) = &slot.memory {
            return held.value();
        }
        let value = Arc::new(load(&mut slot).map_or_else(make, Ok)?);
        self.keep(key, &mut slot, value.clone())?;
        Ok(value)
    }

    /// For a key that [`Self::get`] is never used with. If `change` fails, the value is dropped.
    pub fn change<T: Part, U>(
        &self,
        key: K,
        make: impl FnOnce() -> Result<T>,
        change: impl FnOnce(&mut T) -> Result<U>,
    ) -> Result<U> {
        let slot = self.slots.lock().entry(key).or_default().clone();
        let mut slot = slot.lock();
        // Its room stays taken meanwhile, or another value would move in.
        let (mut value, charge) = match slot.memory.take() {
            Some(held) => {
                let value = held.value::<T>()?;
                drop(held.value);
                (value, Some(held.charge))
            }
            None => (Arc::new(load(&mut slot).map_or_else(make, Ok)?), None),
        };
        slot.file = None;
        let outcome = change(Arc::get_mut(&mut value).ok_or_else(|| Failure::bug("a part is shared"))?)?;
        drop(charge);
        self.keep(key, &mut slot, value)?;
        Ok(outcome)
    }

    pub fn remove(&self, key: K) {
        self.slots.lock().remove(&key);
    }

    pub fn retain(&self, is_kept: impl Fn(&K) -> bool) {
        self.slots.lock().retain(|key, _| is_kept(key));
    }

    fn keep<T: Part>(&self, key: K, slot: &mut PartSlot, value: Arc<T>) -> Result<()> {
        match self.make_room(key, value.bytes() as u64)? {
            Some(charge) => slot.memory = Some(InMemory { value, charge }),
            None => self.write(slot, &*value)?,
        }
        Ok(())
    }

    /// Spills values of a lower rank, the lowest first, until there is room. None if there never is.
    fn make_room(&self, key: K, bytes: u64) -> Result<Option<Charge>> {
        let mut charge = self.budget.charge();
        if charge.try_grow(bytes) {
            return Ok(Some(charge));
        }
        let lower: Vec<_> = {
            let slots = self.slots.lock();
            let lower = slots.iter().take_while(|(other, _)| other.rank() < key.rank());
            lower.map(|(_, slot)| slot.clone()).collect()
        };
        // One that is locked is in use, perhaps by this thread.
        for mut slot in lower.iter().filter_map(|slot| slot.try_lock()) {
            if let Some(value) = slot.memory.as_ref().map(|held| held.value.clone()) {
                self.write(&mut slot, &*value)?;
                slot.memory = None;
                if charge.try_grow(bytes) {
                    return Ok(Some(charge));
                }
            }
        }
        Ok(None)
    }

    fn write(&self, slot: &mut PartSlot, value: &dyn AnyPart) -> Result<()> {
        if slot.file.is_some() {
            return Ok(());
        }
        let content = checksum::append(value.encoded()?);
        let written = tempfile::Builder::new()
            .prefix(FILE_PREFIX)
            .tempfile_in(&self.folder)
            .and_then(|mut file| file.write_all(&content).map(|()| file.into_temp_path()));
        slot.file = Some(written.map_err(|error| {
            let folder = self.folder.display();
            Failure::Fault(format!(
                "the rows fit neither the worker's memory nor {folder}: {error}"
            ))
        })?);
        Ok(())
    }
}

/// The value in a slot's file. A file that is gone or damaged is forgotten, so the value is made again.
fn load<T: Part>(slot: &mut PartSlot) -> Option<T> {
    let file = slot.file.take()?;
    let content = checksum::verify(&std::fs::read(&file).ok()?.into())?;
    let value = decode(&content).ok()?;
    slot.file = Some(file);
    Some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A rank and a number.
    impl Ranked for (u8, u8) {
        fn rank(&self) -> u8 {
            self.0
        }
    }

    impl Part for String {
        fn bytes(&self) -> usize {
            self.len()
        }
    }

    fn in_memory(store: &PartStore<(u8, u8)>) -> Vec<(u8, u8)> {
        let slots = store.slots.lock();
        let held = slots.iter().filter(|(_, slot)| slot.lock().memory.is_some());
        held.map(|(&key, _)| key).collect()
    }

    fn never() -> Result<String> {
        panic!("it was made again")
    }

    #[test]
    fn what_has_room_keeps_it_until_a_higher_rank_needs_it() {
        let folder = tempfile::tempdir().unwrap();
        let store = PartStore::new(10, folder.path().into());
        for number in 0..3 {
            store.get((1, number), || Ok(format!("row{number}"))).unwrap();
        }
        assert_eq!(*store.get((1, 2), never).unwrap(), "row2");
        assert_eq!(in_memory(&store), [(1, 0), (1, 1)]);

        store.get((2, 0), || Ok(String::from("high"))).unwrap();
        assert_eq!(*store.get((1, 0), never).unwrap(), "row0");
        assert_eq!(in_memory(&store), [(1, 1), (2, 0)]);

        store.retain(|_| false);
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
    }

    #[test]
    fn a_change_to_a_spilled_value_lasts_and_a_damaged_file_is_made_again() {
        let folder = tempfile::tempdir().unwrap();
        let store = PartStore::new(0, folder.path().into());
        let grow = || {
            let append = |text: &mut String| {
                text.push('x');
                Ok(text.clone())
            };
            store.change((1, 0), || Ok(String::new()), append).unwrap()
        };
        assert_eq!([grow(), grow()], ["x", "xx"]);

        let file = std::fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap();
        std::fs::write(file.path(), "damaged content").unwrap();
        assert_eq!(grow(), "x");
    }
}
