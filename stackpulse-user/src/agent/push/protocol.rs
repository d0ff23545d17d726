//! What each kind of backend takes.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Pyroscope,
    Otlp,
}

impl Protocol {
    pub(super) const ALL: [Self; 2] = [Self::Pyroscope, Self::Otlp];

    pub fn name(self) -> &'static str {
        match self {
            Self::Pyroscope => "pyroscope",
            Self::Otlp => "otlp",
        }
    }

    pub(super) fn variable(self) -> &'static str {
        match self {
            Self::Pyroscope => "STACKPULSE_PYROSCOPE_HEADERS",
            Self::Otlp => "STACKPULSE_OTLP_HEADERS",
        }
    }

    pub(super) fn path(self) -> &'static str {
        match self {
            Self::Pyroscope => "/push.v1.PusherService/Push",
            Self::Otlp => "/v1development/profiles",
        }
    }

    pub(super) fn headers(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Pyroscope => {
                &[("content-type", "application/proto"), ("connect-protocol-version", "1")]
            }
            Self::Otlp => {
                &[("content-type", "application/x-protobuf"), ("content-encoding", "gzip")]
            }
        }
    }

    /// By default, Pyroscope refuses a profile that began more than an hour ago. That must leave
    /// time for an outage.
    pub fn max_rotation(self) -> Option<Duration> {
        (self == Self::Pyroscope).then_some(Duration::from_secs(59 * 30))
    }
}
