//! A policy in other languages.

pub mod sql;
