//! Folded stacks: `thread;root;...;leaf COUNT`.

use std::io::{self, Write};

use crate::model::printable;
use crate::profile::{Function, Interner, Kind, Profile, Tree};

/// With `libraries`, a frame in a file is ``library`function``.
pub fn write(profile: &Profile, libraries: bool, out: &mut impl Write) -> io::Result<()> {
    let (mut names, mut tree) = (Interner::default(), Tree::default());
    let frame = |function: &Function| match function.kind {
        Kind::Native if libraries => {
            field(&format!("{}`{}", profile.library(function), function.name))
        }
        Kind::Kernel => field(&function.name) + "_[k]",
        _ => field(&function.name),
    };
    let functions: Vec<u32> = profile.functions.iter().map(|it| names.intern(frame(it))).collect();
    let ends = profile.graft(&mut tree, |_, line| Some(functions[line.function as usize]));
    let threads: Vec<u32> = (profile.threads.iter())
        .map(|it| names.intern(field(if it.name.is_empty() { "[unknown]" } else { &it.name })))
        .collect();

    let mut lines = profile.sum_by(|entry| {
        let stack = ends[entry.context.stack as usize]?;
        Some((threads[entry.context.thread as usize], stack))
    });
    drop(ends);
    let mut places = vec![0_u32; tree.len()];
    let order = tree.preorder(|a, b| names[tree.key(a) as usize].cmp(&names[tree.key(b) as usize]));
    (0..).zip(order).for_each(|(place, (node, _))| places[node as usize] = place);
    lines.sort_by_key(|&((thread, stack), _)| (&names[thread as usize], places[stack as usize]));

    let mut path = Vec::new();
    for ((thread, stack), total) in lines {
        let count = profile.measure.count(total.weight);
        if count > 0 {
            out.write_all(names[thread as usize].as_bytes())?;
            path.extend(tree.path(stack));
            while let Some(name) = path.pop() {
                out.write_all(b";")?;
                out.write_all(names[name as usize].as_bytes())?;
            }
            writeln!(out, " {count}")?;
        }
    }
    Ok(())
}

fn field(name: &str) -> String {
    printable(name).replace(';', ":")
}
