//! Boosting: shallow trees on what earlier trees left, stopped early by cross-validation.
//!
//! A [`Booster`] grows one model for each fold, which never sees that fold's rows. Every tree takes a small Newton step
//! down its [`crate::objective`]. A tree of effects does so on the [`r_loss`].

mod booster;
mod early_stopping;
mod fit;
mod gain_bound;
mod loss;
mod model;
mod r_loss;
mod splitting;
mod state;

pub use self::booster::{Booster, Round};
pub use self::early_stopping::EarlyStopping;
pub use self::fit::FitThreads;
pub use self::loss::Loss;
pub use self::model::{BoostedModel, RoundScorers};
pub use self::splitting::GradientSearch;
pub use self::state::{BoosterRows, BoosterState, Boosting};
