//! What can be wrong with a whole file.

/// Why a perf.data file cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file could not be opened or read.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// It is some other kind of file.
    #[error("this is not a perf.data file; `perf record` makes one")]
    Foreign,
    /// The named part, without which no record can be understood, is cut or damaged.
    #[error("its {0} is cut or damaged, so no sample can be read; record again")]
    Damaged(&'static str),
    /// It was recorded on the named architecture.
    #[error("it was recorded on {0}, and only x86-64 and AArch64 are supported; use `perf report`")]
    Architecture(String),
    /// It holds a trace, such as Intel PT's or `CoreSight`'s, in place of samples.
    #[error(
        "it holds a hardware trace; turn that into samples with `perf inject --itrace=i100usg --strip`"
    )]
    HardwareTrace,
    /// It is a folder, but not one of perf's.
    #[error(
        "it is a folder without a file `data`; name a perf.data, or what --threads has written"
    )]
    Folder,
    /// Its samples are in the files beside it.
    #[error("it is a part of what `perf record --threads` has written; name the whole folder")]
    PartOfFolder,
    /// None of its events takes samples.
    #[error("none of its events takes samples; make it with `perf record`, not `perf stat`")]
    NoSampling,
    /// It has no event of the chosen name.
    #[error("it has no event {wanted}; choose --event from {choices}")]
    NoSuchEvent {
        /// The name that was asked for.
        wanted: String,
        /// The names that it has.
        choices: String,
    },
}
