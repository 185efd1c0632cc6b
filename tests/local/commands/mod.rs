//! The commands beside `run`, and what a user is told of a mistake.

mod check;
mod init;
mod mistakes;
mod verify;
