//! Enums whose variants have a stable number, for the spool, and a stable name, for people and JSON.

/// Defines such an enum. It gains the variant `Unknown`, which holds the code of a later release
/// and is named by the prefix in parentheses: `reason-17`.
macro_rules! coded_enum {
    ($(#[$doc:meta])* $name:ident($prefix:literal) {
        $($(#[$about:meta])* $variant:ident = $code:literal, $label:literal;)+
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $name {
            $($(#[$about])* $variant,)+
            /// A code that is none of the above.
            Unknown(u8),
        }

        #[allow(dead_code, reason = "not every enum needs each of these")]
        impl $name {
            /// `None` above 255, where no code will ever be.
            #[inline]
            pub fn from_code(code: u64) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)+
                    _ => code.try_into().ok().map(Self::Unknown),
                }
            }

            #[inline]
            pub const fn code(self) -> u8 {
                match self {
                    $(Self::$variant => $code,)+
                    Self::Unknown(code) => code,
                }
            }

            pub fn name(self) -> &'static str {
                static UNKNOWN: std::sync::LazyLock<[String; 256]> = std::sync::LazyLock::new(|| {
                    std::array::from_fn(|code| format!("{}-{code}", $prefix))
                });
                match self {
                    $(Self::$variant => $label,)+
                    Self::Unknown(code) => &UNKNOWN[usize::from(code)],
                }
            }
        }
    };
}
pub(super) use coded_enum;
