//! Which worker holds which blocks.
//!
//! Each block has one *home*, and a home's blocks are its *portion*. A step of training is one task for each portion.
//! Portions change only when workers come or go, and then as few blocks move as will even them out.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use policyjob_protocol::blocks::{BlockSet, DivisionId, Portion};
use policyjob_protocol::task::BlockUse;

use super::graph::TaskId;
use super::workers::MAX_SLOTS;
use crate::Time;
use crate::driver::event::{Arrival, Shortage, WorkerId};
use crate::plan::layout::{BlockLayout, WorkerSize};

/// The blocks that the job is working on.
struct Division {
    id: DivisionId,
    layout: BlockLayout,
    /// By block, once all are done.
    gathers: Arc<[TaskId]>,
    opened: Time,
    /// When blocks last changed their home.
    moved: Time,
}

#[derive(Default)]
struct Holder {
    /// Whether it may be a home.
    is_available: bool,
    portion: BlockSet,
    /// What it has shown that it has, and has not been told to drop.
    held: BlockSet,
    /// How many of each booster's rounds it knows.
    rounds: BTreeMap<u16, u32>,
}

#[derive(Default)]
pub(crate) struct Holdings {
    division: Option<Division>,
    divisions_opened: u32,
    holders: BTreeMap<WorkerId, Holder>,
    /// That of the latest worker. A job's workers are all alike.
    size: Option<WorkerSize>,
    /// Whether the homes must be chosen again.
    is_stale: bool,
    /// The homes' portions, or the last ones while there is no home.
    portions: Vec<BlockSet>,
    /// Blocks that their home does not hold yet. Whoever has one keeps it.
    in_transit: BlockSet,
    /// Those that are being fitted.
    pub boosters: BTreeSet<u16>,
    /// Whether models are being fitted, which is when the job needs its homes.
    pub is_training: bool,
}

/// Shares `blocks` out evenly. Each of `portions` keeps as much of what it has as it can.
fn even_out(portions: &mut [&mut BlockSet], blocks: u32) {
    portions.sort_by_key(|portion| Reverse(portion.len()));
    let homes = portions.len() as u32;
    let share = |place: u32| blocks / homes + u32::from(place < blocks % homes);

    let mut homeless = BlockSet::from(0..blocks);
    for (place, portion) in (0..).zip(&mut *portions) {
        **portion = portion.iter().take(share(place) as usize).collect();
        homeless = &homeless - portion;
    }
    let mut homeless = homeless.iter();
    for (place, portion) in (0..).zip(portions) {
        let lacking = share(place) - portion.len();
        portion.add(&homeless.by_ref().take(lacking as usize).collect());
    }
}

impl Holdings {
    pub fn join(&mut self, id: WorkerId, arrival: &Arrival) {
        self.size = Some(WorkerSize {
            threads: arrival.slots.clamp(1, MAX_SLOTS),
            cache_bytes: arrival.cache_bytes,
        });
        self.holders.insert(id, Holder::default());
        self.set_available(id, true);
    }

    pub fn leave(&mut self, id: WorkerId) {
        self.is_stale |= self.holders.remove(&id).is_some();
    }

    pub fn set_available(&mut self, id: WorkerId, is_available: bool) {
        if let Some(holder) = self.holders.get_mut(&id) {
            self.is_stale |= holder.is_available != is_available;
            holder.is_available = is_available;
        }
    }

    /// Starts on new blocks, and forgets any earlier ones.
    pub fn open(&mut self, layout: BlockLayout, now: Time) {
        self.close();
        self.divisions_opened += 1;
        self.division = Some(Division {
            id: DivisionId(self.divisions_opened),
            layout,
            gathers: Arc::default(),
            opened: now,
            moved: now,
        });
        self.portions = vec![(0..layout.blocks).into()];
        self.is_stale = true;
    }

    pub fn close(&mut self) {
        self.division = None;
        self.is_training = false;
        self.boosters.clear();
        for holder in self.holders.values_mut() {
            *holder = Holder {
                is_available: holder.is_available,
                ..Holder::default()
            };
        }
    }

    pub fn set_gathers(&mut self, gathers: Arc<[TaskId]>) {
        if let Some(division) = &mut self.division {
            division.gathers = gathers;
        }
    }

    pub fn gathers(&self) -> Arc<[TaskId]> {
        self.division
            .as_ref()
            .map_or_else(Arc::default, |division| division.gathers.clone())
    }

    /// Chooses the homes again, if workers have come or gone.
    pub fn rebalance(&mut self, now: Time) {
        let (Some(division), Some(size)) = (&mut self.division, self.size) else {
            return;
        };
        if !std::mem::take(&mut self.is_stale) {
            return;
        }
        let mut candidates: Vec<&mut Holder> = self.holders.values_mut().collect();
        candidates.sort_by_key(|holder| (!holder.is_available, holder.portion.is_empty()));
        let available = candidates.iter().filter(|holder| holder.is_available).count();
        let (homes, others) = candidates.split_at_mut(available.min(division.layout.workers(size) as usize));
        for holder in others {
            holder.portion = BlockSet::default();
        }

        if !homes.is_empty() {
            let mut portions: Vec<_> = homes.iter_mut().map(|home| &mut home.portion).collect();
            even_out(&mut portions, division.layout.blocks);
            self.portions = homes.iter().map(|home| home.portion.clone()).collect();
        }
        division.moved = now;
        self.in_transit = (0..division.layout.blocks).into();
        for holder in self.holders.values() {
            self.in_transit = &self.in_transit - &(&holder.portion & &holder.held);
        }
    }

