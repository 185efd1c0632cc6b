//! Result folders: writing and committing a run's files, and finding a policy or a contract that was saved in one.

mod json;
mod latest;
mod prune;
mod run_folder;
mod saved;

pub(crate) use self::latest::latest_run;
pub(crate) use self::prune::prune;
pub(crate) use self::run_folder::{CommitState, EarlierFile};
pub use self::run_folder::{RunFolder, pretty_json};
pub use self::saved::{SavedPolicy, find_contract, find_evaluation, find_policy, read_record, read_scores};
