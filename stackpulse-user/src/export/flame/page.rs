//! The interactive flame graph: one file with its data, style and script.

use std::io::{self, Write};

use super::data::Data;
use super::escape::escape;
use super::subject::Flame;

const BODY: &str = include_str!("page/body.html");
const STYLE: &str = concat!(
    include_str!("page/base.css"),
    include_str!("page/controls.css"),
    include_str!("page/graph.css"),
    include_str!("page/functions.css"),
    include_str!("page/lanes.css"),
    include_str!("page/code.css"),
    include_str!("page/narrow.css"),
);
/// Modules, each after those that it imports.
const SCRIPTS: &[&str] = &[
    include_str!("page/dom.js"),
    include_str!("page/words.js"),
    include_str!("page/paint.js"),
    include_str!("page/stream.js"),
    include_str!("page/sums.js"),
    include_str!("page/boxes.js"),
    include_str!("page/noise.js"),
    include_str!("page/ranking.js"),
    include_str!("page/view.js"),
    include_str!("page/steps.js"),
    include_str!("page/selection.js"),
    include_str!("page/regex.js"),
    include_str!("page/search.js"),
    include_str!("page/matches.js"),
    include_str!("page/layout.js"),
    include_str!("page/graph.js"),
    include_str!("page/details.js"),
    include_str!("page/code.js"),
    include_str!("page/cursor.js"),
    include_str!("page/finder.js"),
    include_str!("page/timeline.js"),
    include_str!("page/threads.js"),
    include_str!("page/lanes.js"),
    include_str!("page/functions.js"),
    include_str!("page/heading.js"),
    include_str!("page/viewer.js"),
    include_str!("page/keys.js"),
    include_str!("page/main.js"),
];
/// What a page has besides if it asks `serve` for its data.
const HISTORY: Additions = Additions {
    policy: "; connect-src 'self'",
    style: include_str!("page/history/history.css"),
    body: include_str!("page/history/body.html"),
    scripts: &[
        include_str!("page/history/times.js"),
        include_str!("page/history/query.js"),
        include_str!("page/history/server.js"),
        include_str!("page/history/chart.js"),
        include_str!("page/history/plot.js"),
        include_str!("page/history/brush.js"),
        include_str!("page/history/toolbar.js"),
        include_str!("page/history/explorer.js"),
    ],
};

#[derive(Default)]
struct Additions {
    policy: &'static str,
    style: &'static str,
    body: &'static str,
    scripts: &'static [&'static str],
}

pub fn write_history_page(out: &mut dyn Write) -> io::Result<()> {
    let data = Data::empty("stackpulse");
    write(&data.title, &serde_json::to_string(&data)?, &HISTORY, out)
}

/// One page with a graph for each stream. It opens on the first.
pub fn write_page<'a>(
    streams: impl IntoIterator<Item = Flame<'a>>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (mut title, mut all) = (None, Vec::new());
    for flame in streams {
        with_data(flame, |data| {
            title.get_or_insert_with(|| escape(&data.title));
            serde_json::to_string(data).map(|json| all.push(json))
        })?;
    }
    write(&title.unwrap_or_default(), &all.join(","), &Additions::default(), out)
}

/// Calls `take` with what the page gets of a stream.
pub fn with_data<T>(flame: Flame<'_>, take: impl FnOnce(&Data<'_>) -> T) -> T {
    let with_wakers = flame.comparison.is_none().then(|| flame.profile().with_wakers()).flatten();
    let flame = match &with_wakers {
        Some(profile) => Flame { code: flame.code, ..Flame::new(profile) },
        None => flame,
    };
    take(&Data::new(&flame))
}

fn write(
    title: &str,
    data: &str,
    Additions { policy, style, body, scripts }: &Additions,
    out: &mut dyn Write,
) -> io::Result<()> {
    // With no `<` in it, nothing in the data can end its element.
    let data = data.replace('<', "\\u003c");
    writeln!(
        out,
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'{policy}">
<title>{title}</title>
<style>{STYLE}{style}</style>
{BODY}{body}<script id="data" type="application/json">[{data}]</script>
<script type="module">"#
    )?;
    // A file cannot import from itself, so the modules become one.
    for script in SCRIPTS.iter().chain(*scripts) {
        let after_imports = script.rsplit_once(".js\";\n").map_or(*script, |(_, rest)| rest);
        writeln!(out, "{}", after_imports.replace("\nexport ", "\n"))?;
    }
    writeln!(out, "</script>\n</html>")
}
