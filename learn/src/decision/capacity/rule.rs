//! The rule that a search leaves: for each pass, the group that a row falls in, and where that group goes.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::offers::RowOffers;
use crate::data::arms::ArmId;
use crate::decision::RowIdentity;
use crate::decision::menu::{Offer, RowMenu};
use crate::decision::supply::{Constraints, ShadowPrices};
use crate::numeric::hash::{Draw, Purpose};

/// The rows that are between two arms are dealt into this many lots, which tells tied ones apart.
const LOTS: u64 = 64;
/// A margin keeps up to this many bits of its fraction, and fewer where many pairs of arms would make too many groups.
const MARGIN_BITS: u32 = 3;
const GROUP_BITS_PER_OCTAVE: u32 = 8;

/// Where a row is: at one arm if both are the same, and else between two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    from: ArmId,
    to: ArmId,
}

impl Position {
    pub(super) fn at(arm: ArmId) -> Self {
        Self { from: arm, to: arm }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct GroupKey {
    pub(super) from: ArmId,
    pub(super) to: ArmId,
    /// The leading bits of what the move gains at the pass's prices, with its sign.
    margin: i16,
    lot: u8,
}

impl GroupKey {
    pub(super) fn is_lot(self) -> bool {
        self.lot > 0
    }

    /// What becomes of a group that a pass does not list.
    pub(super) fn usual_move(self) -> Move {
        if self.margin > 0 { Move::Go } else { Move::Stay }
    }
}

/// Where a group of wholly identical rows is cut, in input order.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct CopyCut {
    pub input_split: u32,
    /// The copies in earlier input splits go, and so many of this one's. The next is divided, and the others stay.
    pub copies: u64,
    /// The share of all copies that goes.
    pub share: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Move {
    Stay,
    Go,
    /// The rows are left between the two arms.
    Divide,
    Cut(CopyCut),
    /// Each row goes back to its safe arm.
    Retreat,
}

/// How one pass puts rows in groups.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Grouping {
    pub pass: u32,
    pub prices: ShadowPrices,
    /// Whether rows that are at an arm propose a move. If not, only those between two are still to be settled.
    pub proposes: bool,
}

impl Grouping {
    #[inline]
    fn draw(&self, hash: u64) -> u64 {
        Draw::new(0, Purpose::Moves).within(self.pass.into()).of(hash)
    }

    /// The best other arm. After the first pass, half of the rows draw among all that beat their own: where all rows
    /// agree on the order of the arms, each pass would otherwise try just one more.
    #[inline]
    fn proposal(&self, row: &RowOffers, own: Offer) -> ArmId {
        let own_merit = self.prices.merit(own);
        let others = || row.offers().filter(|offer| offer.arm != own.arm);
        let mut best = own.arm;
        let mut best_merit = f64::NEG_INFINITY;
        let mut better_arms = 0;
        for offer in others() {
            let merit = self.prices.merit(offer);
            better_arms += u64::from(merit > own_merit);
            if merit > best_merit {
                best = offer.arm;
                best_merit = merit;
            }
        }
        if self.pass == 0 || better_arms < 2 {
            return best;
        }
        // The draw follows the offers, so that a new row proposes what the scored rows with its offers did.
        let place = self.draw(best_merit.to_bits()) % (2 * better_arms);
        let mut better = others().filter(|&offer| self.prices.merit(offer) > own_merit);
        better.nth(place as usize).map_or(best, |offer| offer.arm)
    }

    /// A move's gain at the prices, as a share of what they charge for it. Rows that agree in this change their minds at
    /// about the same change in the prices, however large their baskets.
    #[inline]
    fn margin(&self, constraints: &Constraints, from: Offer, to: Offer) -> i16 {
        let prices = &self.prices;
        let is_capped = |offer: Offer| constraints.capacities[offer.arm.index()].is_some();
        let spend = (to.spend - from.spend).abs();
        let charge = if is_capped(from) || is_capped(to) {
            prices.budget * spend + prices.capacities[from.arm.index()] + prices.capacities[to.arm.index()]
        } else {
            spend
        };
        let gain = prices.merit(to) - prices.merit(from);
        let margin = if charge > 0.0 { gain / charge } else { gain };

        let pair_bits = 2 * prices.capacities.len().ilog2();
        let kept_bits = GROUP_BITS_PER_OCTAVE.saturating_sub(pair_bits).min(MARGIN_BITS);
        let size = 1 + (margin.abs().to_bits() >> (f64::MANTISSA_DIGITS - 1 - kept_bits)) as i16;
        if margin > 0.0 { size } else { -size }
    }

