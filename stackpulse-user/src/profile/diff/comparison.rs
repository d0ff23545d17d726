//! The runs before and after, and the test of a difference between them.

use super::change::Change;
use super::libraries::Libraries;
use super::run::{Basis, Estimate, Missing, Run};
use super::student::{NORMAL, critical_value};
use crate::profile::measure::{Measure, Total};
use crate::profile::tables::Profile;

/// How often two sides that do not differ may show any change.
const RISK: f64 = 0.05;
/// Recordings whose lengths are further apart than this differ in length.
const LENGTH_TOLERANCE: f64 = 0.01;
/// No test finds a change in a part that is fewer standard deviations than this from nothing.
const MIN_DEVIATIONS: f64 = 2.0;

pub struct Comparison<'a> {
    /// Those before, then those after. The `parts` that methods take are in the same order.
    runs: Vec<Run<'a>>,
    count_before: usize,
    pub basis: Basis,
    /// That of the total, whose share never changes.
    pub total_basis: Basis,
    pub libraries: Libraries<'a>,
}

/// How many standard errors a real change exceeds.
#[derive(Clone, Copy, serde::Serialize)]
pub struct Test {
    /// Of the error that sampling causes.
    sampling: f64,
    /// Of the error that is estimated from how the runs vary. The fewer they are, the more.
    runs: f64,
}

/// The mean of one side's runs.
struct Mean {
    estimate: Estimate,
    count: f64,
    /// The squares of the runs' distances from it.
    squares: f64,
}

impl Mean {
    fn of(runs: &[Estimate]) -> Self {
        let count = runs.len() as f64;
        let mean = |field: fn(&Estimate) -> f64| runs.iter().map(field).sum::<f64>() / count;
        let estimate = Estimate {
            amount: mean(|it| it.amount),
            variance: mean(|it| it.variance) / count,
            dispersion: mean(|it| it.dispersion) / count,
        };
        let squares = runs.iter().map(|it| (it.amount - estimate.amount).powi(2)).sum();
        Self { estimate, count, squares }
    }
}

