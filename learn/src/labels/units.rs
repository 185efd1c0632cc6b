//! Sums by unit. The rows that share an id are not independent evidence, so noise is judged by their total.

/// Adds up a value over the rows of one unit at a time, by column. A block has a unit's rows together.
#[derive(Default)]
pub(crate) struct UnitTotals {
    key: Option<u64>,
    /// Each column that the unit has rows in, with their total.
    totals: Vec<(usize, f64)>,
}

impl UnitTotals {
    /// Adds a row. If it starts a unit, `take` first gets each column and total of the one before.
    #[inline]
    pub(crate) fn add(&mut self, key: u64, column: usize, value: f64, take: impl FnMut(usize, f64)) {
        if self.key.replace(key) != Some(key) {
            self.close(take);
        }
        match self.totals.iter_mut().find(|(own, _)| *own == column) {
            Some((_, total)) => *total += value,
            None => self.totals.push((column, value)),
        }
    }

    /// Must follow the last row.
    #[inline]
    pub(crate) fn close(&mut self, mut take: impl FnMut(usize, f64)) {
        for (column, total) in self.totals.drain(..) {
            take(column, total);
        }
    }
}
