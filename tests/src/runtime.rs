//! The language runtimes that tests record, and where `cargo xtask test` installs each version.

use std::path::PathBuf;

/// A path in the folder of downloaded tools, such as `py-spy/bin/py-spy`.
pub fn installed(path: &str) -> PathBuf {
    std::env::home_dir().expect("a home folder").join(".cache/stackpulse").join(path)
}

/// A version is conda-forge's build of that number, or `debian` for Debian 12's stripped one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runtime {
    /// Debian's is 17.
    Java,
    /// Debian's is 18, in `libnode.so`.
    Node,
    /// Debian's is 8.2. conda-forge lacks 8.4, which is Debian 13's.
    Php,
    /// Debian's is 3.11. A `t` marks a free-threaded build.
    Python,
    /// Debian's is 3.1.
    Ruby,
}

impl Runtime {
    /// Each of them.
    pub const ALL: [Self; 5] = [Self::Java, Self::Node, Self::Php, Self::Python, Self::Ruby];

    /// The versions that any test may use: the oldest, the newest and those that cost little.
    pub fn usual_versions(self) -> &'static [&'static str] {
        match self {
            Self::Java => &["8", "debian", "25"],
            Self::Node => &["18", "26"],
            Self::Php => &["7.4", "debian", "8.5"],
            // The first is one that we must refuse.
            Self::Python => &["3.9", "3.10", "debian", "3.12", "3.13", "3.14", "3.14t", "3.15"],
            Self::Ruby => &["3.1", "debian", "4.0"],
        }
    }

    /// The versions that only the tests in a module named `full` may use.
    pub fn other_versions(self) -> &'static [&'static str] {
        match self {
            Self::Java => &["11", "21"],
            Self::Node => &["debian", "20", "22", "24"],
            Self::Php => &["8.0", "8.1", "8.4"],
            Self::Python => &["3.11", "3.13t"],
            Self::Ruby => &["3.2", "3.3", "3.4"],
        }
    }

    /// The usual versions, and then the others.
    pub fn versions(self) -> impl Iterator<Item = &'static str> {
        self.usual_versions().iter().chain(self.other_versions()).copied()
    }

    /// The name of a version's own folder among the downloaded tools.
    pub fn folder_name(self, version: &str) -> String {
        let name = match self {
            Self::Java => "jdk",
            Self::Node => "node",
            Self::Php => "php",
            Self::Python => "python",
            Self::Ruby => "ruby",
        };
        format!("{name}-{version}")
    }

    /// The folder with a version's `bin`, `lib` and `include`.
    pub fn prefix(self, version: &str) -> PathBuf {
        match (self, version) {
            (Self::Java, "debian") => {
                let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
                format!("/usr/lib/jvm/java-17-openjdk-{arch}").into()
            }
            (Self::Php | Self::Python | Self::Ruby, "debian") => "/usr".into(),
            _ => installed(&self.folder_name(version)),
        }
    }

    /// The path of a version's `java`, `node`, `php`, `python3` or `ruby`.
    #[track_caller]
    pub fn program(self, version: &str) -> String {
        let name = match (self, version) {
            (Self::Java, _) => "java",
            (Self::Node, _) => "node",
            (Self::Php, "debian") => "php8.2",
            (Self::Php, _) => "php",
            (Self::Python, _) => "python3",
            (Self::Ruby, "debian") => "ruby3.1",
            (Self::Ruby, _) => "ruby",
        };
        self.tool(version, name)
    }

    /// The path of another of a version's programs, such as `javac` or `gem`.
    #[track_caller]
    pub fn tool(self, version: &str, name: &str) -> String {
        let path = self.prefix(version).join("bin").join(name);
        assert!(path.exists(), "`cargo xtask test --full` installs {}", path.display());
        path.display().to_string()
    }
}
