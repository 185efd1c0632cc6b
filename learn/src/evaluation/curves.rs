//! Curves over rows in order of a prediction: Qini, uplift, deciles, and value against spend.
//!
//! Tied rows are one step, so the order of the rows never matters. Areas are normalised as in scikit-uplift.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A ranking merges neighbouring predictions until it has no more steps than this.
const STEPS: usize = 8192;
/// The most points that a stored curve has, after its origin.
const POINTS: usize = 100;
/// Values are summed in units of 2⁻⁶⁴, and are below 2²⁸.
const PER_UNIT: f64 = (1u128 << 64) as f64;

/// Sums of some values by prediction. Rankings merge in any order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Ranking {
    /// How many low bits of a prediction are dropped.
    shift: u32,
    /// Highest predictions first.
    steps: BTreeMap<u32, [i128; 5]>,
}

impl Ranking {
    fn add(&mut self, prediction: f32, values: [f64; 5]) {
        let bits = (prediction + 0.0).to_bits();
        let falling = if bits >> 31 == 0 { bits ^ 0x7fff_ffff } else { bits };
        self.put(
            falling >> self.shift,
            values.map(|value| if value == 0.0 { 0 } else { (value * PER_UNIT) as i128 }),
        );
        self.fit();
    }

    fn put(&mut self, place: u32, values: [i128; 5]) {
        self.steps
            .entry(place)
            .or_default()
            .iter_mut()
            .zip(values)
            .for_each(|(sum, value)| *sum = sum.wrapping_add(value));
    }

    fn coarsen(&mut self, shift: u32) {
        if shift > self.shift {
            let by = shift - std::mem::replace(&mut self.shift, shift);
            std::mem::take(&mut self.steps)
                .into_iter()
                .for_each(|(place, values)| self.put(place >> by, values));
        }
    }

    fn fit(&mut self) {
        while self.steps.len() > STEPS {
            self.coarsen(self.shift + 1);
        }
    }

    fn merge(&mut self, other: Self) {
        self.coarsen(other.shift);
        other
            .steps
            .into_iter()
            .for_each(|(place, values)| self.put(place >> (self.shift - other.shift), values));
        self.fit();
    }

    /// The running sums, from zero, each times its `factor`.
    fn running(&self, factors: [f64; 5]) -> Vec<[f64; 5]> {
        let sums = self.steps.values().scan([0i128; 5], |sums, values| {
            sums.iter_mut()
                .zip(values)
                .for_each(|(sum, value)| *sum = sum.wrapping_add(*value));
            Some(std::array::from_fn(|term| sums[term] as f64 / PER_UNIT * factors[term]))
        });
        std::iter::once([0.0; 5]).chain(sums).collect()
    }
}

/// Powers of two above the weights and the outcomes, by which they are brought into a ranking's range.
#[derive(Clone, Copy, Debug)]
pub struct CurveBounds {
    pub weight: f64,
    pub outcome: f64,
}

/// The first point, and those at which `along` reaches each of `parts` equal parts of its end.
fn thinned<T: Copy>(points: &[T], parts: usize, along: impl Fn(&T) -> f64) -> Vec<T> {
    let end = points.last().map_or(0.0, &along);
    let part = |point: &T| (along(point) / end * parts as f64 + 1e-9) as usize;
    let reached = points
        .windows(2)
        .filter(|pair| part(&pair[1]) > part(&pair[0]))
        .map(|pair| pair[1]);
    points.first().copied().into_iter().chain(reached).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    /// The top rows, by weight.
    pub rows: f64,
    pub qini: f64,
    pub uplift: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decile {
    pub rows: f64,
    pub predicted: f64,
    /// None where the treatment or the control has no row.
    pub observed: Option<f64>,
}

/// One treatment against control.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Curves {
    /// 0 for a random order and 1 for a perfect one. Only a 0/1 outcome has an uplift area.
    pub qini_area: Option<f64>,
    pub uplift_area: Option<f64>,
    pub points: Vec<Point>,
    /// Highest predictions first. Tied rows stay together, so there can be fewer than ten.
    pub deciles: Vec<Decile>,
}

/// The rows of one treatment and of control, by predicted effect and in the perfect order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CurveAccumulator([Ranking; 2]);

/// From the sums of the treated and the control rows' weights and outcomes.
fn point(&[treated, control, treated_sum, control_sum, _]: &[f64; 5]) -> Point {
    let mean = |sum: f64, rows: f64| if rows > 0.0 { sum / rows } else { 0.0 };
    let (rows, control_mean) = (treated + control, mean(control_sum, control));
    Point {
        rows,
        qini: treated_sum - control_mean * treated,
        uplift: rows * (mean(treated_sum, treated) - control_mean),
    }
}

/// The area between a curve and the straight line to its end.
fn area(sums: &[[f64; 5]], height: fn(&Point) -> f64) -> f64 {
    let points: Vec<Point> = sums.iter().map(point).collect();
    let below: f64 = points
        .windows(2)
        .map(|pair| (pair[1].rows - pair[0].rows) * (height(&pair[0]) + height(&pair[1])))
        .sum();
    (below - points.last().map_or(0.0, |end| end.rows * height(end))) / 2.0
}

/// The running sums in the order that scikit-uplift takes as perfect for the uplift curve.
fn perfect_uplift(&[treated, control, won, lost, _]: &[f64; 5]) -> Vec<[f64; 5]> {
    let groups = [
        [won, 0.0, won, 0.0],
        [0.0, control - lost, 0.0, 0.0],
        [0.0, lost, 0.0, lost],
        [treated - won, 0.0, 0.0, 0.0],
    ];
    let order = if lost > treated - won {
        [0, 1, 2, 3]
    } else {
        [0, 1, 3, 2]
    };
    let sums = order.into_iter().scan([0.0; 5], |sums, group| {
        sums.iter_mut()
            .zip(groups[group])
            .for_each(|(sum, value)| *sum += value);
        Some(*sums)
    });
    std::iter::once([0.0; 5]).chain(sums).collect()
}

