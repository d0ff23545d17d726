//! The commands that read spools, and the readers of our exports.
