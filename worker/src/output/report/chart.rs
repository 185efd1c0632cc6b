//! The geometry of the report's charts. The template only draws what is worked out here.

use serde::Serialize;

/// A straight axis from values to places between 0 and 100.
#[derive(Clone, Copy)]
pub struct Axis {
    low: f64,
    high: f64,
}

#[derive(Serialize)]
pub struct Tick {
    at: f64,
    label: String,
}

/// A number with enough decimals to show two digits of `precision`, and separators if it is large.
pub fn number(value: f64, precision: f64) -> String {
    let precision = if precision > 0.0 {
        precision
    } else {
        value.abs().max(1e-3) / 100.0
    };
    decimals(value, (1.0 - libm::log10(precision).floor()).clamp(0.0, 9.0) as usize)
}

fn decimals(value: f64, decimals: usize) -> String {
    let text = format!("{:.decimals$}", value.abs());
    let sign = if value < 0.0 && text.contains(|digit| ('1'..='9').contains(&digit)) {
        "−"
    } else {
        ""
    };
    let (whole, fraction) = text.split_at(text.find('.').unwrap_or(text.len()));
    match whole.parse() {
        Ok(whole) => format!("{sign}{}{fraction}", policyjob_learn::phrase::count(whole)),
        Err(_) => format!("{value:.2e}"),
    }
}

impl Axis {
    pub fn over(values: impl IntoIterator<Item = f64>) -> Self {
        let finite = values.into_iter().filter(|value| value.is_finite());
        let (low, high) = finite.fold((f64::MAX, f64::MIN), |(low, high), value| {
            (low.min(value), high.max(value))
        });
        match (low, high) {
            _ if low > high => Self { low: 0.0, high: 1.0 },
            _ if high - low <= 1e-9 * high.abs() => Self {
                low: low - low.abs().max(1.0) / 2.0,
                high: high + high.abs().max(1.0) / 2.0,
            },
            _ => Self { low, high },
        }
    }

    pub fn place(self, value: f64) -> f64 {
        ((value - self.low) / (self.high - self.low) * 1e4).round() / 100.0
    }

    /// About five round values.
    pub fn ticks(self, suffix: &str) -> Vec<Tick> {
        let rough = (self.high - self.low) / 6.0;
        let power = libm::log10(rough).floor();
        let step = [1.0, 2.0, 5.0, 10.0]
            .map(|factor| factor * libm::exp10(power))
            .into_iter()
            .find(|&step| step >= rough)
            .unwrap_or(rough);
        let digits = (-libm::log10(step * 1.001).floor()).clamp(0.0, 12.0) as usize;
        let values = (0..8).map(|index| ((self.low / step).ceil() + f64::from(index)) * step);
        let tick = |value: f64| Tick {
            at: self.place(value),
            label: decimals(value, digits) + suffix,
        };
        values
            .take_while(|&value| value <= self.high + step * 1e-6)
            .map(tick)
            .collect()
    }
}

/// A line of a chart, before it is placed.
pub struct Series {
    pub name: String,
    /// Which of the page's colours it has.
    pub colour: usize,
    pub dashed: bool,
    pub points: Vec<(f64, f64)>,
}

#[derive(Serialize)]
struct ChartLine {
    name: String,
    colour: usize,
    dashed: bool,
    points: String,
}

#[derive(Serialize)]
pub struct Chart {
    lines: Vec<ChartLine>,
    across: Vec<Tick>,
    up: Vec<Tick>,
}

impl Chart {
    /// `suffix` follows each value along the bottom.
    pub fn new(series: Vec<Series>, suffix: &str) -> Self {
        let points = || series.iter().flat_map(|series| &series.points);
        let (across, up) = (
            Axis::over(points().map(|point| point.0)),
            Axis::over(points().map(|point| point.1)),
        );
        let place = |&(x, y): &(f64, f64)| format!("{},{:.2} ", across.place(x), 100.0 - up.place(y));
        let line = |Series {
                        name,
                        colour,
                        dashed,
                        points,
                    }| ChartLine {
            name,
            colour,
            dashed,
            points: points.iter().map(place).collect(),
        };
        Self {
            lines: series.into_iter().map(line).collect(),
            across: across.ticks(suffix),
            up: up.ticks(""),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_show_what_their_precision_supports() {
        assert_eq!(
            [number(0.18123, 0.006), number(-12345.6, 250.0), number(-0.00001, 0.2)],
            ["0.1812", "−12,346", "0.00"]
        );
    }

    #[test]
    fn ticks_are_round_and_inside_the_axis() {
        let labels: Vec<_> = Axis::over([-0.013, 0.094])
            .ticks("")
            .into_iter()
            .map(|tick| tick.label)
            .collect();
        assert_eq!(labels, ["0.00", "0.02", "0.04", "0.06", "0.08"]);
    }
}
