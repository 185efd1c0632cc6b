//! The shapes that a feature's table may take, and what some rows say for each.
//!
//! A number's table is a line, a smooth curve, or a step. A category's is a value for each level, shrunk toward zero
//! (a random effect), one level against the rest, or a line in the baseline's table.
//! Each shape comes at several scales, which are prior variances in
//! squared standard errors. All is Gaussian given the shape and scale, so Bayes factors and means have a closed form.

use crate::data::contract::{Binning, Feature};

/// The kinds of shape. A category has a random effect in the place of the curve, and of the line if it has none.
pub(super) const KINDS: usize = 3;
const LINE: usize = 0;
const CURVE: usize = 1;
const STEP: usize = 2;
pub(super) const SCALES: [f64; 6] = [3.0, 10.0, 40.0, 200.0, 4e3, 1e6];

pub(super) type ByShape = [[f64; SCALES.len()]; KINDS];

/// A curve is a sum of this many cosines of the feature's rank, whose prior variances fall with the cube of the frequency.
const COSINES: usize = 10;
/// A line is flat over this share of the rows at each end, so that a few extreme values cannot tilt it.
const FLAT_END_SHARE: f64 = 0.01;
/// A side with few events is far from Gaussian, so its variance counts as larger by this many events' worth.
const DOUBTED_EVENTS: f64 = 3.0;
/// A random effect's variance is well determined by many levels, so each scale is tried times each of these.
const FINER_SCALES: [f64; 4] = [0.3, 0.55, 1.0, 1.8];
/// The share of a step's prior that goes to missing against present.
const MISSING_STEP_SHARE: f64 = 0.3;
/// A basis vector with less of its length left than this adds nothing to those before it.
const DEPENDENT: f64 = 1e-6;

/// ln Σ exp, which neither overflows nor underflows.
pub(super) fn log_sum_exp(terms: impl Iterator<Item = f64> + Clone) -> f64 {
    let largest = terms.clone().fold(f64::NEG_INFINITY, f64::max);
    if largest == f64::NEG_INFINITY {
        return largest;
    }
    largest + libm::log(terms.map(|term| libm::exp(term - largest)).sum())
}

/// The log Bayes factor of a coefficient with this prior variance against zero, given its z-score.
fn log_bayes_factor(z: f64, variance: f64) -> f64 {
    0.5 * (z * z * shrinkage(variance) - libm::log1p(variance))
}

/// The posterior mean of such a coefficient, over its estimate.
fn shrinkage(variance: f64) -> f64 {
    variance / (1.0 + variance)
}

/// A typical value of each bin of present values. The first and last are judged by how fast the bins widen there.
fn bin_values(boundaries: &[f32]) -> Vec<f64> {
    let edges: Vec<f64> = boundaries.iter().map(|&boundary| boundary.into()).collect();
    let [first, second, third, ..] = edges[..] else {
        return (0..=edges.len()).map(|bin| bin as f64).collect();
    };
    // Half a bin beyond for even bins, 1.2 for a normal tail and 1.4 for an exponential one.
    let beyond = |outer: f64, middle: f64, inner: f64| {
        let widening = ((outer - middle) / (middle - inner)).clamp(1.0, 2.0);
        outer + (outer - middle) * (0.5 + 1.3 * (widening - 1.0))
    };
    let last = edges.len() - 1;
    let mut values = vec![beyond(first, second, third)];
    values.extend(edges.windows(2).map(|pair| pair[0].midpoint(pair[1])));
    values.push(beyond(edges[last], edges[last - 1], edges[last - 2]));
    values
}

/// Some adjacent levels against all others.
struct LevelStep {
    levels: std::ops::Range<usize>,
    /// Their share of the precision.
    share: f64,
    /// Divides the sum of their scores into a z-score.
    standard_error: f64,
    log_prior: f64,
}

