//! What is on the screen, and what keys do to it.

use std::ops::ControlFlow;
use std::sync::Arc;

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::widgets::TableState;
use regex::RegexBuilder;

use crate::profile::{Neighbours, Profile, Row};
use crate::report::Column;

const PAGE: isize = 20;

pub struct App {
    /// One for each stream, and the index of the one that is shown.
    pub profiles: Vec<Profile>,
    pub stream: usize,
    /// The functions that pass the search, sorted.
    pub rows: Vec<Row<u32>>,
    pub table: TableState,
    pub sort: Column,
    pub search: String,
    pub is_typing: bool,
    pub is_paused: bool,
    /// Of the selected function, while they are shown.
    pub neighbours: Option<Neighbours>,
    shows_neighbours: bool,
    /// The function that the selection follows as rows move. With none, it stays on the first row.
    followed: Option<Arc<str>>,
}

impl App {
    /// Starts on the stream that is `wanted`, or else on the first.
    pub fn new(profiles: Vec<Profile>, wanted: Option<&str>) -> Self {
        Self {
            stream: profiles.iter().position(|it| Some(&*it.measure.name) == wanted).unwrap_or(0),
            profiles,
            rows: Vec::new(),
            table: TableState::default(),
            sort: Column::Own,
            search: String::new(),
            is_typing: false,
            is_paused: false,
            neighbours: None,
            shows_neighbours: false,
            followed: None,
        }
    }

    pub fn profile(&self) -> &Profile {
        &self.profiles[self.stream]
    }

    pub fn has_no_samples(&self) -> bool {
        self.profiles.iter().all(|profile| profile.facts.samples == 0)
    }

    pub fn show(&mut self, profiles: Vec<Profile>) {
        self.profiles = profiles;
        self.arrange();
    }

    pub fn on_key(&mut self, key: KeyEvent) -> ControlFlow<()> {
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
            KeyCode::Char('k') => self.step(-1),
            KeyCode::Char('j') => self.step(1),
            KeyCode::Char('/') => self.is_typing = true,
            KeyCode::Char('p' | ' ') => self.is_paused = !self.is_paused,
            KeyCode::Char('s') => {
                self.sort = if self.sort == Column::Own { Column::Total } else { Column::Own };
                self.followed = None;
                self.arrange();
            }
            KeyCode::Enter | KeyCode::Char('c') => {
                self.shows_neighbours = !self.shows_neighbours;
                self.step(0);
            }
            KeyCode::Esc => {
                self.shows_neighbours = false;
                self.edit_search(KeyCode::Esc);
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn switch_stream(&mut self, distance: usize) {
        self.stream = (self.stream + distance) % self.profiles.len();
        self.arrange();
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

    fn name(&self, row: &Row<u32>) -> &Arc<str> {
        &self.profile().functions[row.key as usize].name
    }

    fn arrange(&mut self) {
        // A regex that is only half typed is searched for as it stands.
        let regex = RegexBuilder::new(&self.search).case_insensitive(true).build();
        let matches =
            |name: &str| regex.as_ref().map_or(name.contains(&self.search), |it| it.is_match(name));
        let mut rows = self.profile().rank_functions();
        rows.retain(|row| matches(self.name(row)));
        self.sort.sort(&mut rows);
        let followed = rows.iter().position(|row| Some(self.name(row)) == self.followed.as_ref());
        self.rows = rows;
        self.select(followed.unwrap_or(0));
    }

    fn step(&mut self, distance: isize) {
        let index = self.table.selected().unwrap_or(0).saturating_add_signed(distance);
        let index = index.min(self.rows.len().saturating_sub(1));
        self.followed = self.rows.get(index).map(|row| self.name(row).clone());
        self.select(index);
    }

    fn select(&mut self, index: usize) {
        self.table.select(Some(index));
        let row = self.rows.get(index).filter(|_| self.shows_neighbours);
        self.neighbours = row.map(|row| self.profile().neighbours(|id| id == row.key));
    }
}
