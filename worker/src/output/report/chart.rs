//! The geometry of the report's charts. The template only draws what is worked out here.

use serde::Serialize;

use super::format::with_decimals;

/// Values that differ by no more than this share are one value to an axis.
const NEGLIGIBLE_SPAN: f64 = 1e-9;
/// Ticks divide an axis into at most this many parts.
const MAX_TICK_GAPS: f64 = 6.0;
/// Bounds the ticks even where rounding keeps them from advancing.
const MAX_TICKS: u8 = 8;
const MAX_TICK_DECIMALS: f64 = 12.0;
/// Keeps a gap that rounding left just below a power of ten from getting one more decimal.
const GAP_ROUNDING: f64 = 1.001;
/// The share of a gap by which rounding may put the last tick past the axis's end.
const END_ROUNDING: f64 = 1e-6;

/// A straight axis from values to places between 0 and 100.
#[derive(Clone, Copy)]
pub(crate) struct Axis {
    low: f64,
    high: f64,
}

#[derive(Serialize)]
struct Tick {
    at: f64,
    label: String,
}

impl Axis {
    pub fn over(values: impl IntoIterator<Item = f64>) -> Self {
        let mut low = f64::MAX;
        let mut high = f64::MIN;
        for value in values.into_iter().filter(|value| value.is_finite()) {
            low = low.min(value);
            high = high.max(value);
        }

        if low > high {
            return Self { low: 0.0, high: 1.0 };
        }
        if high - low <= NEGLIGIBLE_SPAN * high.abs() {
            low -= low.abs().max(1.0) / 2.0;
            high += high.abs().max(1.0) / 2.0;
        }
        Self { low, high }
    }

    /// In percent, to two decimals.
    pub(crate) fn place(self, value: f64) -> f64 {
        let share = (value - self.low) / (self.high - self.low);
        (share * 1e4).round() / 100.0
    }

    /// About five round values.
    fn ticks(self, suffix: &str) -> Vec<Tick> {
        let gap = round_up((self.high - self.low) / MAX_TICK_GAPS);
        let decimals = (-libm::log10(gap * GAP_ROUNDING).floor()).clamp(0.0, MAX_TICK_DECIMALS) as usize;
        let first = (self.low / gap).ceil();
        (0..MAX_TICKS)
            .map(|index| (first + f64::from(index)) * gap)
            .take_while(|&value| value <= self.high + gap * END_ROUNDING)
            .map(|value| Tick {
                at: self.place(value),
                label: with_decimals(value, decimals) + suffix,
            })
            .collect()
    }
}

/// The next number that is 1, 2 or 5 times a power of ten.
fn round_up(value: f64) -> f64 {
    let power_of_ten = libm::exp10(libm::log10(value).floor());
    let round_values = [1.0, 2.0, 5.0, 10.0].map(|factor| factor * power_of_ten);
    round_values.into_iter().find(|&round| round >= value).unwrap_or(value)
}

#[derive(Clone, Copy)]
pub(crate) struct ChartPoint {
    pub x: f64,
    pub y: f64,
    /// How far its band reaches to each side.
    pub margin: f64,
}

/// A line of a chart, before it is placed.
pub(crate) struct Series {
    pub name: String,
    /// Which of the page's colours it has.
    pub(crate) colour: usize,
    pub(crate) dashed: bool,
    pub points: Vec<ChartPoint>,
}

#[derive(Serialize)]
struct ChartLine {
    name: String,
    colour: usize,
    dashed: bool,
    /// As an SVG polyline takes them.
    points: String,
    /// The outline of its band, unless it has none.
    band: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Chart {
    lines: Vec<ChartLine>,
    across: Vec<Tick>,
    up: Vec<Tick>,
}

impl Chart {
    /// `suffix` follows each value along the bottom.
    pub fn new(all_series: Vec<Series>, suffix: &str) -> Self {
        let points = || all_series.iter().flat_map(|series| &series.points);
        let across = Axis::over(points().map(|point| point.x));
        let up = Axis::over(points().flat_map(|point| [point.y - point.margin, point.y + point.margin]));

        // SVG counts from the top.
        let place = |x: f64, y: f64| format!("{},{:.2} ", across.place(x), 100.0 - up.place(y));
        let band = |points: &[ChartPoint]| {
            let above = points.iter().map(|point| place(point.x, point.y + point.margin));
            let below = points.iter().rev().map(|point| place(point.x, point.y - point.margin));
            let has_band = points.iter().any(|point| point.margin > 0.0);
            has_band.then(|| above.chain(below).collect())
        };
        let lines = all_series.into_iter().map(|series| ChartLine {
            name: series.name,
            colour: series.colour,
            dashed: series.dashed,
            points: series.points.iter().map(|point| place(point.x, point.y)).collect(),
            band: band(&series.points),
        });
        Self {
            lines: lines.collect(),
            across: across.ticks(suffix),
            up: up.ticks(""),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_inside_the_axis() {
        let ticks = Axis::over([-0.013, 0.094]).ticks("");
        let labels: Vec<String> = ticks.into_iter().map(|tick| tick.label).collect();
        assert_eq!(labels, ["0.00", "0.02", "0.04", "0.06", "0.08"]);
    }
}
