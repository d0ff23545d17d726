//! Why an ELF file cannot be used.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("it is not a little-endian ELF file")]
    NotElf,
    #[error("its {0} is corrupt")]
    Corrupt(&'static str),
    #[error("it claims more data than the limits allow")]
    TooLarge,
    #[error("it does not fit in the memory that is left")]
    OverBudget,
    #[error("it was changed while in use")]
    Changed,
}

impl Error {
    /// What the user can do about it.
    pub fn cure(&self) -> &'static str {
        if matches!(self, Self::OverBudget) { "raise --max-memory" } else { "install it again" }
    }
}

pub type Result<T> = std::result::Result<T, Error>;