    #[inline]
    pub fn key(&self, constraints: &Constraints, row: &RowOffers, position: Position) -> GroupKey {
        let from = row.offer(position.from);
        let (to, lot) = if position.from != position.to {
            (position.to, 1 + (self.draw(row.hash) % LOTS) as u8)
        } else if self.proposes {
            (self.proposal(row, from), 0)
        } else {
            (from.arm, 0)
        };
        let margin = if to == from.arm {
            0
        } else {
            self.margin(constraints, from, row.offer(to))
        };
        GroupKey {
            from: from.arm,
            to,
            margin,
            lot,
        }
    }
}

/// One pass's groups, and their moves where those are not the usual ones.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PassMoves {
    pub(super) grouping: Grouping,
    pub(super) moves: FxHashMap<GroupKey, Move>,
    /// The rows of each group that is a lot.
    pub(super) lot_rows: FxHashMap<GroupKey, u64>,
}

impl PassMoves {
    /// The lot of a row that the search did not see, drawn in proportion to the rows that each lot had. Its own hash
    /// would not do: identical rows fill a single lot, and leave the others without a move.
    fn drawn_lot(&self, key: GroupKey, hash: u64) -> GroupKey {
        let lots = || (1..=LOTS as u8).map(|lot| GroupKey { lot, ..key });
        let rows = |lot: &GroupKey| self.lot_rows.get(lot).copied().unwrap_or(0);
        let all_rows: u64 = lots().map(|lot| rows(&lot)).sum();
        let Some(place) = self.grouping.draw(hash).checked_rem(all_rows) else {
            return key;
        };
        let mut rows_so_far = 0;
        let reaches_place = |lot: &GroupKey| {
            rows_so_far += rows(lot);
            rows_so_far > place
        };
        lots().find(reaches_place).unwrap_or(key)
    }
}

/// Makes one pass's moves for the rows of one input split, in order.
pub(super) struct Mover<'a> {
    pass: &'a PassMoves,
    copies_seen: FxHashMap<GroupKey, u64>,
}

impl<'a> Mover<'a> {
    pub fn new(pass: &'a PassMoves) -> Self {
        Self {
            pass,
            copies_seen: FxHashMap::default(),
        }
    }

    /// Where a row of a group goes. One with no `input_split` was not among those that the search saw.
    #[inline]
    pub fn position(&mut self, key: GroupKey, row: &RowOffers, input_split: Option<u32>) -> Position {
        let between = Position {
            from: key.from,
            to: key.to,
        };
        let goes = match self.pass.moves.get(&key).copied().unwrap_or(key.usual_move()) {
            Move::Stay => false,
            Move::Go => true,
            Move::Divide => return between,
            Move::Retreat => return Position::at(row.safe()),
            Move::Cut(cut) => match input_split {
                None => Draw::new(0, Purpose::Ties).of(self.pass.grouping.draw(row.hash)) < Draw::cutoff(cut.share),
                Some(input_split) => {
                    let seen = self.copies_seen.entry(key).or_default();
                    let place = (input_split, std::mem::replace(seen, *seen + 1));
                    if place == (cut.input_split, cut.copies) {
                        return between;
                    }
                    place < (cut.input_split, cut.copies)
                }
            },
        };
        Position::at(if goes { key.to } else { key.from })
    }
}

/// The result of a search.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MoveRule {
    pub(super) constraints: Constraints,
    pub(super) passes: Vec<PassMoves>,
    pub(crate) prices: ShadowPrices,
}

impl MoveRule {
    pub(crate) fn replay(&self) -> Replay<'_> {
        Replay::new(&self.constraints, &self.passes)
    }
}

/// Takes the rows of one input split, in order, through the moves of some passes.
pub struct Replay<'a> {
    constraints: &'a Constraints,
    movers: Vec<Mover<'a>>,
    row: RowOffers,
}

impl<'a> Replay<'a> {
    pub(super) fn new(constraints: &'a Constraints, passes: &'a [PassMoves]) -> Self {
        Self {
            constraints,
            movers: passes.iter().map(Mover::new).collect(),
            row: RowOffers::default(),
        }
    }

    #[inline]
    pub(super) fn position(&mut self, row: &RowOffers, input_split: Option<u32>) -> Position {
        let mut position = Position::at(row.safe());
        for mover in &mut self.movers {
            let mut key = mover.pass.grouping.key(self.constraints, row, position);
            if input_split.is_none() && key.is_lot() {
                key = mover.pass.drawn_lot(key, row.hash);
            }
            position = mover.position(key, row, input_split);
        }
        position
    }

    #[inline]
    pub(crate) fn arm(&mut self, menu: RowMenu, identity: RowIdentity) -> ArmId {
        let mut row = std::mem::take(&mut self.row);
        row.fill(self.constraints, menu, identity.hash);
        let position = self.position(&row, identity.place.map(|place| place.input_split));
        self.row = row;
        position.from
    }
}
