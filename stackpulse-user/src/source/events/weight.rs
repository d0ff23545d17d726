//! `--weight FIELD[:UNIT]`: the number of an event that is added up.

use stackpulse_common::choice::Field;

use crate::model::Stream;
use crate::sys::tracefs::TraceField;

/// The words of `struct pt_regs` that hold the arguments of a call.
#[cfg(target_arch = "x86_64")]
const ARGUMENTS: [u32; 6] = [14, 13, 12, 11, 9, 8];
#[cfg(target_arch = "aarch64")]
const ARGUMENTS: [u32; 8] = [0, 1, 2, 3, 4, 5, 6, 7];

/// The system calls whose `count` and result are bytes.
const TRANSFERS: [&str; 24] = [
    "read",
    "write",
    "pread64",
    "pwrite64",
    "readv",
    "writev",
    "preadv",
    "pwritev",
    "preadv2",
    "pwritev2",
    "sendto",
    "recvfrom",
    "sendmsg",
    "recvmsg",
    "sendfile64",
    "splice",
    "tee",
    "vmsplice",
    "copy_file_range",
    "getrandom",
    "getdents64",
    "readahead",
    "process_vm_readv",
    "process_vm_writev",
];

#[derive(Clone, Copy)]
pub struct Weight<'a> {
    pub field: &'a str,
    unit: Option<&'a str>,
}

impl<'a> Weight<'a> {
    pub fn parse(text: &'a str) -> Self {
        let (field, unit) = text.split_once(':').unwrap_or((text, ""));
        Self { field: field.trim(), unit: Some(unit.trim()).filter(|unit| !unit.is_empty()) }
    }

    /// The one that was given, or else what the field's name tells, or else that name.
    pub fn unit(self, event: &str) -> &'a str {
        let given = self.unit.map(|unit| match &*unit.to_lowercase() {
            "b" | "byte" | "bytes" => Stream::BYTES,
            "ns" | "nanoseconds" => Stream::NANOSECONDS,
            _ => unit,
        });
        let call = ["syscalls:sys_enter_", "syscalls:sys_exit_"].map(|it| event.strip_prefix(it));
        let is_transfer = call.into_iter().flatten().any(|call| TRANSFERS.contains(&call));
        let has = |words: &[&str]| self.field.split('_').any(|word| words.contains(&word));
        given.unwrap_or(match self.field {
            "count" | "ret" if is_transfer => Stream::BYTES,
            _ if has(&["bytes", "len", "length", "size"]) => Stream::BYTES,
            "runtime" | "delay" if event.starts_with("sched:") => Stream::NANOSECONDS,
            _ if has(&["ns"]) => Stream::NANOSECONDS,
            field => field,
        })
    }

    /// The number of a probe's argument.
    pub fn argument(self) -> Result<usize, String> {
        argument_number(self.field).ok_or_else(|| {
            format!(
                "it has no field {} to add up; its arguments are arg0, arg1 and so on",
                self.field
            )
        })
    }

    /// The arguments of a system call can also be named by their numbers.
    pub fn among(self, event: &str, fields: &'a [TraceField]) -> Result<(Self, Field), String> {
        let number =
            argument_number(self.field).filter(|_| event.starts_with("syscalls:sys_enter_"));
        let by_name = fields.iter().find(|field| field.name.eq_ignore_ascii_case(self.field));
        let Some(found) = by_name.or_else(|| fields.get(number?)) else {
            let names: Vec<_> = numbers(fields).collect();
            let known = if names.is_empty() { "none".into() } else { names.join(", ") };
            return Err(format!("it has no field {} to add up; it has {known}", self.field));
        };
        let TraceField { offset, size, is_signed, .. } = *found;
        Ok((
            Self { field: &found.name, ..self },
            Field { offset, size, is_signed: is_signed.into() },
        ))
    }
}

/// The names of those that are worth adding up.
pub fn numbers(fields: &[TraceField]) -> impl Iterator<Item = &str> {
    fields.iter().filter(|field| !field.is_pointer).map(|field| &*field.name)
}

fn argument_number(name: &str) -> Option<usize> {
    name.to_ascii_lowercase().strip_prefix("arg")?.parse().ok()
}

/// The register of `arg0`, `arg1` and so on, at a function's first instruction.
pub fn argument(name: &str) -> Result<Field, String> {
    let word = argument_number(name).and_then(|number| ARGUMENTS.get(number)).ok_or_else(|| {
        format!(
            "it has no field {name} to add up; a function has arg0 to arg{}",
            ARGUMENTS.len() - 1
        )
    })?;
    Ok(Field { offset: 8 * word, size: 8, is_signed: 1 })
}
