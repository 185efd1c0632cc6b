//! The files that the repository ships are current.

mod reference;
mod shipped_files;
