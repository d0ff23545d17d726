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
    #[error("it was changed while in use")]
    Changed,
}

pub type Result<T> = std::result::Result<T, Error>;
