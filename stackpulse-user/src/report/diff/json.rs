//! A comparison for programs.

use serde_json::{Value, json};

use super::changes::Changes;
use super::gate::Gate;
use crate::profile::{Basis, Change};
use crate::report::column::Column;
use crate::report::view::describe;

impl Changes<'_> {
    pub fn to_json(&self, limit: usize, gate: Option<&Gate>) -> Value {
        let comparison = self.comparison;
        let tests = [("self", Column::Own), ("total", Column::Total)].map(|(key, column)| {
            (key, column, comparison.test(self.rows.iter().map(|(row, _)| row.parts(column))))
        });
        let rows = self.rows.iter().take(limit).map(|(row, change)| {
            let mut json = fields(*change);
            json["name"] = row.plain_label().into();
            json["library"] = json!((!row.library.is_empty()).then_some(&row.library));
            for (key, column, test) in tests {
                json[key] = json!(comparison.change(row.parts(column), Basis::Share, test));
            }
            json
        });
        let mut json = json!({
            "basis": comparison.basis,
            "by": self.by.to_string(),
            "total": fields(comparison.total()),
            "gate": gate.map(judgement),
            "rows": rows.collect::<Value>(),
        });
        let sides = comparison.sides().into_iter().zip(comparison.variation());
        for (key, (runs, variation)) in ["before", "after"].into_iter().zip(sides) {
            json[key] = describe(&runs.iter().map(|run| run.profile).collect::<Vec<_>>());
            json[key]["runs"] = runs.len().into();
            json[key]["variation"] = variation.into();
        }
        json
    }
}

fn fields(change: Change) -> Value {
    let mut json = json!(change);
    json["change"] = change.delta().into();
    json["relative"] = change.growth().into();
    json["verdict"] = change.verdict().name().into();
    json
}

fn judgement(gate: &Gate) -> Value {
    let judged = gate.judged.iter().map(|it| {
        let mut json = fields(it.change);
        json["name"] = json!(it.name);
        json["failed"] = it.fails(gate.limit).into();
        json["undecided"] = it.is_undecided(gate.limit).into();
        json
    });
    json!({ "limit": gate.limit, "failed": gate.has_failed(), "judged": judged.collect::<Value>() })
}
