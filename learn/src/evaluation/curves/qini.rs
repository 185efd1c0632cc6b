//! The Qini curve, the uplift curve and the deciles of one treatment against control.
//!
//! They run over the rows in order of the predicted effect. Areas are normalised as in scikit-uplift.

use std::ops::Add;

use serde::{Deserialize, Serialize};

use crate::evaluation::estimate::Z_95;
use crate::evaluation::interval::ratio;
use crate::evaluation::ranking::{CURVE_POINTS, RankSum, Ranking, thinned};
use crate::numeric::merge::Merge;

const DECILES: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CurvePoint {
    /// The top rows, by weight.
    pub rows: f64,
    pub qini: f64,
    pub uplift: f64,
    /// Half the width of each one's 95% interval.
    pub qini_margin: f64,
    pub uplift_margin: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decile {
    pub rows: f64,
    pub predicted: f64,
    /// None where the treatment or the control has no row.
    pub observed: Option<f64>,
    /// Half the width of its 95% interval.
    pub margin: f64,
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
pub struct CurveBounds {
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

/// Weighted sums over some rows of one arm.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct CurveArmSums<T = f64> {
    weight: T,
    outcome: T,
    /// With the weights squared: of 1, of the outcome and of its square.
    squared_weight: T,
    outcome_by_squares: T,
    square_by_squares: T,
}

impl<T> CurveArmSums<T> {
    fn zip<U>(self, other: Self, join: impl Fn(T, T) -> U) -> CurveArmSums<U> {
        CurveArmSums {
            weight: join(self.weight, other.weight),
            outcome: join(self.outcome, other.outcome),
            squared_weight: join(self.squared_weight, other.squared_weight),
            outcome_by_squares: join(self.outcome_by_squares, other.outcome_by_squares),
            square_by_squares: join(self.square_by_squares, other.square_by_squares),
        }
    }
}

impl CurveArmSums<RankSum> {
    /// Of one row, whose weight and outcome are in units of their bounds.
    fn of_row(weight: f64, outcome: f64) -> Self {
        let weighted = weight * outcome;
        Self {
            weight: RankSum::of(weight),
            outcome: RankSum::of(weighted),
            squared_weight: RankSum::of(weight * weight),
            outcome_by_squares: RankSum::of(weight * weighted),
            square_by_squares: RankSum::of(weighted * weighted),
        }
    }

    /// At the rows' own scale.
    fn rescaled(self, bounds: CurveBounds) -> CurveArmSums {
        let weighted = bounds.weight * bounds.outcome;
        CurveArmSums {
            weight: self.weight.value() * bounds.weight,
            outcome: self.outcome.value() * weighted,
            squared_weight: self.squared_weight.value() * bounds.weight * bounds.weight,
            outcome_by_squares: self.outcome_by_squares.value() * bounds.weight * weighted,
            square_by_squares: self.square_by_squares.value() * weighted * weighted,
        }
    }
}

impl CurveArmSums {
    fn of(weight: f64, outcome: f64) -> Self {
        Self {
            weight,
            outcome,
            ..Self::default()
        }
    }

    fn mean(self) -> f64 {
        ratio(self.outcome, self.weight)
    }

    fn error_of_mean(self) -> f64 {
        let mean = self.mean();
        let squares = self.square_by_squares - 2.0 * mean * self.outcome_by_squares + mean * mean * self.squared_weight;
        ratio(squares.max(0.0).sqrt(), self.weight)
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct CurveSums<T = f64> {
    treated: CurveArmSums<T>,
    control: CurveArmSums<T>,
    predicted_effect: T,
}

impl<T: Add<Output = T>> Add for CurveSums<T> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, T::add)
    }
}

impl<T> CurveSums<T> {
    fn zip(self, other: Self, join: fn(T, T) -> T) -> Self {
        Self {
            treated: self.treated.zip(other.treated, join),
            control: self.control.zip(other.control, join),
            predicted_effect: join(self.predicted_effect, other.predicted_effect),
        }
    }
}

impl<T: Default> CurveSums<T> {
    fn of_treated(treated: CurveArmSums<T>) -> Self {
        Self {
            treated,
            ..Self::default()
        }
    }

    fn of_control(control: CurveArmSums<T>) -> Self {
        Self {
            control,
            ..Self::default()
        }
    }
}

impl CurveSums {
    fn weight(&self) -> f64 {
        self.treated.weight + self.control.weight
    }

    fn effect_error(&self) -> f64 {
        libm::hypot(self.treated.error_of_mean(), self.control.error_of_mean())
    }

    fn point(&self, widening: f64) -> CurvePoint {
        let margin = widening * Z_95 * self.effect_error();
        CurvePoint {
            rows: self.weight(),
            qini: self.treated.outcome - self.control.mean() * self.treated.weight,
            uplift: self.weight() * (self.treated.mean() - self.control.mean()),
            qini_margin: self.treated.weight * margin,
            uplift_margin: self.weight() * margin,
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

impl Merge for CurveAccumulator {
    fn merge(&mut self, other: Self) {
        self.by_prediction.merge(other.by_prediction);
        self.by_outcome.merge(other.by_outcome);
    }
}

impl CurveAccumulator {
    pub fn add(&mut self, bounds: CurveBounds, row: CurveRow) {
        let weight = row.weight / bounds.weight;
        let group = CurveArmSums::of_row(weight, row.outcome / bounds.outcome);
        let mut sums = if row.treated {
            CurveSums::of_treated(group)
        } else {
            CurveSums::of_control(group)
        };
        sums.predicted_effect = RankSum::of(weight * f64::from(row.predicted_effect) / bounds.outcome);

        let perfect_prediction = if row.treated { row.outcome } else { -row.outcome };
        self.by_prediction.add(row.predicted_effect, sums);
        self.by_outcome.add(perfect_prediction as f32, sums);
    }

    /// The standard error of the effect over all rows, if they were independent.
    pub(super) fn effect_error(&self, bounds: CurveBounds) -> f64 {
        let sums = cumulative(&self.by_prediction, bounds);
        sums.last().map_or(0.0, CurveSums::effect_error)
    }

    /// The bands are `widening` times as wide as those of independent rows.
    pub fn curves(&self, bounds: CurveBounds, widening: f64) -> Curves {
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
            points: points.iter().map(|sums| sums.point(widening)).collect(),
            deciles: neighbours(&decile_ends)
                .map(|(start, end)| decile(start, end, widening))
                .collect(),
        }
    }
}

fn neighbours<T>(items: &[T]) -> impl Iterator<Item = (&T, &T)> {
    items.iter().zip(items.iter().skip(1))
}

/// A ranking's cumulative sums, from zero, at the rows' own scale.
fn cumulative(ranking: &Ranking<CurveSums<RankSum>>, bounds: CurveBounds) -> Vec<CurveSums> {
    let rescaled = ranking.cumulative().map(|sums| CurveSums {
        treated: sums.treated.rescaled(bounds),
        control: sums.control.rescaled(bounds),
        predicted_effect: sums.predicted_effect.value() * bounds.weight * bounds.outcome,
    });
    std::iter::once(CurveSums::default()).chain(rescaled).collect()
}

/// The rows between two cumulative sums.
fn decile(start: &CurveSums, end: &CurveSums, widening: f64) -> Decile {
    let sums = end.zip(*start, |end, start| end - start);
    let has_both = sums.treated.weight > 0.0 && sums.control.weight > 0.0;
    Decile {
        rows: sums.weight(),
        predicted: sums.predicted_effect / sums.weight(),
        observed: has_both.then(|| sums.treated.mean() - sums.control.mean()),
        margin: widening * Z_95 * sums.effect_error(),
    }
}

/// The area between a curve and the straight line to its end, by the trapezoid rule.
fn area(sums: &[CurveSums], height: fn(&CurvePoint) -> f64) -> f64 {
    let points: Vec<CurvePoint> = sums.iter().map(|sums| sums.point(1.0)).collect();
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
    let ones = |group: CurveArmSums| CurveArmSums::of(group.outcome, group.outcome);
    let zeros = |group: CurveArmSums| CurveArmSums::of(group.weight - group.outcome, 0.0);
    let treated_ones = CurveSums::of_treated(ones(total.treated));
    let treated_zeros = CurveSums::of_treated(zeros(total.treated));
    let control_ones = CurveSums::of_control(ones(total.control));
    let control_zeros = CurveSums::of_control(zeros(total.control));
    let groups = if control_ones.weight() > treated_zeros.weight() {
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
            let curves = accumulate(eight_rows(|number| top - number as f32)).curves(BOUNDS, 1.0);
            assert!((curves.qini_area.unwrap() - 55.0 / 81.0).abs() < 1e-12, "{curves:?}");
            assert!(
                (curves.uplift_area.unwrap() - 179.0 / 189.0).abs() < 1e-12,
                "{curves:?}"
            );
        }
    }

    #[test]
    fn tied_rows_are_one_point_in_any_order() {
        let curves = accumulate(eight_rows(|_| 0.5)).curves(BOUNDS, 1.0);
        assert_eq!(curves.qini_area, Some(0.0));
        assert_eq!(curves.points.len(), 2);
        assert_eq!(curves, accumulate(eight_rows(|_| 0.5).rev()).curves(BOUNDS, 1.0));
    }

    #[test]
    fn many_predictions_give_the_same_curves_however_they_are_divided() {
        let rows = |numbers: Range<usize>| {
            numbers.map(|number| row(number, u8::from(number % 3 == 0), libm::sinf(number as f32)))
        };
        let mut merged = accumulate(rows(29_000..30_000));
        merged.merge(accumulate(rows(0..29_000)));
        assert!(merged.by_prediction.is_coarsened());
        assert_eq!(
            merged.curves(BOUNDS, 1.0),
            accumulate(rows(0..30_000)).curves(BOUNDS, 1.0)
        );
    }
}
