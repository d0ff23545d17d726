//! Recordings of real programs, and comparisons with other tools. They need root, and the host.

mod import;
mod go;
mod native;
