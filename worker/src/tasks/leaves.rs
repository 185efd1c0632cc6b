//! Filling trees' leaves, and saving the finished trees.

use policyjob_learn::footing::Footing;
use policyjob_learn::histogram::{self, Cell};
use policyjob_learn::leaves::Filler;

use super::kept::Part;
use super::{Context, Made};
use crate::failure::Result;
use crate::output::work::Name;
use crate::protocol::encode;
use crate::task::{Growing, Output};

fn filler<'a>(context: &'a Context, footing: &'a Footing) -> Result<Filler<'a>> {
    Ok(Filler { learner: &context.train()?.learner, footing, kernel: context.executor.kernel })
}

pub fn fill(context: &Context, trees: &[Growing]) -> Result<Made> {
    let footing = context.learner_footing()?;
    let filler = filler(context, &footing)?;
    let (block, labels, quantised) = (context.training_rows()?, context.learner_labels()?, context.quantised()?);
    let totals = |(tree, shape): &Growing| {
        context.drop_part(Part::Drawn(*tree))?;
        encode(&filler.totals(*tree, shape, &block, &labels, &quantised))
    };
    Ok(Made::blocks(trees.iter().map(totals).collect::<Result<_>>()?))
}

pub fn finish(context: &Context, trees: &[Growing]) -> Result<Made> {
    let footing = context.learner_footing()?;
    let filler = filler(context, &footing)?;
    for (index, (tree, shape)) in (0..).zip(trees) {
        let mut totals = Vec::new();
        context.merge(index, |cells: Vec<Cell>| {
            totals.resize(cells.len(), Cell::default());
            histogram::add(&mut totals, &cells);
        })?;
        context.work().save(Name::Tree(*tree), &filler.fill(shape, totals))?;
    }
    Ok(Output::Done.into())
}
