//! How BPF gets to a thread-local variable of a file: <https://www.akkadia.org/drepper/tls.pdf>.

use object::elf as abi;
use stackpulse_common::runtime::interpreter::{ThreadLocal, access};

use crate::elf::{Elf, Relocation, number};
use crate::model::{Abi, ElfAddress, LoadBias};

/// A [`ThreadLocal`] of a file that is not yet loaded.
#[derive(Clone, Copy, Debug)]
pub struct ThreadVariable(ThreadLocal);

impl ThreadVariable {
    /// The variable at `offset` in the file's block, which is the value of its symbol.
    ///
    /// Any entry of the offset table that leads into that block will do. Only a program has none.
    pub fn new(elf: &Elf, offset: u64) -> Option<Self> {
        let (entry, access, start) = match own_entry(elf) {
            Some(found) => found,
            None => (0, access::LOCAL_EXEC, thread_pointer_in_block(elf)?),
        };
        let offset = offset.wrapping_sub(start).cast_signed().try_into().ok()?;
        // Whatever is linked with glibc names versions of its symbols.
        let names = elf.named_contents(".dynstr").unwrap_or_default();
        let is_musl = !names.windows(7).any(|name| name == b"GLIBC_2");
        Some(Self(ThreadLocal { entry, offset, access, is_musl: is_musl.into() }))
    }

    pub fn loaded(self, bias: LoadBias) -> ThreadLocal {
        ThreadLocal { entry: bias.to_runtime(ElfAddress(self.0.entry)).0, ..self.0 }
    }
}

/// The address of an entry, its kind of access, and the offset in the block that it leads to.
fn own_entry(elf: &Elf) -> Option<(u64, u16, u64)> {
    const SYMBOL_LEN: usize = 24;
    let symbols = elf.named_contents(".dynsym")?;
    let own =
        |Relocation { offset, kind, symbol, addend }| {
            let access =
                match (elf.abi?, abi::RelocationType(kind)) {
                    (Abi::X86_64, abi::R_X86_64_TPOFF64)
                    | (Abi::Aarch64, abi::R_AARCH64_TLS_TPREL) => access::INITIAL_EXEC,
                    (Abi::X86_64, abi::R_X86_64_DTPMOD64)
                    | (Abi::Aarch64, abi::R_AARCH64_TLS_DTPMOD) => access::DYNAMIC,
                    (Abi::X86_64, abi::R_X86_64_TLSDESC)
                    | (Abi::Aarch64, abi::R_AARCH64_TLSDESC) => access::DESCRIPTOR,
                    _ => return None,
                };
            let entry = symbols.get(symbol as usize * SYMBOL_LEN..)?;
            let (section, value) = (number(entry, 6, 2)?, number(entry, 8, 8)?);
            let start = if access == access::DYNAMIC { 0 } else { value.wrapping_add(addend) };
            (symbol == 0 || section != 0).then_some((offset, access, start))
        };
    [".rela.dyn", ".rela.plt"]
        .into_iter()
        .find_map(|name| Relocation::parse(&elf.named_contents(name)?, true).find_map(own))
}

/// Where the thread pointer is, counted from the start of a program's block. The block ends there on
/// x86-64, and follows two words after it on AArch64, each with padding for its alignment.
pub fn thread_pointer_in_block(elf: &Elf) -> Option<u64> {
    let block = elf.segment(abi::PT_TLS)?;
    let padding = |distance: u64| distance & block.alignment.saturating_sub(1);
    match elf.abi? {
        Abi::X86_64 => {
            let end = block.address + block.memory_size;
            block.memory_size.checked_add(padding(end.0.wrapping_neg()))
        }
        Abi::Aarch64 => Some(padding((block.address - 16).0).wrapping_add(16).wrapping_neg()),
        Abi::I386 => None,
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use std::fs;
    use std::process::Command;

    use super::*;

    /// As a program, it prints the variable's distance from the thread pointer.
    const SOURCE: &str = r#"
        #include <stdio.h>
        __thread char before[3] = "a";
        __thread _Alignas(64) char wanted[5];
        int main(void) { printf("%ld", wanted - (char *)__builtin_thread_pointer()); }
    "#;

    #[test]
    fn each_model_of_each_library_is_found() {
        let folder = tempfile::tempdir().unwrap();
        let [source, file] = ["main.c", "main"].map(|name| folder.path().join(name));
        fs::write(&source, SOURCE).unwrap();
        for compiler in ["gcc", "musl-gcc"] {
            for (options, expected) in [
                ("-O1", access::LOCAL_EXEC),
                ("-shared -fPIC", access::DYNAMIC),
                ("-shared -fPIC -ftls-model=initial-exec", access::INITIAL_EXEC),
                ("-shared -fPIC -mtls-dialect=gnu2", access::DESCRIPTOR),
            ] {
                let mut command = Command::new(compiler);
                command.args(options.split(' ')).arg(&source).arg("-o").arg(&file);
                assert!(command.status().unwrap().success());
                let elf = Elf::open(fs::File::open(&file).unwrap()).unwrap();
                let symbol = elf.addresses_of(["wanted"])[0].unwrap().0;
                let ThreadVariable(found) = ThreadVariable::new(&elf, symbol).unwrap();
                // The one entry is the variable's own, but a module's index leads to its whole block.
                let offset = match expected {
                    access::LOCAL_EXEC => Command::new(&file).output().unwrap().stdout,
                    access::DYNAMIC => symbol.to_string().into(),
                    _ => b"0".into(),
                };
                assert_eq!(
                    (found.access, found.is_musl == 1, found.offset.to_string().into_bytes()),
                    (expected, compiler == "musl-gcc", offset),
                    "{compiler} {options}"
                );
            }
        }
    }
}
