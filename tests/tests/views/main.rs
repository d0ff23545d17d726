//! The commands that read spools, on recordings with known contents.

mod copies;
mod diff;
mod events;
mod excerpt;
mod files;
mod filters;
mod flamegraph;
mod formats;
mod inputs;
mod languages;
mod libraries;
mod locks;
mod manual;
mod memory;
mod merging;
mod names;
mod over_time;
mod own_code;
mod rates;
mod readers;
mod report;
mod scene;
mod serve;
mod tasks;
mod top;
mod waits;
