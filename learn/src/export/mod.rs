//! A policy in other languages.

pub mod formula;
pub mod onnx;
pub mod sql;
