//! The languages whose functions we name from their runtimes' own data, and how those were compiled.

use super::coded::coded_enum;

/// Each has one image, which holds its functions in every tier and every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Python,
    Java,
    JavaScript,
    Php,
    Ruby,
}

impl Language {
    const ALL: [Self; 5] = [Self::Python, Self::Java, Self::JavaScript, Self::Php, Self::Ruby];

    /// The path of its [`Image`](super::Image).
    pub const fn image(self) -> &'static str {
        match self {
            Self::Python => "[python]",
            Self::Java => "[java]",
            Self::JavaScript => "[javascript]",
            Self::Php => "[php]",
            Self::Ruby => "[ruby]",
        }
    }

    pub fn of_image(path: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|language| language.image() == path)
    }

    /// Whether its functions have native frames of their own, and no evaluator's that runs them.
    pub fn is_on_native_stack(self) -> bool {
        matches!(self, Self::Java | Self::JavaScript)
    }
}

coded_enum! {
    /// How a runtime ran a function. It is a detail of a frame, and no part of the function's identity.
    Tier("tier") {
        /// HotSpot's interpreter, V8's Ignition.
        Interpreter = 1, "interpreter";
        /// A quick compiler: C1, Sparkplug, Liftoff.
        Baseline = 2, "baseline";
        /// V8's Maglev.
        Midtier = 3, "midtier";
        /// The last compiler: C2, TurboFan.
        Optimized = 4, "optimized";
    }
}
