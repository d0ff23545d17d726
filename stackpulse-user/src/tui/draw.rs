//! Drawing the view. It keeps to the terminal's own palette; crossterm honours `NO_COLOR`.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Cell, Row, Table, TableState, Tabs};

use super::app::App;
use super::paint::{coloured, text};
use crate::profile::{Profile, Total, percent};
use crate::report::{By, Column, colour_of};

const BAR_WIDTH: usize = 12;
const KEYS: [(&str, &str); 8] = [
    ("↑↓", "select"),
    ("enter", "callers"),
    ("a", "annotate"),
    ("v", "view"),
    ("s", "sort"),
    ("/", "filter"),
    ("p", "pause"),
    ("q", "quit"),
];
const CODE_KEYS: [(&str, &str); 4] =
    [("↑↓", "scroll"), ("esc", "back"), ("p", "pause"), ("q", "quit")];

pub fn draw(app: &mut App, frame: &mut Frame<'_>) {
    let panes = if app.neighbours.is_some() { (frame.area().height / 3).min(14) } else { 0 };
    let tabs = u16::from(app.profiles.len() > 1);
    let [top, head, body, below, foot] =
        Layout::vertical([Length(tabs), Length(3), Fill(1), Length(panes), Length(1)])
            .areas(frame.area());
    frame.render_widget(streams(app), top);
    frame.render_widget(heading(app), head);
    if let Some(code) = &mut app.code {
        code.draw(frame, body.union(below));
        return frame.render_widget(keys(&CODE_KEYS), foot);
    }
    if app.row_count() == 0 {
        let profile = app.profile();
        let reason = match (profile.facts.samples, profile.facts.unmet.first()) {
            _ if !profile.entries.is_empty() => " Nothing matches.",
            (0, _) => " No samples yet.",
            (_, Some(unmet)) => &format!(" So far, {}.", unmet.message),
            (_, None) => " No sample passes the filters.",
        };
        frame.render_widget(text(reason).dim(), body);
    } else {
        rows(app, frame, body);
    }
    if let Some(neighbours) = &app.neighbours {
        let [left, right] = Layout::horizontal([Fill(1); 2]).areas(below);
        frame.render_widget(
            pane(app.profile(), " Called by ", &neighbours.callers, neighbours.total),
            left,
        );
        frame.render_widget(
            pane(app.profile(), " Calls ", &neighbours.callees, neighbours.total),
            right,
        );
    }
    frame.render_widget(footer(app), foot);
}

/// Each stream's name and total.
fn streams(app: &App) -> Tabs<'static> {
    let titles = app.profiles.iter().map(|profile| {
        let (measure, weight) = (&profile.measure, profile.total().weight);
        text(&format!(" {} {} ", measure.name, measure.amount(weight)))
    });
    Tabs::new(titles).select(app.stream).padding("", "").divider(" ")
}

fn heading(app: &App) -> ratatui::text::Text<'static> {
    let profile = app.profile();
    let state = if app.is_paused { " PAUSED ".yellow() } else { " LIVE ".green() };
    let opened = app.opened.as_ref().map(|(by, it)| format!("{by} {} ({})", it.text, it.place));
    let title = text(&format!(" {} ", opened.unwrap_or_else(|| profile.title()))).bold();
    let mut lines = vec![Line::from(vec![state.reversed(), title, text(&profile.extent())])];
    lines.extend(
        (!profile.entries.is_empty()).then(|| format!(" {}", profile.quality()).dim().into()),
    );
    lines.extend(profile.facts.notes.last().map(|note| text(&format!(" {note}")).yellow().into()));
    lines.into()
}

fn function(profile: &Profile, id: u32) -> Span<'static> {
    let function = &profile.functions[id as usize];
    coloured(&function.name, colour_of(function.kind))
}

fn number(text: String) -> Cell<'static> {
    Line::from(text).right_aligned().into()
}

fn rows(app: &mut App, frame: &mut Frame<'_>, area: Rect) {
    // Only the rows in sight are built: there can be tens of thousands.
    let (height, selected) =
        (usize::from(area.height).max(2) - 1, app.table.selected().unwrap_or(0));
    let first = app.table.offset().clamp((selected + 1).saturating_sub(height), selected);
    *app.table.offset_mut() = first;

    let (profile, whole) = (app.profile(), app.profile().total());
    let rows = app.rows.iter().skip(first).take(height).map(|row| {
        Row::new([
            number(percent(row.own.share_of(whole))),
            number(percent(row.total.share_of(whole))),
            bar(app.sort.of(row).share_of(app.sort.of(&app.rows[0]))).red().into(),
            function(profile, row.key).into(),
            text(profile.library(&profile.functions[row.key as usize])).dim().into(),
        ])
    });
    let groups = app.groups.iter().skip(first).take(height).map(|(name, total)| {
        Row::new([
            number(percent(total.share_of(whole))),
            number(profile.measure.amount(total.weight)),
            bar(total.share_of(app.groups[0].1)).red().into(),
            text(&name.text).into(),
            text(&name.place).dim().into(),
        ])
    });
    let [_, name, place] = app.by.words();
    let ([own, total], widths) = if app.by == By::Function {
        let titles = [(Column::Own, "Self"), (Column::Total, "Total")]
            .map(|(sort, title)| format!("{}{title}", if sort == app.sort { "▼" } else { "" }));
        (titles, [Length(7), Length(6), Length(BAR_WIDTH as u16), Fill(4), Fill(1)])
    } else {
        let titles = ["▼Share", "Amount"].map(String::from);
        (titles, [Length(7), Length(7), Length(BAR_WIDTH as u16), Fill(1), Fill(1)])
    };
    let titles = [number(own), number(total), "".into(), text(name).into(), text(place).into()];
    let table = Table::new(rows.chain(groups), widths)
        .header(Row::new(titles).bold())
        .row_highlight_style(Style::reset().reversed());
    frame.render_stateful_widget(
        table,
        area,
        &mut TableState::new().with_selected(selected - first),
    );
}

fn bar(share: f64) -> String {
    let eighths = (share * (8 * BAR_WIDTH) as f64).round() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

fn pane(
    profile: &Profile,
    title: &'static str,
    rows: &[(u32, Total)],
    whole: Total,
) -> Table<'static> {
    let rows = rows.iter().take(20).map(|&(id, part)| {
        Row::new([number(percent(part.share_of(whole))), function(profile, id).into()])
    });
    let border = Block::bordered().border_type(BorderType::Rounded).title(title.bold());
    Table::new(rows, [Length(6), Fill(1)]).block(border)
}

fn footer(app: &App) -> Line<'static> {
    let search = text(&format!(" /{}", app.search)).bold();
    if app.is_typing {
        return Line::from(vec![search, " ".reversed(), "  enter keeps it, esc clears it".dim()]);
    }
    let switch = (app.profiles.len() > 1).then_some(("tab", "stream"));
    let back = app.opened.is_some().then_some(("esc", "back"));
    let own = KEYS
        .map(|it| if it.0 == "enter" && app.by != By::Function { (it.0, "functions") } else { it });
    let mut line = keys(&switch.into_iter().chain(back).chain(own).collect::<Vec<_>>());
    line.extend((!app.search.is_empty()).then_some(search));
    line
}

fn keys(keys: &[(&str, &str)]) -> Line<'static> {
    keys.iter()
        .flat_map(|(key, action)| [format!(" {key} ").bold(), format!("{action} ").dim()])
        .collect()
}
