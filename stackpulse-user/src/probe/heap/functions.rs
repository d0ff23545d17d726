//! The functions of the allocators that we know, by name. `preload/functions.c` stands in for the same.

use crate::source::bpf::triggers::heap::Program;

/// What jemalloc is built with, by redis and by Rust's crate; tcmalloc's own names; and mimalloc's.
const PREFIXES: [&str; 5] = ["je_", "_rjem_", "tc_", "mi_", ""];

/// What a function does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Role {
    /// The program that finds the size among its arguments, if it allocates.
    pub allocates: Option<Program>,
    /// Its first argument.
    pub frees: bool,
}

impl Role {
    const FREE: Self = Self { allocates: None, frees: true };

    const fn allocating(program: Program) -> Self {
        Self { allocates: Some(program), frees: false }
    }

    pub fn of(name: &str) -> Option<Self> {
        let name = PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix))?;
        Some(match name {
            "malloc" | "mallocx" | "valloc" | "pvalloc" | "zalloc" | "malloc_aligned"
            | "zalloc_aligned" => Self::allocating(Program::Malloc),
            "calloc" => Self::allocating(Program::Calloc),
            "memalign" | "aligned_alloc" => Self::allocating(Program::Realloc),
            "posix_memalign" => Self::allocating(Program::PosixMemalign),
            "realloc" | "rallocx" | "realloc_aligned" => {
                Self { allocates: Some(Program::Realloc), frees: true }
            }
            "reallocarray" => Self { allocates: Some(Program::Reallocarray), frees: true },
            "free" | "free_sized" | "free_aligned_sized" | "dallocx" | "sdallocx" | "free_size"
            | "free_aligned" | "free_size_aligned" => Self::FREE,
            _ => return Self::of_operator(name),
        })
    }

    /// C++'s `new` and `delete`, but for their placement forms.
    fn of_operator(name: &str) -> Option<Self> {
        let (role, rest) = match name.split_at_checked(5)? {
            ("_Znwm" | "_Znam", rest) => (Self::allocating(Program::Malloc), rest),
            ("_ZdlP" | "_ZdaP", rest) => {
                (Self::FREE, rest.strip_prefix("vm").or(rest.strip_prefix('v'))?)
            }
            _ => return None,
        };
        let rest = rest.strip_prefix("St11align_val_t").unwrap_or(rest);
        matches!(rest, "" | "RKSt9nothrow_t").then_some(role)
    }
}

/// Whether a file with this function has an allocator. One with only `operator new` calls another's.
pub fn marks_allocator(name: &str) -> bool {
    let name = PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix));
    matches!(name, Some("malloc" | "mallocx" | "malloc_aligned" | "calloc"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::elf::Elf;
    use crate::probe::heap::preload::LIBRARY;

    #[test]
    fn each_function_that_the_library_stands_in_for_can_also_be_probed() {
        let mut names = Vec::new();
        let library = Elf::from_bytes(LIBRARY.into()).unwrap();
        library.each_export(|name, _| names.push(String::from_utf8_lossy(name).into_owned()));
        assert!(names.len() > 40, "{names:?}");
        names.retain(|name| Role::of(name).is_none());
        assert_eq!(names, [""; 0]);
    }

    #[test]
    fn a_namesake_or_a_placement_form_is_left_alone() {
        for name in ["zmalloc", "malloc_usable_size", "mi_heap_malloc", "_ZnwmPv", "_ZdlPvS_", "é"]
        {
            assert_eq!(Role::of(name), None, "{name}");
        }
    }
}
