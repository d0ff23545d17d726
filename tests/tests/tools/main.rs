//! Recordings of real programs, and comparisons with other tools. They need root, and the host.

mod go;
mod hung_mount;
mod import;
mod kernel_code;
mod native;
mod python;
mod redis;
mod vms;
