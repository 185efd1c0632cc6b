//! Linear programmes with few constraints and many variables that each lie from 0 to 1.
//!
//! This is the dual simplex method with bound flipping: one step passes over all the variables that a rise in a price
//! makes unprofitable, so the steps follow the constraints and not the variables. It is written here since its prices are
//! part of the result, and must have the same bits on every machine and in every release of a library.

use super::hash;

/// A constraint counts as met if it is passed by less than this share of its scale.
const FEASIBILITY: f64 = 1e-10;
/// No smaller entry is divided by.
const LEAST_PIVOT: f64 = 1e-11;
/// Values are moved by up to this share, so that ties cannot make the method go round in a circle.
const PERTURBATION: f64 = 1e-11;
const STEPS_PER_CONSTRAINT: usize = 200;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Constraint {
    /// What the variables may use in all. It may be negative.
    pub room: f64,
    /// A positive size, against which a rounding error is judged.
    pub scale: f64,
}

/// A variable, as it is at 1.
#[derive(Clone, Debug)]
pub(crate) struct Activity {
    pub value: f64,
    /// What it uses of some constraints, each by its place.
    pub uses: Vec<(usize, f64)>,
}

#[derive(Clone, Debug)]
pub(crate) struct Solution {
    /// For each activity. At most as many as there are constraints are neither 0 nor 1.
    pub shares: Vec<f64>,
    /// For each constraint, what one more unit of room would add to the value.
    pub prices: Vec<f64>,
    pub value: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum VariableState {
    AtZero,
    AtUpper,
    Basic,
}

/// An activity or a slack, scaled so that its largest entry is 1.
struct Variable {
    value: f64,
    entries: Vec<(usize, f64)>,
    upper: f64,
    state: VariableState,
}

impl Variable {
    fn of_activity(index: usize, activity: &Activity, constraints: &[Constraint]) -> Self {
        let scaled = || {
            activity
                .uses
                .iter()
                .map(|&(row, used)| (row, used / constraints[row].scale))
        };
        let upper = scaled().map(|(_, used)| used.abs()).fold(FEASIBILITY, f64::max);
        let nudge = hash::mix(index as u64) as f64 / u64::MAX as f64;
        Self {
            value: activity.value / upper * (1.0 + PERTURBATION * nudge),
            entries: scaled().map(|(row, used)| (row, used / upper)).collect(),
            upper,
            state: if activity.value > 0.0 {
                VariableState::AtUpper
            } else {
                VariableState::AtZero
            },
        }
    }

    fn slack(row: usize) -> Self {
        Self {
            value: 0.0,
            entries: vec![(row, 1.0)],
            upper: f64::INFINITY,
            state: VariableState::Basic,
        }
    }

    fn times(&self, by_row: &[f64]) -> f64 {
        self.entries.iter().map(|&(row, entry)| entry * by_row[row]).sum()
    }

    /// Its share of its range at some level. What rounding left next to a bound is put on it.
    fn share(&self, level: f64) -> f64 {
        if level <= FEASIBILITY.min(self.upper / 2.0) {
            0.0
        } else if level >= self.upper - FEASIBILITY {
            1.0
        } else {
            level / self.upper
        }
    }
}

/// A basic variable that is out of its range.
#[derive(Clone, Copy)]
struct Violation {
    row: usize,
    size: f64,
    /// The bound that it has passed.
    bound: VariableState,
}

/// The change in the prices at which a variable stops being right where it is.
struct Breakpoint {
    variable: usize,
    step: f64,
    /// How much of the violation goes if it moves to its other bound.
    relief: f64,
}

struct Tableau {
    variables: Vec<Variable>,
    room: Vec<f64>,
    /// The basic variable of each row, and the inverse of their columns.
    basis: Vec<usize>,
    inverse: Vec<Vec<f64>>,
}

impl Tableau {
    /// With all prices at zero, where every activity of some value is taken.
    fn new(constraints: &[Constraint], activities: &[Activity]) -> Self {
        let rows = 0..constraints.len();
        let of_activity = |(index, activity)| Variable::of_activity(index, activity, constraints);
        let variables = activities.iter().enumerate().map(of_activity);
        let unit_row = |row: usize| rows.clone().map(|column| f64::from(column == row)).collect();
        Self {
            variables: variables.chain(rows.clone().map(Variable::slack)).collect(),
            room: constraints.iter().map(|limit| limit.room / limit.scale).collect(),
            basis: rows.clone().map(|row| activities.len() + row).collect(),
            inverse: rows.clone().map(unit_row).collect(),
        }
    }

    /// Of the basic variables.
    fn levels(&self) -> Vec<f64> {
        let mut left = self.room.clone();
        for variable in &self.variables {
            if variable.state == VariableState::AtUpper {
                for &(row, entry) in &variable.entries {
                    left[row] -= entry * variable.upper;
                }
            }
        }
        let level = |row: &Vec<f64>| row.iter().zip(&left).map(|(factor, left)| factor * left).sum();
        self.inverse.iter().map(level).collect()
    }

    fn prices(&self) -> Vec<f64> {
        let mut prices = vec![0.0; self.room.len()];
        for (&variable, row) in self.basis.iter().zip(&self.inverse) {
            for (price, factor) in prices.iter_mut().zip(row) {
                *price += self.variables[variable].value * factor;
            }
        }
        prices
    }

