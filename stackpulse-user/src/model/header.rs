//! What is known about a recording before its first sample.

use super::coded_enum;

coded_enum! {
    /// Which of a thread's time is recorded.
    Mode {
        /// Time on a CPU.
        Cpu = 0, "cpu";
        /// All of it.
        Wall = 1, "wall";
        /// Time off the CPU.
        OffCpu = 2, "off-cpu";
    }
}

coded_enum! {
    /// The architecture of the recorded host.
    Arch {
        X86_64 = 0, "x86_64";
        Aarch64 = 1, "aarch64";
    }
}

impl Arch {
    #[cfg(target_arch = "x86_64")]
    pub const HOST: Self = Self::X86_64;
    #[cfg(target_arch = "aarch64")]
    pub const HOST: Self = Self::Aarch64;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub mode: Mode,
    pub arch: Arch,
    /// The wall clock, in nanoseconds since 1970, at sample time 0.
    pub start_unix_ns: u64,
    /// The weight of an ordinary sample, in `unit`. Never 0.
    pub period: u64,
    /// What weights count: [`Header::NANOSECONDS`], or an event such as `cycles`.
    pub unit: String,
    /// Facts about the whole recording: `host`, `kernel`, `target`, `version`.
    pub labels: Vec<(String, String)>,
}

impl Header {
    pub const NANOSECONDS: &str = "nanoseconds";
    /// Starts the key of a label that the user chose.
    pub const USER_LABEL: &str = "label.";
}
