//! The commands that read spools, on recordings with known contents.

mod copies;
mod diff;
mod filters;
mod flamegraph;
mod formats;
mod inputs;
mod merging;
mod readers;
mod report;
mod scene;
mod top;
