//! The Qini curve, the uplift curve and the deciles of one treatment against control.
//!
//! They run over the rows in order of the predicted effect. Areas are normalised as in scikit-uplift.

use std::ops::Add;

use serde::{Deserialize, Serialize};

use super::ranking::{CURVE_POINTS, RankSum, Ranking, thinned};

const DECILES: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CurvePoint {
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
    pub(crate) uplift_area: Option<f64>,
    pub points: Vec<CurvePoint>,
    /// Highest predictions first. Tied rows stay together, so there can be fewer than ten.
    pub deciles: Vec<Decile>,
}

/// The range of the rows' values. The bounds are powers of two, which bring the values into a ranking's range.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CurveBounds {
    pub weight: f64,
    pub outcome: f64,
    /// Whether every outcome is 0 or 1.
    pub binary: bool,
}

/// A row that got the treatment or control.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CurveRow {
    pub treated: bool,
    pub weight: f64,
    pub outcome: f64,
    pub(crate) predicted_effect: f32,
}

/// Weighted sums over some rows.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct CurveSums<T = f64> {
    treated_weight: T,
    control_weight: T,
    treated_outcome: T,
    control_outcome: T,
    predicted_effect: T,
}

impl<T: Add<Output = T>> Add for CurveSums<T> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            treated_weight: self.treated_weight + other.treated_weight,
            control_weight: self.control_weight + other.control_weight,
            treated_outcome: self.treated_outcome + other.treated_outcome,
            control_outcome: self.control_outcome + other.control_outcome,
            predicted_effect: self.predicted_effect + other.predicted_effect,
        }
    }
}

impl<T: Default> CurveSums<T> {
    fn of_treated(weight: T, outcome: T) -> Self {
        Self {
            treated_weight: weight,
            treated_outcome: outcome,
            ..Self::default()
        }
    }

    fn of_control(weight: T, outcome: T) -> Self {
        Self {
            control_weight: weight,
            control_outcome: outcome,
            ..Self::default()
        }
    }
}

impl CurveSums {
    fn weight(&self) -> f64 {
        self.treated_weight + self.control_weight
    }

    fn point(&self) -> CurvePoint {
        let mean = |sum: f64, weight: f64| if weight > 0.0 { sum / weight } else { 0.0 };
        let treated_mean = mean(self.treated_outcome, self.treated_weight);
        let control_mean = mean(self.control_outcome, self.control_weight);
        CurvePoint {
            rows: self.weight(),
            qini: self.treated_outcome - control_mean * self.treated_weight,
            uplift: self.weight() * (treated_mean - control_mean),
        }
    }
}

/// The rows of one treatment and of control. Accumulators merge in any order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct CurveAccumulator {
    by_prediction: Ranking<CurveSums<RankSum>>,
    /// In the order that is perfect for the Qini curve.
    by_outcome: Ranking<CurveSums<RankSum>>,
}

impl CurveAccumulator {
    pub fn add(&mut self, bounds: CurveBounds, row: CurveRow) {
        let weight = row.weight / bounds.weight;
        let weighted = |value: f64| RankSum::of(weight * value / bounds.outcome);
        let mut sums = if row.treated {
            CurveSums::of_treated(RankSum::of(weight), weighted(row.outcome))
        } else {
            CurveSums::of_control(RankSum::of(weight), weighted(row.outcome))
        };
        sums.predicted_effect = weighted(row.predicted_effect.into());

        let perfect_prediction = if row.treated { row.outcome } else { -row.outcome };
        self.by_prediction.add(row.predicted_effect, sums);
        self.by_outcome.add(perfect_prediction as f32, sums);
    }

    pub fn merge(&mut self, other: Self) {
        self.by_prediction.merge(other.by_prediction);
        self.by_outcome.merge(other.by_outcome);
    }

    pub fn curves(&self, bounds: CurveBounds) -> Curves {
        let sums = cumulative(&self.by_prediction, bounds);
        let perfect_qini = cumulative(&self.by_outcome, bounds);
        let uplift_area = match sums.last() {
            Some(total) if bounds.binary => normalised_area(&sums, &perfect_uplift(total), |point| point.uplift),
            _ => None,
        };
        let points = thinned(&sums, CURVE_POINTS, CurveSums::weight);
        let decile_ends = thinned(&sums, DECILES, CurveSums::weight);
        Curves {
            qini_area: normalised_area(&sums, &perfect_qini, |point| point.qini),
            uplift_area,
            points: points.iter().map(CurveSums::point).collect(),
            deciles: neighbours(&decile_ends)
                .map(|(start, end)| decile(start, end))
                .collect(),
        }
    }
}

fn neighbours<T>(items: &[T]) -> impl Iterator<Item = (&T, &T)> {
    items.iter().zip(items.iter().skip(1))
}

/// A ranking's cumulative sums, from zero, at the rows' own scale.
fn cumulative(ranking: &Ranking<CurveSums<RankSum>>, bounds: CurveBounds) -> Vec<CurveSums> {
    let outcome_scale = bounds.weight * bounds.outcome;
    let rescaled = ranking.cumulative().map(|sums| CurveSums {
        treated_weight: sums.treated_weight.value() * bounds.weight,
        control_weight: sums.control_weight.value() * bounds.weight,
        treated_outcome: sums.treated_outcome.value() * outcome_scale,
        control_outcome: sums.control_outcome.value() * outcome_scale,
        predicted_effect: sums.predicted_effect.value() * outcome_scale,
    });
    std::iter::once(CurveSums::default()).chain(rescaled).collect()
}

