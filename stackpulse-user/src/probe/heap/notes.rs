//! What a file tells of allocations that no probe can see.

use crate::elf::Elf;

/// A symbol that each runtime exports, and what it keeps from `malloc`.
const RUNTIMES: [(&str, &str); 4] = [
    ("PyObject_Malloc", "Python's objects of up to 512 bytes (unless PYTHONMALLOC=malloc is set)"),
    ("ruby_xmalloc", "Ruby's small objects"),
    ("zend_execute_ex", "PHP's values (unless USE_ZEND_ALLOC=0 is set)"),
    ("node_module_register", "JavaScript's objects"),
];

/// The start of a message that each allocator has.
const ALLOCATORS: [(&str, &str); 3] = [
    ("<jemalloc>: ", "jemalloc"),
    ("tcmalloc: allocation failed", "tcmalloc"),
    ("mimalloc: ", "mimalloc"),
];

pub fn of_runtime(elf: &Elf) -> Option<String> {
    let (_, objects) = RUNTIMES.iter().find(|(symbol, _)| elf.may_export(symbol))?;
    Some(format!(
        "{objects} do not come from malloc, so --mode heap does not show them; --mode resident does"
    ))
}

/// The allocator in a file that has no names for its functions.
pub fn nameless_allocator(elf: &Elf) -> Option<&'static str> {
    const MAX_SEARCHED: u64 = 32 << 20;
    let section = elf.section(".rodata").filter(|section| section.size <= MAX_SEARCHED)?;
    let bytes = elf.contents(section).ok()?;
    let has = |text: &str| memchr::memmem::find(&bytes, text.as_bytes()).is_some();
    ALLOCATORS.iter().find(|(text, _)| has(text)).map(|&(_, name)| name)
}
