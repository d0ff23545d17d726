//! The service manager.

use std::process::Command;

use rustix::thread::CapabilitySet;
use sd_notify::NotifyState;

/// Whether it has started us, and so can start us again.
pub fn is_supervising() -> bool {
    std::env::var_os("NOTIFY_SOCKET").is_some()
}

/// Ends the wait of `systemctl start`.
pub fn notify_ready() {
    if let Err(error) = sd_notify::notify(&[NotifyState::Ready]) {
        log::warn!("cannot tell systemd that we have started: {error}");
    }
}

/// Those that a unit is given, with its overrides. `None` without systemd, or without such a unit.
pub fn ambient_capabilities(unit: &str) -> Option<CapabilitySet> {
    let arguments = ["show", "--property=LoadState,AmbientCapabilities", unit];
    let shown = Command::new("systemctl").args(arguments).output().ok()?;
    let shown = String::from_utf8_lossy(&shown.stdout).to_uppercase();
    let names = shown.split(['=', ' ', '\n']).filter_map(|word| word.strip_prefix("CAP_"));
    shown.contains("LOADSTATE=LOADED").then(|| names.filter_map(CapabilitySet::from_name).collect())
}