impl CurveAccumulator {
    pub fn add(&mut self, bounds: CurveBounds, treated: bool, weight: f64, outcome: f64, predicted: f32) {
        let weight = weight / bounds.weight;
        let [sum, prediction] = [outcome, predicted.into()].map(|value| weight * value / bounds.outcome);
        let values = if treated {
            [weight, 0.0, sum, 0.0, prediction]
        } else {
            [0.0, weight, 0.0, sum, prediction]
        };
        self.0[0].add(predicted, values);
        self.0[1].add(if treated { outcome } else { -outcome } as f32, values);
    }

    pub fn merge(&mut self, other: Self) {
        self.0
            .iter_mut()
            .zip(other.0)
            .for_each(|(mine, theirs)| mine.merge(theirs));
    }

    pub fn curves(&self, CurveBounds { weight, outcome }: CurveBounds, binary: bool) -> Curves {
        let factors = [weight, weight, weight * outcome, weight * outcome, weight * outcome];
        let [sums, perfect] = self.0.each_ref().map(|ranking| ranking.running(factors));
        let ratio = |perfect: &[[f64; 5]], height| {
            Some(area(&sums, height) / area(perfect, height) + 0.0).filter(|ratio| ratio.is_finite())
        };
        let decile = |pair: &[[f64; 5]]| {
            let [treated, control, treated_sum, control_sum, predicted] =
                std::array::from_fn(|term| pair[1][term] - pair[0][term]);
            let observed = (treated > 0.0 && control > 0.0).then(|| treated_sum / treated - control_sum / control);
            Decile {
                rows: treated + control,
                predicted: predicted / (treated + control),
                observed,
            }
        };
        let rows = |sums: &[f64; 5]| sums[0] + sums[1];
        Curves {
            qini_area: ratio(&perfect, |point| point.qini),
            uplift_area: sums
                .last()
                .filter(|_| binary)
                .and_then(|end| ratio(&perfect_uplift(end), |point| point.uplift)),
            points: thinned(&sums, POINTS, rows).iter().map(point).collect(),
            deciles: thinned(&sums, 10, rows).windows(2).map(decile).collect(),
        }
    }
}

/// What the policy spends and is worth, per row, if it stops buying at some price.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpendPoint {
    pub spend: f64,
    pub value: f64,
}

/// Upgrades by their break-even price.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Frontier(Ranking);

impl Frontier {
    /// `money` is a bound on costs and on what an outcome is worth. What a row starts with has an infinite price.
    pub fn add(&mut self, money: f64, price: f32, weight: f64, SpendPoint { spend, value }: SpendPoint) {
        let rows = if price == f32::INFINITY { weight } else { 0.0 };
        self.0
            .add(price, [rows, weight * spend / money, weight * value / money, 0.0, 0.0]);
    }

    pub fn merge(&mut self, other: Self) {
        self.0.merge(other.0);
    }

    pub fn points(&self, money: f64) -> Vec<SpendPoint> {
        let sums = self.0.running([1.0, money, money, 0.0, 0.0]);
        let points = sums[1..].iter().map(|&[rows, spend, value, ..]| SpendPoint {
            spend: spend / rows,
            value: value / rows,
        });
        thinned(&points.collect::<Vec<_>>(), POINTS, |point| point.spend)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BOUNDS: CurveBounds = CurveBounds {
        weight: 2.0,
        outcome: 2.0,
    };

    fn curve(rows: impl Iterator<Item = (f32, bool, u8)>) -> CurveAccumulator {
        let mut curve = CurveAccumulator::default();
        rows.for_each(|(predicted, treated, outcome)| curve.add(BOUNDS, treated, 1.0, outcome.into(), predicted));
        curve
    }

    fn eight(predicted: impl Fn(usize) -> f32) -> impl DoubleEndedIterator<Item = (f32, bool, u8)> {
        [1, 0, 1, 0, 1, 1, 0, 1]
            .into_iter()
            .enumerate()
            .map(move |(row, outcome)| (predicted(row), row % 2 == 0, outcome))
    }

    /// The expected areas are those of scikit-uplift 0.5.1.
    #[test]
    fn areas_equal_the_reference() {
        for top in [8.0, 3.0] {
            let curves = curve(eight(|row| top - row as f32)).curves(BOUNDS, true);
            assert!((curves.qini_area.unwrap() - 55.0 / 81.0).abs() < 1e-12, "{curves:?}");
            assert!(
                (curves.uplift_area.unwrap() - 179.0 / 189.0).abs() < 1e-12,
                "{curves:?}"
            );
        }
    }

    #[test]
    fn tied_rows_are_one_step_in_any_order() {
        let curves = curve(eight(|_| 0.5)).curves(BOUNDS, true);
        assert_eq!((curves.qini_area, curves.points.len()), (Some(0.0), 2));
        assert_eq!(curves, curve(eight(|_| 0.5).rev()).curves(BOUNDS, true));
    }

    #[test]
    fn many_predictions_give_the_same_curves_however_they_are_divided() {
        let rows = |range: std::ops::Range<u32>| {
            range.map(|row| (libm::sinf(row as f32), row % 2 == 0, u8::from(row % 3 == 0)))
        };
        let mut merged = curve(rows(29_000..30_000));
        merged.merge(curve(rows(0..29_000)));
        assert!(merged.0[0].shift > 0);
        assert_eq!(merged.curves(BOUNDS, true), curve(rows(0..30_000)).curves(BOUNDS, true));
    }
}
