//! `--where KEY=VALUE`.

use std::collections::BTreeSet;
use std::str::FromStr;

use super::labels::{Labels, MAX_LISTED, listed};

/// An empty value asks for the samples that lack the key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    pub key: String,
    pub value: String,
}

#[derive(Debug, thiserror::Error)]
#[error("write KEY=VALUE, such as host=web-1")]
pub struct BadCondition;

impl FromStr for Condition {
    type Err = BadCondition;

    fn from_str(text: &str) -> Result<Self, BadCondition> {
        // `--by` spells a key with this prefix.
        let text = text.strip_prefix("label:").unwrap_or(text);
        let (key, value) =
            text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or(BadCondition)?;
        Ok(Self { key: key.into(), value: value.into() })
    }
}

/// A condition that no sample met, and a sentence that tells what there is instead.
#[derive(Clone, Debug)]
pub struct Unmet {
    pub condition: Condition,
    pub message: String,
}

/// Tests samples, and remembers enough of them to explain a condition that none meets.
pub struct Matcher<'a> {
    trials: Vec<Trial<'a>>,
    keys: Examples,
}

struct Trial<'a> {
    condition: &'a Condition,
    holds_now: bool,
    has_held: bool,
    values: Examples,
}

/// The first few of some texts, in their sorted order.
#[derive(Default)]
struct Examples(BTreeSet<String>);

impl Examples {
    fn add(&mut self, text: &str) {
        if !self.0.contains(text) {
            self.0.insert(text.into());
            if self.0.len() > MAX_LISTED + 1 {
                self.0.pop_last();
            }
        }
    }
}

impl<'a> Matcher<'a> {
    pub fn new(conditions: &'a [Condition]) -> Self {
        let trial = |condition| Trial {
            condition,
            holds_now: false,
            has_held: false,
            values: Examples::default(),
        };
        Self { trials: conditions.iter().map(trial).collect(), keys: Examples::default() }
    }

    /// Each key must have one of the values that are given for it.
    pub fn keeps(&mut self, labels: Labels<'_>) -> bool {
        for trial in &mut self.trials {
            let value = labels.get(&trial.condition.key);
            trial.holds_now = value.as_deref().unwrap_or_default() == trial.condition.value;
            trial.has_held |= trial.holds_now;
            match value {
                _ if trial.has_held => {}
                Some(value) => trial.values.add(&value),
                None => labels.keys().for_each(|key| self.keys.add(key)),
            }
        }
        let holds =
            |key: &str| self.trials.iter().any(|it| it.holds_now && it.condition.key == key);
        self.trials.iter().all(|trial| holds(&trial.condition.key))
    }

    pub fn unmet(&self) -> Vec<Unmet> {
        let explain = |trial: &Trial<'_>| {
            let Condition { key, value } = trial.condition;
            let message = match (trial.values.0.is_empty(), self.keys.0.is_empty()) {
                // There was no sample at all.
                (true, true) => return None,
                (true, false) => {
                    format!("no sample has the key '{key}'; the keys are {}", listed(&self.keys.0))
                }
                (false, _) => {
                    format!(
                        "no sample has {key}={value}; its values are {}",
                        listed(&trial.values.0)
                    )
                }
            };
            Some(Unmet { condition: trial.condition.clone(), message })
        };
        self.trials.iter().filter(|trial| !trial.has_held).filter_map(explain).collect()
    }
}
