//! The program as `cargo xtask package` links it statically.

fn main() -> std::process::ExitCode {
    #[cfg(target_env = "gnu")]
    use_built_in_name_services();
    stackpulse_user::main()
}

/// A static glibc would load the modules that the host's `nsswitch.conf` names. Those are made for
/// the host's own glibc, and can crash in another. Files and DNS are built in:
/// <https://developers.redhat.com/articles/2023/08/31/how-we-ensure-statically-linked-applications-stay-way>.
#[cfg(target_env = "gnu")]
fn use_built_in_name_services() {
    use std::ffi::{c_char, c_int};
    unsafe extern "C" {
        /// From `<nss.h>`.
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    let files = [c"passwd", c"group", c"initgroups", c"services"].map(|it| (it, c"files"));
    for (database, services) in files.into_iter().chain([(c"hosts", c"files dns")]) {
        // SAFETY: both are C strings, and there is no other thread yet.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
