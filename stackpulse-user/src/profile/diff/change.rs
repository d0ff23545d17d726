//! One amount, before and after.

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Change {
    /// The means of each side's runs, on the comparison's [`Basis`](super::Basis).
    pub before: f64,
    pub after: f64,
    /// The largest difference that chance would plausibly cause.
    pub noise: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Grew,
    Shrank,
    Noise,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Grew => "grew",
            Self::Shrank => "shrank",
            Self::Noise => "noise",
        }
    }
}

impl Change {
    pub fn delta(self) -> f64 {
        self.after - self.before
    }

    /// As a part of `before`, unless that is nothing.
    pub fn growth(self) -> Option<f64> {
        (self.before > 0.0).then(|| self.delta() / self.before)
    }

    pub fn is_real(self) -> bool {
        self.delta().abs() > self.noise
    }

    pub fn verdict(self) -> Verdict {
        match (self.is_real(), self.delta() > 0.0) {
            (false, _) => Verdict::Noise,
            (true, true) => Verdict::Grew,
            (true, false) => Verdict::Shrank,
        }
    }

    /// Whether it grew beyond noise, and by more than `limit` as a part of `before`.
    pub fn exceeds(self, limit: f64) -> bool {
        self.verdict() == Verdict::Grew && self.delta() > limit * self.before
    }
}