    fn worst_violation(&self) -> Option<Violation> {
        let violation = |(row, level): (usize, f64)| {
            let upper = self.variables[self.basis[row]].upper;
            let (size, bound) = if level < 0.0 {
                (-level, VariableState::AtZero)
            } else {
                (level - upper, VariableState::AtUpper)
            };
            Violation { row, size, bound }
        };
        let violations = self.levels().into_iter().enumerate().map(violation);
        violations
            .filter(|violation| violation.size > FEASIBILITY)
            .max_by(|a, b| a.size.total_cmp(&b.size))
    }

    /// Of the variables whose move would lessen a violation, in the order in which the prices reach them.
    fn breakpoints(&self, violation: Violation) -> Vec<Breakpoint> {
        let direction = |state: VariableState| if state == VariableState::AtZero { 1.0 } else { -1.0 };
        let prices = self.prices();
        let mut breakpoints = Vec::new();
        for (index, variable) in self.variables.iter().enumerate() {
            if variable.state == VariableState::Basic {
                continue;
            }
            let entry = variable.times(&self.inverse[violation.row]);
            let rate = -direction(violation.bound) * direction(variable.state) * entry;
            if rate > LEAST_PIVOT {
                let loss = direction(variable.state) * (variable.times(&prices) - variable.value);
                breakpoints.push(Breakpoint {
                    variable: index,
                    step: loss.max(0.0) / rate,
                    relief: rate * variable.upper,
                });
            }
        }
        breakpoints.sort_by(|a, b| a.step.total_cmp(&b.step));
        breakpoints
    }

    /// Removes a violation, and says whether that could be done.
    fn remove(&mut self, violation: Violation) -> bool {
        let mut left = violation.size;
        for Breakpoint { variable, relief, .. } in self.breakpoints(violation) {
            if relief >= left - FEASIBILITY {
                self.pivot(violation, variable);
                return true;
            }
            left -= relief;
            let state = &mut self.variables[variable].state;
            *state = match *state {
                VariableState::AtZero => VariableState::AtUpper,
                _ => VariableState::AtZero,
            };
        }
        false
    }

    fn pivot(&mut self, leaving: Violation, entering: usize) {
        let variable = &self.variables[entering];
        let column: Vec<f64> = self.inverse.iter().map(|row| variable.times(row)).collect();
        let pivot = column[leaving.row];
        let pivot_row: Vec<f64> = self.inverse[leaving.row].iter().map(|factor| factor / pivot).collect();
        for (row, entry) in self.inverse.iter_mut().zip(column) {
            for (factor, pivot_factor) in row.iter_mut().zip(&pivot_row) {
                *factor -= entry * pivot_factor;
            }
        }
        self.inverse[leaving.row] = pivot_row;

        self.variables[self.basis[leaving.row]].state = leaving.bound;
        self.variables[entering].state = VariableState::Basic;
        self.basis[leaving.row] = entering;
    }
}

/// The shares of the activities that have the most value within the constraints.
///
/// Where no shares meet the constraints, or rounding keeps the method from ending, it gives those that it had reached.
/// A caller that must keep to a limit checks it again.
pub(crate) fn maximise(constraints: &[Constraint], activities: &[Activity]) -> Solution {
    let mut tableau = Tableau::new(constraints, activities);
    for _ in 0..STEPS_PER_CONSTRAINT * constraints.len() {
        match tableau.worst_violation() {
            Some(violation) if tableau.remove(violation) => {}
            _ => break,
        }
    }

    let at_bound = |variable: &Variable| f64::from(variable.state == VariableState::AtUpper);
    let mut shares: Vec<f64> = tableau.variables.iter().map(at_bound).collect();
    for (&variable, level) in tableau.basis.iter().zip(tableau.levels()) {
        shares[variable] = tableau.variables[variable].share(level);
    }
    let slacks = &tableau.variables[activities.len()..];
    let price = |((price, constraint), slack): ((f64, &Constraint), &Variable)| match slack.state {
        VariableState::Basic => 0.0,
        _ => (price / constraint.scale).max(0.0),
    };
    shares.truncate(activities.len());
    Solution {
        value: activities
            .iter()
            .zip(&shares)
            .map(|(taken, share)| taken.value * share)
            .sum(),
        prices: tableau
            .prices()
            .into_iter()
            .zip(constraints)
            .zip(slacks)
            .map(price)
            .collect(),
        shares,
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    /// A feasible solution whose value meets the bound that its prices give is the best there is.
    #[test]
    fn solutions_are_feasible_and_meet_their_dual_bound() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for _ in 0..300 {
            let constraints: Vec<Constraint> = (0..rng.random_range(1..8))
                .map(|_| Constraint {
                    room: rng.random_range(0..20).into(),
                    scale: 10.0,
                })
                .collect();
            let activities: Vec<Activity> = (0..rng.random_range(0..60))
                .map(|_| Activity {
                    value: rng.random_range(-2..6).into(),
                    uses: (0..constraints.len())
                        .map(|row| (row, rng.random_range(-1..4).into()))
                        .collect(),
                })
                .collect();

            let Solution { shares, prices, value } = maximise(&constraints, &activities);
            let mut bound = 0.0;
            for (row, constraint) in constraints.iter().enumerate() {
                let uses = activities.iter().zip(&shares);
                let used: f64 = uses.map(|(activity, share)| activity.uses[row].1 * share).sum();
                assert!(used <= constraint.room + 1e-7);
                bound += prices[row] * constraint.room;
            }
            for activity in &activities {
                let charge: f64 = activity.uses.iter().map(|&(row, used)| prices[row] * used).sum();
                bound += (activity.value - charge).max(0.0);
            }
            assert!((bound - value).abs() < 1e-6, "{value} against {bound}");
            assert!(shares.iter().filter(|share| share.fract() != 0.0).count() <= constraints.len());
        }
    }
}