/// The shapes of one feature. A level's *precision* is the inverse variance of its estimate, and its *score* is that
/// estimate times the precision. Scores sum to zero.
pub(super) struct Shapes {
    precisions: Vec<f64>,
    /// Centred, and of unit length under the precisions. A category has no cosines.
    line: Option<Vec<f64>>,
    cosines: Vec<Vec<f64>>,
    steps: Vec<LevelStep>,
    /// For a category, a random effect's variance at a scale of 1.
    level_variance: Option<f64>,
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add_times(sum: &mut [f64], factor: f64, values: &[f64]) {
    for (sum, value) in sum.iter_mut().zip(values) {
        *sum += factor * value;
    }
}

/// From values of the present levels to a unit vector over all levels, at right angles to a constant and to `earlier`.
fn orthonormal(present: impl Iterator<Item = f64>, precisions: &[f64], earlier: &[Vec<f64>]) -> Option<Vec<f64>> {
    let mut vector: Vec<f64> = std::iter::once(0.0).chain(present).collect();
    let inner = |a: &[f64], b: &[f64]| {
        a.iter()
            .zip(b)
            .zip(precisions)
            .map(|((a, b), precision)| a * b * precision)
            .sum::<f64>()
    };
    let mean = dot(&vector, precisions) / precisions[1..].iter().sum::<f64>();
    let uncentred = inner(&vector, &vector);
    for value in &mut vector[1..] {
        *value -= mean;
    }
    let centred = inner(&vector, &vector);
    for other in earlier {
        let overlap = inner(&vector, other);
        add_times(&mut vector, -overlap, other);
    }
    let square = inner(&vector, &vector);
    let independent = square > DEPENDENT * centred && centred > f64::EPSILON * uncentred;
    independent.then(|| vector.iter().map(|value| value / square.sqrt()).collect())
}

/// The middle of each present level, as a share of them all.
fn ranks(precisions: &[f64]) -> Vec<f64> {
    let present: f64 = precisions[1..].iter().sum();
    let mut below = 0.0;
    let rank = |precision: &f64| {
        below += precision;
        (below - precision / 2.0) / present
    };
    precisions[1..].iter().map(rank).collect()
}

fn line(boundaries: &[f32], precisions: &[f64]) -> Option<Vec<f64>> {
    let values = bin_values(boundaries);
    let least = FLAT_END_SHARE * precisions[1..].iter().sum::<f64>();
    let reached = |levels: &mut dyn Iterator<Item = (&f64, &f64)>| {
        let mut passed = 0.0;
        for (&value, precision) in levels {
            passed += precision;
            if passed >= least {
                return Some(value);
            }
        }
        None
    };
    let low = reached(&mut values.iter().zip(&precisions[1..]))?;
    let high = reached(&mut values.iter().zip(&precisions[1..]).rev())?;
    orthonormal(
        values.iter().map(|value| value.min(high).max(low) - low),
        precisions,
        &[],
    )
}

fn cosines(precisions: &[f64]) -> Vec<Vec<f64>> {
    let ranks = ranks(precisions);
    let mut cosines = Vec::new();
    for frequency in 1..=COSINES.min(ranks.len() - 1) {
        let wave = ranks
            .iter()
            .map(|rank| libm::cos(std::f64::consts::PI * frequency as f64 * rank));
        let next = orthonormal(wave, precisions, &cosines);
        cosines.extend(next);
    }
    cosines
}

/// The steps over these ranges of levels that leave something on both sides, sharing `prior` between them.
fn steps(
    ranges: impl Iterator<Item = std::ops::Range<usize>>,
    precisions: &[f64],
    events: f64,
    prior: f64,
) -> Vec<LevelStep> {
    let below = running_sums(precisions);
    let total = below[precisions.len()];
    let mut steps = Vec::new();
    for levels in ranges {
        let share = (below[levels.end] - below[levels.start]) / total;
        let smaller = share.min(1.0 - share);
        if smaller > DEPENDENT {
            let doubt = 1.0 + DOUBTED_EVENTS / (smaller * events);
            let standard_error = (total * share * (1.0 - share) * doubt).sqrt();
            steps.push(LevelStep {
                levels,
                share,
                standard_error,
                log_prior: 0.0,
            });
        }
    }
    let log_prior = libm::log(prior / steps.len() as f64);
    steps.into_iter().map(|step| LevelStep { log_prior, ..step }).collect()
}

/// The sum of the values before each place, and of all.
fn running_sums(values: &[f64]) -> Vec<f64> {
    let mut sum = 0.0;
    let after_each = values.iter().map(|value| {
        sum += value;
        sum
    });
    std::iter::once(0.0).chain(after_each).collect()
}

fn cosine_variance(scale: f64, place: usize) -> f64 {
    let frequency = (place + 1) as f64;
    scale / (frequency * frequency * frequency)
}

impl Shapes {
    /// `events` is how many units carry the noise of all levels. `guide` is the feature's table in the baseline.
    pub fn new(feature: &Feature, guide: Option<&[f32]>, precisions: Vec<f64>, events: f64) -> Self {
        let levels = precisions.len();
        match &feature.binning {
            Binning::Number { boundaries, .. } => {
                let mut all_steps = steps(std::iter::once(0..1), &precisions, events, MISSING_STEP_SHARE);
                let prior = if all_steps.is_empty() {
                    1.0
                } else {
                    1.0 - MISSING_STEP_SHARE
                };
                // Missing values stay with the lower side; a second step can part them from it.
                all_steps.extend(steps(
                    (2..levels).map(|first| first..levels),
                    &precisions,
                    events,
                    prior,
                ));
                Self {
                    line: line(boundaries, &precisions),
                    cosines: cosines(&precisions),
                    steps: all_steps,
                    level_variance: None,
                    precisions,
                }
            }
            Binning::Category { .. } => {
                let filled = precisions.iter().filter(|&&precision| precision > 0.0).count() as f64;
                // The least variance that many levels can reveal falls with the root of their number.
                let level_variance = filled.sqrt() / precisions.iter().sum::<f64>();
                Self {
                    line: guide
                        .and_then(|guide| orthonormal(guide[1..].iter().map(|&value| value.into()), &precisions, &[])),
                    cosines: Vec::new(),
                    steps: steps((0..levels).map(|level| level..level + 1), &precisions, events, 1.0),
                    level_variance: (filled > 1.0).then_some(level_variance),
                    precisions,
                }
            }
        }
    }

