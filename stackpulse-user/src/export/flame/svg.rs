//! The static flame graph. It has no script, so it also works on sites that strip scripts.

use std::io::{self, Write};

use super::boxes::Boxes;
use super::escape::escape;
use super::subject::Flame;
use crate::profile::{Change, Line, Total, percent, shorten};

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 16.0;
const ROW: usize = 17;
const HEAD: usize = 84;
/// Of the 11-pixel monospaced font.
const CHARACTER_WIDTH: f64 = 6.65;
/// Narrower and deeper boxes are left out.
const MIN_WIDTH: f64 = 0.4;
const MAX_DEPTH: usize = 1000;

/// For each paint: its name in the legend, then hue, saturation and lightness.
const PAINTS: [(&str, &str, [u32; 3]); 7] = [
    ("native", "user", [21, 92, 71]),
    ("inlined", "inlined", [46, 88, 71]),
    ("kernel", "kernel", [207, 72, 74]),
    ("jit", "JIT", [140, 48, 68]),
    ("interpreted", "interpreted", [272, 62, 79]),
    ("wait", "waiting", [178, 38, 68]),
    ("marker", "missing frames", [220, 8, 78]),
];
const UNCHANGED: &str = "#d3d6db";

const STYLE: &str = "\
text{font:11px ui-monospace,Menlo,'DejaVu Sans Mono',monospace;fill:#1c1917}\
g text{pointer-events:none}g:hover rect{stroke:#1c1917}\
.title{font:600 18px system-ui,sans-serif}.note{font:12px system-ui,sans-serif;fill:#6b7280}\
.page{fill:#fff}\
@media(prefers-color-scheme:dark){.page{fill:#14161a}.title{fill:#e8eaed}.note{fill:#9aa1ad}}";

struct Placed<'a> {
    node: u32,
    /// Its hottest line, and that line's library.
    line: Option<(&'a Line, &'a str)>,
    paint: &'static str,
    depth: usize,
    x: f64,
    width: f64,
}

impl Flame<'_> {
    pub fn write_svg(&self, out: &mut dyn Write) -> io::Result<()> {
        Boxes::new(self).write_svg(out)
    }
}

impl<'a> Boxes<'a> {
    fn write_svg(&self, out: &mut dyn Write) -> io::Result<()> {
        let boxes = self.place();
        let rows = boxes.iter().map(|it| it.depth + 1).max().unwrap_or(1);
        // A comparison has one more caption.
        let bottom = HEAD + (rows + usize::from(self.flame.comparison.is_some())) * ROW;
        let height = bottom + MARGIN as usize;
        let title = escape(&self.flame.profile().title());
        writeln!(
            out,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}">
<style>{STYLE}</style>
<rect class="page" width="100%" height="100%" rx="8"/>
<text class="title" x="{MARGIN}" y="32">{title}</text>"#
        )?;
        let mut captions = self.flame.captions();
        if boxes.is_empty() {
            captions.push("This profile is empty.".into());
        }
        for (caption, y) in captions.iter().zip((52..).step_by(16)) {
            writeln!(out, r#"<text class="note" x="{MARGIN}" y="{y}">{}</text>"#, escape(caption))?;
        }
        self.write_legend(&boxes, out)?;

        let whole = self.flame.whole();
        for &Placed { node, line, paint, depth, x, width } in &boxes {
            let (label, y) = (self.label(node), bottom - (depth + 1) * ROW);
            let fill = self.change(node).map_or_else(|| fill(paint, label.name), shade);
            write!(
                out,
                r#"<g><title>{}&#10;{}</title><rect x="{x:.1}" y="{y}" width="{:.1}" height="{}" rx="2" fill="{fill}"/>"#,
                escape(label.name),
                escape(&self.details(node, whole, line)),
                (width - 0.6).max(MIN_WIDTH),
                ROW - 1,
            )?;
            if let Some(text) = fit(label.name, width) {
                write!(out, r#"<text x="{:.1}" y="{}">{}</text>"#, x + 3.0, y + 12, escape(&text))?;
            }
            writeln!(out, "</g>")?;
        }
        writeln!(out, "</svg>")
    }

    fn place(&self) -> Vec<Placed<'a>> {
        // For each depth, where the next box starts.
        let (mut boxes, mut edges) = (Vec::new(), vec![MARGIN]);
        let (lines, whole) = (self.hottest_lines(), self.flame.whole());
        for &(node, depth) in &self.order {
            let share = self.sum_shown(|it| it.total[node as usize]).share_of(whole);
            let (x, width) = (edges[depth], share * (WIDTH - 2.0 * MARGIN));
            edges.truncate(depth);
            edges.extend([x + width, x]);
            if width >= MIN_WIDTH && depth < MAX_DEPTH {
                let line = lines[node as usize];
                let paint = match self.label(node).paint() {
                    "native" if line.is_some_and(|(it, _)| it.inlined) => "inlined",
                    paint => paint,
                };
                boxes.push(Placed { node, line, paint, depth, x, width });
            }
        }
        boxes
    }

