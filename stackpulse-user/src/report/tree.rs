//! The call tree, from its roots down or from the running functions up.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::function::NamedFunction;
use super::table::{Colour, Style, colour_of};
use super::view::View;
use crate::profile::{Profile, Row, Total, percent};

/// The tree is indented for this many forks at most.
const MAX_INDENT: usize = 60;

pub struct CallTree<'a> {
    profile: &'a Profile,
    branches: Vec<Branch>,
    is_inverted: bool,
    /// The share below which branches were left out, if any were.
    cut_at: Option<f64>,
}

struct Branch {
    row: Row<u32>,
    depth: usize,
    /// Whether another child of its parent comes before it, and after it.
    follows: bool,
    is_followed: bool,
}

impl<'a> CallTree<'a> {
    /// With a `root`, `min_share` is of that function's total.
    pub fn new(
        profile: &'a Profile,
        root: Option<&NamedFunction>,
        is_inverted: bool,
        min_share: f64,
    ) -> Self {
        let calls = match root.map(|it| &it.ids[..]) {
            root if is_inverted => profile.inverted_tree(root, min_share),
            Some(root) => profile.call_tree().rooted_at(root),
            None => profile.call_tree(),
        };
        let total = |node: u32| calls.total[node as usize];
        let roots = (0..calls.tree.len() as u32).filter(|&it| calls.tree.parent(it).is_none());
        let whole: Total = roots.map(total).sum();
        // `open` is the path to the latest branch, as indexes into `branches`.
        let (mut branches, mut open) = (Vec::<Branch>::new(), Vec::<usize>::new());
        let mut cut_at = None;
        let nodes = calls.tree.preorder(|a, b| total(b).weight.cmp(&total(a).weight));
        for (node, depth) in nodes.filter(|&(node, _)| total(node).samples > 0) {
            if total(node).share_of(whole) < min_share {
                cut_at = Some(min_share);
            } else {
                let sibling = open.drain(depth..).next();
                sibling.inspect(|&sibling| branches[sibling].is_followed = true);
                open.push(branches.len());
                let row = Row {
                    key: calls.tree.key(node),
                    own: calls.own[node as usize],
                    total: total(node),
                };
                branches.push(Branch {
                    row,
                    depth,
                    follows: sibling.is_some(),
                    is_followed: false,
                });
            }
        }
        Self { profile, branches, is_inverted, cut_at }
    }
}

impl View for CallTree<'_> {
    fn profile(&self) -> &Profile {
        self.profile
    }

    /// An only child stands right below its parent, so that long chains stay on the screen.
    fn write_body(&self, style: Style, out: &mut dyn Write) -> io::Result<()> {
        let whole = self.profile.total();
        let titles = if self.is_inverted {
            "   Share  Function, and below it its callers"
        } else {
            "   Total    Self  Function"
        };
        writeln!(out, "{}", style.paint(Colour::Bold, titles))?;
        // The depth of each fork above, and the guide that runs down from it.
        let mut forks: Vec<(usize, &str)> = Vec::new();
        for Branch { row, depth, follows, is_followed } in &self.branches {
            forks.truncate(forks.partition_point(|(fork, _)| fork < depth));
            let mut guides: String =
                forks.iter().take(MAX_INDENT).map(|&(_, guide)| guide).collect();
            if *follows || *is_followed {
                guides.push_str(if *is_followed { "├ " } else { "└ " });
                forks.push((*depth, if *is_followed { "│ " } else { "  " }));
            }
            let function = &self.profile.functions[row.key as usize];
            let [total, own] = [row.total, row.own].map(|part| percent(part.share_of(whole)));
            let (guides, name) = (
                style.paint(Colour::Faint, &guides),
                style.paint(colour_of(function.kind), &function.name),
            );
            let own = if self.is_inverted { String::new() } else { format!("{own:>8}") };
            writeln!(out, "{total:>8}{own}  {guides}{name}")?;
        }
        if let Some(share) = self.cut_at {
            let more =
                format!("Without branches under {}; --min-percent 0 shows all", percent(share));
            writeln!(out, "  {}", style.paint(Colour::Faint, &more))?;
        }
        Ok(())
    }

    /// A list with depths, since JSON readers give up on deep nesting.
    fn json_body(&self) -> Value {
        let nodes = self.branches.iter().map(|Branch { row, depth, .. }| {
            let name = &self.profile.functions[row.key as usize].name;
            json!({ "name": name, "depth": depth, "self": row.own, "total": row.total })
        });
        json!({ "nodes": nodes.collect::<Value>() })
    }
}