    /// What `scores` say for each shape.
    pub fn weigh<'a>(&'a self, scores: &'a [f64]) -> Weighing<'a> {
        let below = running_sums(scores);
        let step_z = |step: &LevelStep| (below[step.levels.end] - below[step.levels.start]) / step.standard_error;
        let mut weighing = Weighing {
            shapes: self,
            scores,
            line_z: self.line.as_ref().map(|line| dot(line, scores)),
            cosine_zs: self.cosines.iter().map(|cosine| dot(cosine, scores)).collect(),
            step_zs: self.steps.iter().map(step_z).collect(),
            random_effects: Vec::new(),
            log_bayes_factors: ByShape::default(),
        };
        for (place, scale) in SCALES.into_iter().enumerate() {
            let of_kinds = weighing.weigh_scale(scale);
            for (by_scale, log_bayes_factor) in weighing.log_bayes_factors.iter_mut().zip(of_kinds) {
                by_scale[place] = log_bayes_factor;
            }
        }
        weighing
    }
}

/// A random effect at one variance.
#[derive(Clone, Copy)]
struct RandomEffect {
    variance: f64,
    log_bayes_factor: f64,
}

/// One feature's shapes, against some scores.
pub(super) struct Weighing<'a> {
    shapes: &'a Shapes,
    scores: &'a [f64],
    line_z: Option<f64>,
    cosine_zs: Vec<f64>,
    step_zs: Vec<f64>,
    /// By scale.
    random_effects: Vec<[RandomEffect; FINER_SCALES.len()]>,
    /// Against a table of zeros.
    pub log_bayes_factors: ByShape,
}

