//! What is on the screen, and what keys do to it.

use std::ops::ControlFlow;

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::widgets::TableState;
use regex::RegexBuilder;

use super::code::CodeView;
use crate::annotate::Annotator;
use crate::model::Thread;
use crate::profile::{Neighbours, Profile, Row, Total};
use crate::report::{By, Column, Name, groups};

const PAGE: isize = 20;
/// What the rows can be, in the order in which a key goes through them.
pub static VIEWS: [By; 5] = [By::Function, By::Process, By::Program, By::Thread, By::Site];

pub struct App {
    /// One for each stream, and the index of the one that is shown.
    pub profiles: Vec<Profile>,
    pub stream: usize,
    /// The functions that pass the search, sorted.
    pub rows: Vec<Row<u32>>,
    /// What the rows are. Unless that is functions, they are in `groups`.
    pub by: By,
    pub groups: Vec<(Name, Total)>,
    /// The process or the like whose functions alone are shown, and its part of the profile.
    pub opened: Option<(By, Name)>,
    part: Option<Profile>,
    pub table: TableState,
    pub sort: Column,
    pub search: String,
    pub is_typing: bool,
    pub is_paused: bool,
    /// Of the selected function, while they are shown.
    pub neighbours: Option<Neighbours>,
    shows_neighbours: bool,
    /// In place of the rows.
    pub code: Option<CodeView>,
    annotator: Annotator,
    /// The row that the selection follows as rows move. With none, it stays on the first row.
    followed: Option<(String, String)>,
}

impl App {
    /// Starts on the stream that is `wanted`, or else on the first.
    pub fn new(profiles: Vec<Profile>, wanted: Option<&str>, by: By, annotator: Annotator) -> Self {
        Self {
            stream: profiles.iter().position(|it| Some(&*it.measure.name) == wanted).unwrap_or(0),
            profiles,
            rows: Vec::new(),
            by,
            groups: Vec::new(),
            opened: None,
            part: None,
            table: TableState::default(),
            sort: Column::Own,
            search: String::new(),
            is_typing: false,
            is_paused: false,
            neighbours: None,
            shows_neighbours: false,
            code: None,
            annotator,
            followed: None,
        }
    }

    pub fn profile(&self) -> &Profile {
        self.part.as_ref().unwrap_or(&self.profiles[self.stream])
    }

    pub fn has_no_samples(&self) -> bool {
        self.profiles.iter().all(|profile| profile.facts.samples == 0)
    }

    pub fn show(&mut self, profiles: Vec<Profile>) {
        self.profiles = profiles;
        self.arrange();
    }