    pub fn portions(&self) -> &[BlockSet] {
        &self.portions
    }

    /// The threads of all homes.
    pub fn threads(&self) -> usize {
        self.portions.len() * self.size.map_or(1, |size| size.threads as usize)
    }

    pub fn home(&self, block: u32) -> Option<WorkerId> {
        let home = self.holders.iter().find(|(_, holder)| holder.portion.contains(block));
        home.map(|(&id, _)| id)
    }

    pub fn is_home(&self, id: WorkerId) -> bool {
        self.holders.get(&id).is_some_and(|holder| !holder.portion.is_empty())
    }

    /// An available worker that has a block.
    pub fn holder(&self, block: u32) -> Option<WorkerId> {
        let has_block = |holder: &Holder| holder.is_available && holder.held.contains(block);
        let holder = self.holders.iter().find(|(_, holder)| has_block(holder));
        holder.map(|(&id, _)| id)
    }

    /// Those of `blocks` that a worker would have to fetch.
    pub fn lacking(&self, id: WorkerId, blocks: &BlockSet) -> BlockSet {
        match self.holders.get(&id) {
            Some(holder) => blocks - &holder.held,
            None => blocks.clone(),
        }
    }

    pub fn known_rounds(&self, id: WorkerId, booster: u16) -> u32 {
        let rounds = self.holders.get(&id).and_then(|holder| holder.rounds.get(&booster));
        rounds.copied().unwrap_or(0)
    }

    /// What to tell a worker of a task on `blocks`, as far as that is known here. It is `busy_with` those of its other tasks.
    pub fn assign(&mut self, id: WorkerId, blocks: &BlockSet, busy_with: &BlockSet) -> Option<BlockUse> {
        let division = self.division.as_ref()?;
        let holder = self.holders.get_mut(&id)?;
        let mut kept = &holder.portion | busy_with;
        if division.layout.is_small {
            kept.add(&holder.held);
        } else {
            kept.add(&(&holder.held & &self.in_transit));
            holder.held = &holder.held & &(&kept | blocks);
        }
        Some(BlockUse {
            division: division.id,
            portion: Portion {
                blocks: blocks.clone(),
                out_of: division.layout.blocks,
            },
            is_step: false,
            sources: BTreeMap::new(),
            also_kept: &kept - blocks,
            boosters: self.boosters.iter().copied().collect(),
        })
    }

    /// Notes that a worker has done a task on some blocks, and perhaps after so many rounds of a booster.
    pub fn confirm(&mut self, id: WorkerId, blocks: &BlockSet, rounds: Option<(u16, u32)>) {
        let Some(holder) = self.holders.get_mut(&id) else {
            return;
        };
        if holder.held != *blocks {
            holder.held.add(blocks);
        }
        if !self.in_transit.is_empty() {
            self.in_transit = &self.in_transit - &(&holder.portion & blocks);
        }
        holder.rounds.extend(rounds);
    }

    /// Takes nothing for granted of a worker any more.
    pub fn doubt(&mut self, id: WorkerId) {
        if let Some(holder) = self.holders.get_mut(&id) {
            holder.held = BlockSet::default();
            holder.rounds.clear();
            self.in_transit.add(&holder.portion);
        }
    }

    /// The longest that a new home could need to replay what was done to its blocks before they moved.
    pub fn replay_time(&self) -> Time {
        self.division
            .as_ref()
            .map_or(Time::ZERO, |division| division.moved - division.opened)
    }

    /// The threads of the workers that training can use. None if that goes by its waiting tasks.
    pub fn wanted_threads(&self) -> Option<usize> {
        let layout = self.division.as_ref()?.layout;
        let size = self.size?;
        (self.is_training && !layout.is_small).then(|| layout.workers(size) as usize * size.threads as usize)
    }

    /// None if all the caches together can hold the rows that are trained on.
    pub fn shortage(&self) -> Option<Shortage> {
        let needed = self.division.as_ref().filter(|_| self.is_training)?.layout.cached_bytes;
        let held = self.size?.cache_bytes.saturating_mul(self.holders.len() as u64);
        (held < needed).then_some(Shortage { needed, held })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn evened(mut portions: Vec<BlockSet>, blocks: u32) -> Vec<Vec<u32>> {
        even_out(&mut Vec::from_iter(&mut portions), blocks);
        portions.iter().map(|portion| portion.iter().collect()).collect()
    }

    #[test]
    fn only_the_blocks_that_must_move_do() {
        let joined = vec![(0..4).into(), (4..7).into(), BlockSet::default()];
        assert_eq!(evened(joined, 7), [vec![0, 1, 2], vec![4, 5], vec![3, 6]]);
        let left = vec![(0..2).into(), (5..7).into()];
        assert_eq!(evened(left, 7), [vec![0, 1, 2, 3], vec![4, 5, 6]]);
    }
}
