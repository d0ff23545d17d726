//! What kind of code a mapping holds.

use std::os::unix::ffi::OsStrExt;

use crate::model::Region;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    File,
    /// Anonymous memory.
    Jit,
    /// No code: a runtime maps its `jit-PID.dump` only so that profilers find it.
    JitDump,
    Vdso,
    /// The kernel's other pages, such as `[vsyscall]`.
    Special,
}

impl Class {
    pub fn of(region: &Region) -> Self {
        const PRIVATE: [&[u8]; 4] = [b"//anon", b"[anon", b"[heap]", b"[stack"];
        let path = region.path.as_os_str().as_bytes();
        let name = region.path.file_name().unwrap_or_default().as_bytes();
        match path {
            b"[vdso]" => Self::Vdso,
            _ if path.is_empty() || PRIVATE.iter().any(|start| path.starts_with(start)) => {
                Self::Jit
            }
            _ if Self::may_be_shared(region) => Self::Jit,
            [b'[', ..] => Self::Special,
            _ if name.starts_with(b"jit-") && name.ends_with(b".dump") => Self::JitDump,
            _ => Self::File,
        }
    }

    /// Whether it is anonymous memory of a kind that other processes can have too.
    pub fn may_be_shared(region: &Region) -> bool {
        const NAMES: [&[u8]; 4] = [b"/dev/zero", b"/anon_hugepage", b"/SYSV", b"[anon_shmem"];
        NAMES.iter().any(|start| region.path.as_os_str().as_bytes().starts_with(start))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{FileOffset, RuntimeAddress};

    #[test]
    fn each_kind_of_path_has_its_class() {
        let class = |path: &str| {
            Class::of(&Region {
                start: RuntimeAddress(0),
                end: RuntimeAddress(1),
                offset: FileOffset(0),
                file: <_>::default(),
                path: path.into(),
            })
        };
        assert_eq!(["", "//anon", "[anon:v8]", "/dev/zero"].map(class), [Class::Jit; 4]);
        assert_eq!(["/lib/libc.so.6", "/memfd:x", "/jit-1.dump/x"].map(class), [Class::File; 3]);
        assert_eq!(
            ["[vdso]", "[vsyscall]", "/tmp/jit-7.dump"].map(class),
            [Class::Vdso, Class::Special, Class::JitDump]
        );
    }
}
