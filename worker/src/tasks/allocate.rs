//! Allocate: find where a budget runs out, over all the rows that are scored.

use policyjob_learn::budget::{Bids, Cutoff, Narrowed, Offers, Window};

use super::{Context, Made, expected};
use crate::failure::Result;
use crate::output::work::Name;
use crate::protocol::{decode, encode};
use crate::task::Output;

pub fn price(context: &Context, split: u32) -> Result<Made> {
    let policy = context.policy()?;
    let (mut ladder, mut offers) = (policy.0.ladder(), Offers::default());
    let rows = context.score_split(split, |_, scored| {
        for (row, &hash) in scored.tie_hashes.iter().enumerate() {
            ladder.climb(|arm| scored.scores[arm][row].into());
            let place = (split, offers.rows as u32);
            offers
                .upgrades
                .extend(ladder.upgrades.iter().map(|upgrade| (upgrade.key(hash, place), upgrade.from, upgrade.to)));
            offers.rows += 1;
        }
        Ok(())
    })?;
    Ok(Made { rows, ..Made::blocks(vec![encode(&offers)?]) })
}

pub fn bid(context: &Context, window: &Window) -> Result<Made> {
    let bids = Bids::of(&decode(&context.get_one(0)?)?, &context.policy()?.0.decision().costs, window);
    Ok(Made::blocks(vec![encode(&bids)?]))
}

pub fn narrow(context: &Context, window: &Window) -> Result<Made> {
    let ((policy, _), mut bids) = (&*context.policy()?, Bids::default());
    context.merge(0, |part| bids.merge(part))?;
    let cheapest = policy.decision().costs[policy.ladder().arms[0].index()];
    Ok(match bids.narrow(window, *expected(&context.executor.job.prices.budget)?, cheapest)? {
        Narrowed::To(window) => Output::Window(window),
        Narrowed::Found(cutoff) => context.work().save(Name::Cutoff, &cutoff).map(|()| Output::Done)?,
    }
    .into())
}

impl Context<'_> {
    pub(super) fn cutoff(&self) -> Result<Option<Cutoff>> {
        self.executor.job.prices.budget.map(|_| Ok(*self.file(Name::Cutoff)?)).transpose()
    }
}