/// The rows between two cumulative sums.
fn decile(start: &CurveSums, end: &CurveSums) -> Decile {
    let treated_weight = end.treated_weight - start.treated_weight;
    let control_weight = end.control_weight - start.control_weight;
    let treated_mean = (end.treated_outcome - start.treated_outcome) / treated_weight;
    let control_mean = (end.control_outcome - start.control_outcome) / control_weight;
    let rows = treated_weight + control_weight;
    Decile {
        rows,
        predicted: (end.predicted_effect - start.predicted_effect) / rows,
        observed: (treated_weight > 0.0 && control_weight > 0.0).then_some(treated_mean - control_mean),
    }
}

/// The area between a curve and the straight line to its end, by the trapezoid rule.
fn area(sums: &[CurveSums], height: fn(&CurvePoint) -> f64) -> f64 {
    let points: Vec<CurvePoint> = sums.iter().map(CurveSums::point).collect();
    let twice_below_curve: f64 = neighbours(&points)
        .map(|(left, right)| (right.rows - left.rows) * (height(left) + height(right)))
        .sum();
    let twice_below_line = points.last().map_or(0.0, |end| end.rows * height(end));
    (twice_below_curve - twice_below_line) / 2.0
}

/// A curve's area as a share of the perfect curve's, if that has any.
fn normalised_area(sums: &[CurveSums], perfect: &[CurveSums], height: fn(&CurvePoint) -> f64) -> Option<f64> {
    // Adding zero turns −0 into 0.
    let share = area(sums, height) / area(perfect, height) + 0.0;
    share.is_finite().then_some(share)
}

/// The cumulative sums of a 0/1 outcome, in the order that scikit-uplift takes as perfect for the uplift curve.
fn perfect_uplift(total: &CurveSums) -> Vec<CurveSums> {
    let treated_ones = CurveSums::of_treated(total.treated_outcome, total.treated_outcome);
    let treated_zeros = CurveSums::of_treated(total.treated_weight - total.treated_outcome, 0.0);
    let control_ones = CurveSums::of_control(total.control_outcome, total.control_outcome);
    let control_zeros = CurveSums::of_control(total.control_weight - total.control_outcome, 0.0);
    let groups = if control_ones.control_weight > treated_zeros.treated_weight {
        [treated_ones, control_zeros, control_ones, treated_zeros]
    } else {
        [treated_ones, control_zeros, treated_zeros, control_ones]
    };

    let mut so_far = CurveSums::default();
    let mut sums = vec![so_far];
    for group in groups {
        so_far = so_far + group;
        sums.push(so_far);
    }
    sums
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    const BOUNDS: CurveBounds = CurveBounds {
        weight: 2.0,
        outcome: 2.0,
        binary: true,
    };

    /// The even rows are treated.
    fn row(number: usize, outcome: u8, predicted_effect: f32) -> CurveRow {
        CurveRow {
            treated: number.is_multiple_of(2),
            weight: 1.0,
            outcome: outcome.into(),
            predicted_effect,
        }
    }

    fn accumulate(rows: impl Iterator<Item = CurveRow>) -> CurveAccumulator {
        let mut accumulator = CurveAccumulator::default();
        for row in rows {
            accumulator.add(BOUNDS, row);
        }
        accumulator
    }

    fn eight_rows(predicted: impl Fn(usize) -> f32) -> impl DoubleEndedIterator<Item = CurveRow> {
        let outcomes = [1, 0, 1, 0, 1, 1, 0, 1];
        (0..8).map(move |number| row(number, outcomes[number], predicted(number)))
    }

    /// The expected areas are those of scikit-uplift 0.5.1.
    #[test]
    fn areas_equal_the_reference() {
        for top in [8.0, 3.0] {
            let curves = accumulate(eight_rows(|number| top - number as f32)).curves(BOUNDS);
            assert!((curves.qini_area.unwrap() - 55.0 / 81.0).abs() < 1e-12, "{curves:?}");
            assert!(
                (curves.uplift_area.unwrap() - 179.0 / 189.0).abs() < 1e-12,
                "{curves:?}"
            );
        }
    }

    #[test]
    fn tied_rows_are_one_point_in_any_order() {
        let curves = accumulate(eight_rows(|_| 0.5)).curves(BOUNDS);
        assert_eq!(curves.qini_area, Some(0.0));
        assert_eq!(curves.points.len(), 2);
        assert_eq!(curves, accumulate(eight_rows(|_| 0.5).rev()).curves(BOUNDS));
    }

    #[test]
    fn many_predictions_give_the_same_curves_however_they_are_divided() {
        let rows = |numbers: Range<usize>| {
            numbers.map(|number| row(number, u8::from(number % 3 == 0), libm::sinf(number as f32)))
        };
        let mut merged = accumulate(rows(29_000..30_000));
        merged.merge(accumulate(rows(0..29_000)));
        assert!(merged.by_prediction.is_coarsened());
        assert_eq!(merged.curves(BOUNDS), accumulate(rows(0..30_000)).curves(BOUNDS));
    }
}
