//! The user on whose behalf root acts.

use std::ffi::{CStr, OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;

#[derive(Clone, Copy, Debug)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
}

impl User {
    /// Whoever ran us through sudo.
    pub fn behind_sudo() -> Option<Self> {
        let id =
            |name: &str| std::env::var(name).ok()?.parse::<u32>().ok().filter(|&id| id != u32::MAX);
        Some(Self { uid: id("SUDO_UID")?, gid: id("SUDO_GID")? })
            .filter(|_| rustix::process::geteuid().is_root())
    }

    /// Under sudo, makes a file that user's.
    pub fn give(file: &File) {
        if let Some(Self { uid, gid }) = Self::behind_sudo() {
            // Some file systems have no owners.
            let _ = std::os::unix::fs::fchown(file, Some(uid), Some(gid));
        }
    }

    /// The user's name, home and groups, if the system knows them.
    pub fn account(self) -> Option<(OsString, OsString, Vec<u32>)> {
        // SAFETY: `passwd` holds only integers and pointers.
        let mut entry: libc::passwd = unsafe { std::mem::zeroed() };
        let (mut texts, mut found) = (vec![0; 16 << 10], std::ptr::null_mut());
        // SAFETY: all pointers are to locals, and the length is that of `texts`.
        unsafe {
            libc::getpwuid_r(
                self.uid,
                &raw mut entry,
                texts.as_mut_ptr(),
                texts.len(),
                &raw mut found,
            )
        };
        if found.is_null() {
            return None;
        }
        let (mut groups, mut count) = (vec![0; 1 << 16], 1 << 16);
        // SAFETY: the name is a C string in `texts`, and `count` is the length of `groups`.
        unsafe { libc::getgrouplist(entry.pw_name, self.gid, groups.as_mut_ptr(), &raw mut count) };
        groups.truncate(count as usize);
        // SAFETY: both are C strings in `texts`.
        let [name, home] =
            [entry.pw_name, entry.pw_dir].map(|text| unsafe { CStr::from_ptr(text) });
        Some((
            OsStr::from_bytes(name.to_bytes()).into(),
            OsStr::from_bytes(home.to_bytes()).into(),
            groups,
        ))
    }
}