impl<'a> Comparison<'a> {
    /// Each side has a run at least, and all are of one stream. Without a `basis`, recordings of a
    /// service that differ in length are compared per second, and all others per run.
    pub fn new(sides: [Vec<&'a Profile>; 2], basis: Option<Basis>) -> Self {
        let (count_before, libraries) = (sides[0].len(), Libraries::new(&sides));
        let runs: Vec<_> = sides.into_iter().flatten().map(Run::new).collect();
        // If only some runs were stopped, they are a job that has outlasted its bound.
        let is_service = runs.iter().any(|run| run.profile.facts.is_service)
            || runs.iter().all(|run| run.profile.facts.is_stopped);
        let total_basis = match basis {
            Some(basis @ (Basis::PerRun | Basis::PerSecond)) => basis,
            // What is held is no rate.
            _ if runs[0].profile.measure.is_live() => Basis::PerRun,
            _ if is_service && lengths_differ(&runs) => Basis::PerSecond,
            _ => Basis::PerRun,
        };
        Self { runs, count_before, basis: basis.unwrap_or(total_basis), total_basis, libraries }
    }

    pub fn runs(&self) -> &[Run<'a>] {
        &self.runs
    }

    pub fn sides(&self) -> [&[Run<'a>]; 2] {
        self.runs.split_at(self.count_before).into()
    }

    pub fn measure(&self) -> &'a Measure {
        &self.runs[0].profile.measure
    }

    /// The test for each of these rows, such that [`RISK`] is that of all together (Bonferroni).
    /// Rows with too few samples to pass any test are not counted (Tarone).
    pub fn test<P: AsRef<[Total]>>(&self, rows: impl IntoIterator<Item = P>) -> Test {
        let can_pass = |parts: &P| {
            let means = self.means(parts.as_ref(), Basis::PerRun).map(|it| it.estimate);
            means.iter().any(|it| it.amount > MIN_DEVIATIONS * it.variance.sqrt())
        };
        let risk = RISK / rows.into_iter().filter(can_pass).count().max(1) as f64;
        let runs = match self.runs.len() - 2 {
            0 => 0.0,
            degrees => critical_value(risk, degrees),
        };
        Test { sampling: critical_value(risk, NORMAL), runs }
    }

    /// Its noise includes what the smaller side has likely lost.
    pub fn change(&self, parts: &[Total], basis: Basis, test: Test) -> Change {
        let change = self.sampled_change(parts, basis, test);
        let [before, after] = self.missing(parts, basis, |it| it.likely);
        Change { noise: change.noise + if change.delta() > 0.0 { before } else { after }, ..change }
    }

    /// The smallest and the largest growth that the lost samples allow.
    pub fn bounds(&self, parts: &[Total], basis: Basis, test: Test) -> [Change; 2] {
        let Change { before, after, noise } = self.sampled_change(parts, basis, test);
        let least = self.missing(parts, basis, |it| it.least);
        let most = self.missing(parts, basis, |it| it.most);
        [
            Change { before: before + most[0], after: after + least[1], noise },
            Change { before: before + least[0], after: after + most[1], noise },
        ]
    }

    /// The mean of each side.
    fn missing(&self, parts: &[Total], basis: Basis, field: fn(Missing) -> f64) -> [f64; 2] {
        let runs = self.runs.iter().zip(parts);
        let all: Vec<_> = runs.map(|(run, &part)| field(run.missing(part, basis))).collect();
        <[_; 2]>::from(all.split_at(self.count_before))
            .map(|side| side.iter().sum::<f64>() / side.len() as f64)
    }

    fn sampled_change(&self, parts: &[Total], basis: Basis, test: Test) -> Change {
        let means = self.means(parts, basis);
        let [before, after] = means.each_ref().map(|it| it.estimate);
        // A side with few heavy samples, or none, underrates its own variance. So it is also taken
        // at the other side's amount.
        let crossed = before.amount * after.dispersion + after.amount * before.dispersion;
        let sampling = crossed.max(before.variance + after.variance);
        // Student's test, with the variance pooled: if nothing changed, both sides have the same.
        let degrees = (self.runs.len() - 2).max(1) as f64;
        let pooled = (means[0].squares + means[1].squares) / degrees;
        let between_runs = pooled / means[0].count + pooled / means[1].count;
        let noise = (test.sampling * sampling.sqrt()).max(test.runs * between_runs.sqrt());
        Change { before: before.amount, after: after.amount, noise }
    }

    fn means(&self, parts: &[Total], basis: Basis) -> [Mean; 2] {
        let runs = self.runs.iter().zip(parts);
        let estimates: Vec<_> = runs.map(|(run, &part)| run.estimate(part, basis)).collect();
        <[_; 2]>::from(estimates.split_at(self.count_before)).map(Mean::of)
    }

    pub fn wholes(&self) -> Vec<Total> {
        self.runs.iter().map(|run| run.whole).collect()
    }

    pub fn total(&self) -> Change {
        let wholes = self.wholes();
        self.change(&wholes, self.total_basis, self.test([&wholes]))
    }

    /// For each side with several runs, the standard deviation of their totals over the mean.
    pub fn variation(&self) -> [Option<f64>; 2] {
        self.means(&self.wholes(), self.total_basis).map(|Mean { estimate, count, squares }| {
            (count > 1.0).then(|| (squares / (count - 1.0)).sqrt() / estimate.amount)
        })
    }
}

fn lengths_differ(runs: &[Run<'_>]) -> bool {
    let lengths = || runs.iter().map(Run::seconds);
    lengths().fold(0.0, f64::max) > lengths().fold(f64::MAX, f64::min) * (1.0 + LENGTH_TOLERANCE)
}
