//! Joining a feature's bins into groups that are large enough for a statistic.

use std::ops::Range;

/// Joins neighbouring bins until each group's sizes add up to `least`. The last group takes what is left over.
pub(crate) fn join_bins(sizes: impl Iterator<Item = u64>, least: f64) -> Vec<Range<usize>> {
    let mut groups = Vec::new();
    let mut open = 0..0;
    let mut open_size = 0;
    for size in sizes {
        open.end += 1;
        open_size += size;
        if open_size as f64 >= least {
            groups.push(open.clone());
            open.start = open.end;
            open_size = 0;
        }
    }
    if let Some(last) = groups.last_mut() {
        last.end = open.end;
    }
    groups
}