    pub fn on_key(&mut self, key: KeyEvent) -> ControlFlow<()> {
        if self.code.as_mut().is_some_and(|code| code.on_key(key.code)) {
            return ControlFlow::Continue(());
        }
        match key.code {
            KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => {
                return ControlFlow::Break(());
            }
            KeyCode::Up => self.step(-1),
            KeyCode::Down => self.step(1),
            KeyCode::PageUp => self.step(-PAGE),
            KeyCode::PageDown => self.step(PAGE),
            KeyCode::Home => self.step(isize::MIN),
            KeyCode::End => self.step(isize::MAX),
            KeyCode::Tab => self.switch_stream(1),
            KeyCode::BackTab => self.switch_stream(self.profiles.len() - 1),
            code if self.is_typing => self.edit_search(code),
            KeyCode::Char('q') => return ControlFlow::Break(()),
            KeyCode::Char('p' | ' ') => self.is_paused = !self.is_paused,
            KeyCode::Char('a') | KeyCode::Esc | KeyCode::Left if self.code.is_some() => {
                self.code = None
            }
            _ if self.code.is_some() => {}
            KeyCode::Char('a') => self.open_code(),
            KeyCode::Char('k') => self.step(-1),
            KeyCode::Char('j') => self.step(1),
            KeyCode::Char('/') => self.is_typing = true,
            KeyCode::Char('s') => {
                self.sort = if self.sort == Column::Own { Column::Total } else { Column::Own };
                self.followed = None;
                self.arrange();
            }
            KeyCode::Char('v') => {
                let next = VIEWS.iter().position(|it| *it == self.by).map_or(0, |index| index + 1);
                self.switch_view(VIEWS[next % VIEWS.len()].clone(), None);
            }
            KeyCode::Enter if self.by != By::Function => {
                if let Some((name, _)) = self.groups.get(self.table.selected().unwrap_or(0)) {
                    self.switch_view(By::Function, Some((self.by.clone(), name.clone())));
                }
            }
            KeyCode::Enter | KeyCode::Char('c') => {
                self.shows_neighbours = !self.shows_neighbours;
                self.step(0);
            }
            KeyCode::Esc => match &self.opened {
                Some((by, _)) if !self.shows_neighbours && self.search.is_empty() => {
                    self.switch_view(by.clone(), None);
                }
                _ => {
                    self.shows_neighbours = false;
                    self.edit_search(KeyCode::Esc);
                }
            },
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn open_code(&mut self) {
        let profile = self.part.as_ref().unwrap_or(&self.profiles[self.stream]);
        let row = self.rows.get(self.table.selected().unwrap_or(0));
        let name = row.map(|row| &profile.functions[row.key as usize].name);
        self.code = name.map(|name| CodeView::open(name, profile, &mut self.annotator));
    }

    fn switch_stream(&mut self, distance: usize) {
        self.stream = (self.stream + distance) % self.profiles.len();
        self.arrange();
    }

    fn switch_view(&mut self, by: By, opened: Option<(By, Name)>) {
        (self.by, self.opened, self.shows_neighbours) = (by, opened, false);
        self.edit_search(KeyCode::Esc);
    }

    fn edit_search(&mut self, code: KeyCode) {
        match code {
            KeyCode::Char(typed) => self.search.push(typed),
            KeyCode::Backspace => drop(self.search.pop()),
            KeyCode::Esc => self.search.clear(),
            _ => {}
        }
        self.is_typing &= !matches!(code, KeyCode::Enter | KeyCode::Esc);
        self.followed = None;
        self.arrange();
    }

    pub fn row_count(&self) -> usize {
        self.rows.len() + self.groups.len()
    }

    /// A row's name and place.
    fn identity(&self, index: usize) -> Option<(&str, &str)> {
        let function = self.rows.get(index).map(|row| &self.profile().functions[row.key as usize]);
        let group = || self.groups.get(index).map(|(name, _)| group_identity(&self.by, name));
        function.map(|it| (&*it.name, self.profile().library(it))).or_else(group)
    }

    fn arrange(&mut self) {
        let whole = &self.profiles[self.stream];
        self.part = self.opened.as_ref().map(|(by, name)| {
            let is_opened = |it: &Name| group_identity(by, it) == group_identity(by, name);
            let group = groups(whole, by).into_iter().find(|(it, ..)| is_opened(it));
            whole.part(&group.map(|(.., entries)| entries).unwrap_or_default(), Thread::clone)
        });
        if let Some(code) = &mut self.code {
            code.refresh(self.part.as_ref().unwrap_or(whole), &mut self.annotator);
        }
        // A name that is pasted, or a regex that is only half typed, is found as it stands.
        let regex = RegexBuilder::new(&self.search).case_insensitive(true).build();
        let matches = |name: &str| {
            name.contains(&self.search) || regex.as_ref().is_ok_and(|it| it.is_match(name))
        };
        let (profile, mut rows, mut listed) = (self.profile(), Vec::new(), Vec::new());
        if self.by == By::Function {
            rows = profile.rank_functions();
            rows.retain(|row| matches(&profile.functions[row.key as usize].name));
            self.sort.sort(&mut rows);
        } else {
            listed.extend(
                groups(profile, &self.by).into_iter().map(|(name, total, _)| (name, total)),
            );
            listed.retain(|(name, _)| matches(&name.text) || matches(&name.place));
        }
        (self.rows, self.groups) = (rows, listed);
        let followed = self.followed.as_ref().map(|(name, place)| (&**name, &**place));
        let index = (0..self.row_count()).find(|&index| self.identity(index) == followed);
        self.select(index.unwrap_or(0));
    }

    fn step(&mut self, distance: isize) {
        let index = self.table.selected().unwrap_or(0).saturating_add_signed(distance);
        let index = index.min(self.row_count().saturating_sub(1));
        self.followed = self.identity(index).map(|(name, place)| (name.into(), place.into()));
        self.select(index);
    }

    fn select(&mut self, index: usize) {
        self.table.select(Some(index));
        let row = self.rows.get(index).filter(|_| self.shows_neighbours);
        self.neighbours = row.map(|row| self.profile().neighbours(|id| id == row.key));
    }
}

/// A program's place is the number of its processes, which changes.
fn group_identity<'a>(by: &By, name: &'a Name) -> (&'a str, &'a str) {
    (&name.text, if *by == By::Program { "" } else { &name.place })
}
