//! A row's upper convex hull of gain against spend: from its cheapest arm, the increments that are worth buying.
//!
//! Each has a break-even price, which is its gain per unit of money.

use crate::data::arms::ArmId;
use crate::decision::menu::Offer;

/// A move from one arm to a dearer one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Increment {
    pub from: Offer,
    pub to: Offer,
    pub price: f32,
}

/// The hull of one row at a time. It keeps its buffers from row to row.
#[derive(Default)]
pub struct ConvexHull {
    by_spend: Vec<Offer>,
    vertices: Vec<Offer>,
    /// The edges between the vertices.
    increments: Vec<Increment>,
}

impl ConvexHull {
    /// Makes this the hull of a row's offers. Of equals, the earlier is taken.
    pub fn build(&mut self, offers: impl Iterator<Item = Offer>) {
        self.by_spend.clear();
        self.by_spend.extend(offers);
        self.by_spend.sort_by(|a, b| a.spend.total_cmp(&b.spend));
        self.vertices.clear();
        self.increments.clear();

        for &offer in &self.by_spend {
            if self.vertices.last().is_some_and(|cheaper| offer.gain <= cheaper.gain) {
                continue;
            }

            // Drop the vertices that this arm puts inside the hull, until prices fall from each increment to the next.
            while let Some(&last) = self.vertices.last() {
                let extra_spend = offer.spend - last.spend;
                let price = (((offer.gain - last.gain) / extra_spend) as f32).clamp(f32::MIN_POSITIVE, f32::MAX);
                if extra_spend > 0.0 && self.increments.last().is_none_or(|before| before.price > price) {
                    self.increments.push(Increment {
                        from: last,
                        to: offer,
                        price,
                    });
                    break;
                }
                self.vertices.pop();
                self.increments.pop();
            }
            self.vertices.push(offer);
        }
    }

    /// What the row gets if nothing is bought for it. Every row has an offer, since control is always open.
    pub fn start(&self) -> Offer {
        self.vertices.first().copied().unwrap_or(Offer {
            arm: ArmId(0),
            gain: 0.0,
            spend: 0.0,
        })
    }

    /// The row's increments, by falling price.
    pub fn increments(&self) -> &[Increment] {
        &self.increments
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hull_skips_arms_that_no_price_would_choose() {
        let offers = [
            (0, 0.0, 0.0),
            (1, 7.0, 4.0),
            (2, 6.0, 2.0),
            (3, 1.0, 1.0),
            (4, 7.0, 5.0),
        ];
        let offers = offers.map(|(arm, gain, spend)| Offer {
            arm: ArmId(arm),
            gain,
            spend,
        });
        let mut hull = ConvexHull::default();
        hull.build(offers.into_iter());

        let increment = |from: usize, to: usize, price| Increment {
            from: offers[from],
            to: offers[to],
            price,
        };
        assert_eq!(hull.start(), offers[0]);
        assert_eq!(hull.increments(), [increment(0, 2, 3.0), increment(2, 1, 0.5)]);
    }
}
