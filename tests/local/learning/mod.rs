//! What is learned and what is said of it, on data whose answer is known.

mod default_learner;
mod evaluation;
mod planted;
mod real_data;
mod warnings;
