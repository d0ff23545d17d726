//! The site of a stack: the innermost line of the program's own code. A wait ends in the kernel, but
//! that line is the one to look at.

use super::code::{Kind, Line};
use super::origin::{Origin, is_call_plumbing};
use super::tables::Profile;

#[derive(Clone, Copy)]
pub struct Site<'a> {
    /// A stack without the program's code has its site in a dependency, or else in the runtime.
    pub line: &'a Line,
    /// The function that it calls, such as `pthread_mutex_lock`.
    pub callee: Option<u32>,
    origin: Origin,
    /// From there on, native code only does what the interpreter has asked for.
    is_below_interpreter: bool,
}

impl Profile {
    /// For each node of `stacks`. A stack of markers alone has none.
    pub fn sites(&self) -> Vec<Option<Site<'_>>> {
        let origins = self.locations.iter().map(|location| {
            let image = location.image.map_or("", |it| &self.images[it as usize].path);
            let of_line = |line| {
                let (function, file) = (self.function(line), line.file.as_deref());
                let origin = Origin::of(function.kind, &function.name, file.unwrap_or(""), image);
                (origin, location.named && !is_call_plumbing(&function.name))
            };
            location.lines.iter().map(of_line).collect()
        });
        let origins: Vec<Vec<(Origin, bool)>> = origins.collect();

        let mut sites: Vec<Option<Site<'_>>> = Vec::with_capacity(self.stacks.len());
        for node in self.stacks.nodes() {
            let mut site = node.parent.and_then(|parent| sites[parent as usize]);
            let lines = &self.locations[node.key as usize].lines;
            for (line, &(origin, is_telling)) in lines.iter().zip(&origins[node.key as usize]) {
                if self.function(line).kind != Kind::Marker {
                    site = Some(self.site_after(site, line, origin, is_telling));
                }
            }
            sites.push(site);
        }
        sites
    }

    fn site_after<'a>(
        &self,
        outer: Option<Site<'a>>,
        line: &'a Line,
        origin: Origin,
        is_telling: bool,
    ) -> Site<'a> {
        let is_interpreted = |id: u32| self.functions[id as usize].kind == Kind::Interpreted;
        let is_below_interpreter = is_interpreted(line.function);
        let stays = |it: &Site<'_>| {
            it.origin > origin || (it.is_below_interpreter && !is_below_interpreter)
        };
        let Some(mut site) = outer.filter(stays) else {
            return Site { line, callee: None, origin, is_below_interpreter };
        };
        site.is_below_interpreter |= is_below_interpreter;
        if is_telling && site.callee.is_none_or(|it| is_below_interpreter && !is_interpreted(it)) {
            site.callee = Some(line.function);
        }
        site
    }
}