impl Weighing<'_> {
    fn random_effect(&self, variance: f64) -> RandomEffect {
        let level = |(score, precision): (&f64, &f64)| {
            let spread = 1.0 + variance * precision;
            0.5 * (score * score * variance / spread - libm::log(spread))
        };
        RandomEffect {
            variance,
            log_bayes_factor: self.scores.iter().zip(&self.shapes.precisions).map(level).sum(),
        }
    }

    /// Each step's log prior and log Bayes factor, added.
    fn step_terms(&self, scale: f64) -> impl Iterator<Item = f64> + Clone {
        let at_zero = log_bayes_factor(0.0, scale);
        let per_square = 0.5 * shrinkage(scale);
        self.shapes
            .steps
            .iter()
            .zip(&self.step_zs)
            .map(move |(step, z)| step.log_prior + at_zero + per_square * z * z)
    }

    fn weigh_scale(&mut self, scale: f64) -> [f64; KINDS] {
        let mut of_kinds = [0.0; KINDS];
        if let Some(level_variance) = self.shapes.level_variance {
            let finer = FINER_SCALES.map(|factor| self.random_effect(level_variance * scale * factor));
            let mean = log_sum_exp(finer.iter().map(|effect| effect.log_bayes_factor)) - libm::log(finer.len() as f64);
            of_kinds[LINE] = self.line_z.map_or(mean, |z| log_bayes_factor(z, scale));
            of_kinds[CURVE] = mean;
            self.random_effects.push(finer);
        } else {
            let cosine = |(place, &z): (usize, &f64)| log_bayes_factor(z, cosine_variance(scale, place));
            of_kinds[LINE] = self.line_z.map_or(0.0, |z| log_bayes_factor(z, scale));
            of_kinds[CURVE] = self.cosine_zs.iter().enumerate().map(cosine).sum();
        }
        if !self.step_zs.is_empty() {
            of_kinds[STEP] = log_sum_exp(self.step_terms(scale));
        }
        of_kinds
    }

    fn add_random_effects(&self, table: &mut [f64], probability: f64, finer: &[RandomEffect]) {
        let total = log_sum_exp(finer.iter().map(|effect| effect.log_bayes_factor));
        for effect in finer {
            let weight = probability * libm::exp(effect.log_bayes_factor - total) * effect.variance;
            for ((value, score), precision) in table.iter_mut().zip(self.scores).zip(&self.shapes.precisions) {
                *value += weight * score / (1.0 + effect.variance * precision);
            }
        }
    }

    fn add_steps(&self, table: &mut [f64], probabilities: &[f64; SCALES.len()]) {
        let mut coefficients = vec![0.0; self.step_zs.len()];
        for ((scale, probability), total) in SCALES.into_iter().zip(probabilities).zip(self.log_bayes_factors[STEP]) {
            for (coefficient, term) in coefficients.iter_mut().zip(self.step_terms(scale)) {
                *coefficient += probability * libm::exp(term - total) * shrinkage(scale);
            }
        }
        // Each step rises where its levels start and falls where they end, so one running sum adds them all.
        let mut rises = vec![0.0; table.len() + 1];
        for ((step, z), coefficient) in self.shapes.steps.iter().zip(&self.step_zs).zip(coefficients) {
            let height = coefficient * z / step.standard_error;
            rises[0] -= height * step.share;
            rises[step.levels.start] += height;
            rises[step.levels.end] -= height;
        }
        add_times(table, 1.0, &running_sums(&rises)[1..]);
    }

    /// The mean table, given each shape's posterior probability.
    pub fn posterior_mean(&self, probabilities: &ByShape) -> Vec<f64> {
        let mut table = vec![0.0; self.scores.len()];
        for (place, scale) in SCALES.into_iter().enumerate() {
            let of_line = probabilities[LINE][place];
            let of_curve = probabilities[CURVE][place];
            if let Some(finer) = self.random_effects.get(place) {
                let probability = if self.line_z.is_some() {
                    of_curve
                } else {
                    of_line + of_curve
                };
                self.add_random_effects(&mut table, probability, finer);
            }
            if let (Some(line), Some(z)) = (&self.shapes.line, self.line_z) {
                add_times(&mut table, of_line * shrinkage(scale) * z, line);
            }
            for (frequency, (cosine, z)) in self.shapes.cosines.iter().zip(&self.cosine_zs).enumerate() {
                add_times(
                    &mut table,
                    of_curve * shrinkage(cosine_variance(scale, frequency)) * z,
                    cosine,
                );
            }
        }
        self.add_steps(&mut table, &probabilities[STEP]);
        table
    }
}
