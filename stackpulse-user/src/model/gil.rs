//! The lock that lets one thread of an interpreter run at a time.

/// What a sampled thread had to do with that lock. It is a label of the sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gil {
    Held,
    Waiting,
    /// The thread neither has it nor asks for it, as in a system call or a numerical library.
    Released,
}

impl Gil {
    pub const LABEL: &str = "gil";
    pub const ALL: [Self; 3] = [Self::Held, Self::Waiting, Self::Released];

    /// The label's value.
    pub fn name(self) -> &'static str {
        match self {
            Self::Held => "held",
            Self::Waiting => "waiting",
            Self::Released => "released",
        }
    }
}