    fn write_legend(&self, boxes: &[Placed<'_>], out: &mut dyn Write) -> io::Result<()> {
        let keys: Vec<_> = if self.flame.comparison.is_some() {
            let [grew, shrank] =
                [0.3, 0.1].map(|after| shade(Change { before: 0.2, after, noise: 0.0 }));
            vec![("grew", grew), ("shrank", shrank), ("within noise", UNCHANGED.into())]
        } else {
            let used = PAINTS.iter().filter(|(name, ..)| boxes.iter().any(|it| it.paint == *name));
            used.map(|&(name, text, _)| (text, fill(name, ""))).collect()
        };
        let mut x = WIDTH - MARGIN;
        for (text, fill) in keys.iter().rev() {
            x -= 30.0 + 6.0 * text.len() as f64;
            writeln!(
                out,
                r#"<rect x="{x}" y="22" width="10" height="10" rx="2" fill="{fill}"/><text class="note" x="{}" y="31">{text}</text>"#,
                x + 14.0
            )?;
        }
        Ok(())
    }

    fn details(&self, node: u32, whole: Total, line: Option<(&Line, &str)>) -> String {
        let total = self.sum_shown(|it| it.total[node as usize]);
        let own = self.sum_shown(|it| it.own[node as usize]);
        let mut parts = vec![
            format!(
                "total {} ({})",
                percent(total.share_of(whole)),
                self.flame.profile().measure.amount(total.weight)
            ),
            format!("self {}", percent(own.share_of(whole))),
        ];
        let compared = self.flame.comparison.zip(self.change(node));
        parts.extend(compared.map(|(it, change)| it.describe(change, it.basis)));
        if let Some((line, library)) = line {
            parts.extend((!library.is_empty()).then(|| library.to_owned()));
            parts.extend(line.source());
        }
        parts.join(", ")
    }
}

/// A function has its own shade of its paint, the same in every graph.
fn fill(paint: &str, name: &str) -> String {
    let [hue, saturation, lightness] =
        PAINTS.iter().find(|it| it.0 == paint).unwrap_or(&PAINTS[0]).2;
    let hash =
        name.bytes().fold(27_u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    format!("hsl({},{saturation}%,{}%)", hue + hash % 17 - 8, lightness + hash % 7 - 3)
}

fn shade(change: Change) -> String {
    if !change.is_real() {
        return UNCHANGED.into();
    }
    let strength = change.delta().abs() / change.before.max(change.after);
    let hue = if change.delta() > 0.0 { 4 } else { 214 };
    format!("hsl({hue},88%,{:.0}%)", 86.0 - 22.0 * strength)
}

/// As much of `name` as a box has room for.
fn fit(name: &str, width: f64) -> Option<String> {
    let room = ((width - 5.0) / CHARACTER_WIDTH) as usize;
    let name = name.chars().nth(room).and_then(|_| shorten(name)).unwrap_or_else(|| name.into());
    match name.chars().nth(room) {
        None => Some(name),
        Some(_) if room < 4 => None,
        Some(_) => Some(name.chars().take(room - 1).chain(['…']).collect()),
    }
}
