//! The search for an `OptimalTree` of depth 2, one root feature to a task.

use policyjob_learn::boost::Target;
use policyjob_learn::drawn::Drawn;
use policyjob_learn::histogram::Histogram;
use policyjob_learn::histogram::packed::Reader;
use policyjob_learn::optimal::Rooted;
use policyjob_learn::search::Searcher;

use super::{Context, Made};
use crate::failure::Result;
use crate::task::Output;

/// Makes one block for each feature, which has a node for each bin of the root.
pub fn count(context: &Context, root: usize) -> Result<Made> {
    let (contract, block, labels) = (&context.experiment()?.contract, &*context.training_rows()?, context.quantised()?);
    let mut by_bin = vec![Vec::new(); contract.features[root].bins()];
    (0..).zip(block.columns().column(root)).for_each(|(row, &bin)| by_bin[usize::from(bin)].push(row));
    let groups: Vec<Vec<usize>> = (0..contract.features.len()).map(|feature| vec![feature]).collect();
    let mut parts = vec![Vec::new(); groups.len()];
    // One bin's rows at a time, so that the copy stays in the processor's cache.
    by_bin.iter().for_each(|rows| Drawn::new(block, &labels, rows).count(contract, 0, &groups, &mut parts));
    Ok(Made::blocks(parts))
}

/// A feature's histogram in each bin of the root.
fn merged(
    context: &Context,
    Searcher { contract, .. }: Searcher,
    root: usize,
    feature: usize,
) -> Result<Vec<Histogram>> {
    let mut by_bin = vec![Histogram::default(); contract.features[root].bins()];
    by_bin.iter_mut().for_each(|histogram| histogram.reset(contract, feature));
    context.each(&context.assignment.inputs, feature as u32, |part| {
        let mut reader = Reader::new(&part);
        Ok(by_bin.iter_mut().try_for_each(|histogram| reader.next_node().and_then(|()| reader.add_to(histogram)))?)
    })?;
    Ok(by_bin)
}

pub fn search(context: &Context, root: usize) -> Result<Made> {
    context.with_searcher(Target::Effects, |searcher| {
        let mut whole = Histogram::default();
        whole.reset(searcher.contract, root);
        merged(context, searcher, root, root)?.iter().for_each(|histogram| whole.add(histogram));
        let mut rooted = Rooted::new(searcher, root, &whole);
        for feature in 0..searcher.contract.features.len() {
            rooted.try_children(feature, &merged(context, searcher, root, feature)?);
        }
        Ok(Output::Splits(rooted.best().into()).into())
    })
}
