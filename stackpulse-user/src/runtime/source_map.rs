//! Source maps, which lead bundled or compiled JavaScript back to its source.
//!
//! <https://tc39.es/ecma426/>

use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use oxc_sourcemap::Token;
use percent_encoding::percent_decode_str;
use rustc_hash::FxHashMap;

use super::target::Target;
use crate::sys::budget::{self, Use};

const COMMENT: &str = "sourceMappingURL=";
/// The maps of large bundles have some tens of megabytes, most of it the sources' text.
const MAX_LEN: u64 = 256 << 20;
/// Stands for a name that is a data URL, and so holds the very text, which must stay out of the spool.
pub const DATA_URL: &str = "<data URL>";
/// Beyond this many we start afresh.
const MAX_MAPS: usize = 1 << 14;

/// The maps that one process's scripts have led to, by the paths and lengths of those. A script
/// may be built anew and loaded again.
#[derive(Default)]
pub struct SourceMaps(FxHashMap<(String, u32), Option<Arc<SourceMap>>>);

/// It keeps none of the sources' text.
pub struct SourceMap {
    /// In the order of their generated places.
    tokens: Vec<Token>,
    files: Vec<Option<Arc<str>>>,
    names: Vec<Arc<str>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Original {
    pub file: Arc<str>,
    /// From 1 on.
    pub line: u32,
    /// What the identifier that starts at exactly this place was called.
    pub name: Option<Arc<str>>,
}

impl SourceMaps {
    /// The map that a script names in its last such comment, which `script_tail` holds. It reads the
    /// target's files, so it is for a worker. Nothing is fetched from a server.
    pub fn load(
        &mut self,
        target: &dyn Target,
        (script_path, script_len): (&str, u32),
        script_tail: &str,
    ) -> Option<Arc<SourceMap>> {
        let url = script_tail.rsplit_once(COMMENT)?.1.split_whitespace().next()?;
        let url = url.trim_end_matches("*/");
        let script = path_of(Path::new(""), script_path);
        // Code that is evaluated again and again may keep its name and change its own map.
        if let Some(data) = url.strip_prefix("data:") {
            return SourceMap::decode(&inline_data(data)?, script.parent()?).map(Arc::new);
        }
        if self.0.len() >= MAX_MAPS {
            self.0.clear();
        }
        let load = || {
            let path = path_of(script.parent()?, url.split(['?', '#']).next()?);
            SourceMap::decode(&read(target, &path)?, path.parent()?).map(Arc::new)
        };
        self.0.entry((script_path.into(), script_len)).or_insert_with(load).clone()
    }
}

/// The contents of a data URL, without its scheme.
fn inline_data(url: &str) -> Option<Vec<u8>> {
    let (kind, data) = url.split_once(',')?;
    if kind.ends_with(";base64") {
        BASE64_STANDARD_NO_PAD.decode(data.trim_end_matches('=')).ok()
    } else {
        Some(percent_decode_str(data).collect())
    }
}

fn read(target: &dyn Target, path: &Path) -> Option<Vec<u8>> {
    let file = path.is_absolute().then(|| target.open_installed(path).ok())??;
    let len = file.metadata().ok()?.len();
    let mut bytes = Vec::new();
    (len <= MAX_LEN && budget::grants(Use::Lines, len as usize)).then_some(())?;
    file.take(len).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// What a URL or a path means in `folder`. A bundler's own scheme, as in `webpack://shop/./cart.ts`,
/// gives a relative path: it tells nothing of the disk.
fn path_of(folder: &Path, url: &str) -> PathBuf {
    let (folder, path) = match url.split_once("://") {
        Some(("file", path)) => (folder, percent_decode_str(path).decode_utf8_lossy()),
        Some((_, path)) => (Path::new(""), path.trim_start_matches('/').into()),
        None => (folder, url.into()),
    };
    let mut plain = PathBuf::new();
    for part in folder.join(&*path).components() {
        match part {
            Component::ParentDir => drop(plain.pop()),
            Component::CurDir => {}
            part => plain.push(part),
        }
    }
    plain
}

impl SourceMap {
    fn decode(json: &[u8], folder: &Path) -> Option<Self> {
        // The crate holds each token, and then we do.
        let tokens = memchr::memchr2_iter(b',', b';', json).count();
        budget::grants(Use::Lines, 2 * tokens * size_of::<Token>() + json.len()).then_some(())?;
        let json = str::from_utf8(json).ok()?.trim_start_matches('\u{feff}');
        let map = oxc_sourcemap::SourceMap::from_json_string(json).ok()?;
        let root = map.get_source_root().unwrap_or_default();
        let slash = if root.is_empty() || root.ends_with('/') { "" } else { "/" };
        // Each source gets a copy of both.
        let copied =
            (root.len() + folder.as_os_str().len()).checked_mul(map.get_sources().count())?;
        (copied as u64 <= MAX_LEN && budget::grants(Use::Lines, copied)).then_some(())?;
        let file = |url: &str| {
            if url.starts_with("data:") {
                return DATA_URL.into();
            }
            path_of(folder, &[root, slash, url].concat()).to_string_lossy().into()
        };
        let mut tokens: Vec<Token> = map.get_tokens().collect();
        tokens.sort_by_key(place_of);
        Some(Self {
            tokens,
            files: map.get_sources().map(|url| url.map(file)).collect(),
            names: map.get_names().map(Into::into).collect(),
        })
    }

    /// Roughly what it takes.
    pub fn bytes(&self) -> usize {
        let texts = self.files.iter().flatten().chain(&self.names);
        size_of_val(&self.tokens[..]) + texts.map(|text| 32 + text.len()).sum::<usize>()
    }

    /// Both count from 0, and the column in UTF-16 units. `None` for code that the bundler has added.
    pub fn original(&self, line: u32, column: u32) -> Option<Original> {
        let next = self.tokens.partition_point(|token| place_of(token) <= (line, column));
        let token = self.tokens[..next].last().filter(|token| token.get_dst_line() == line)?;
        let name = token.get_name_id().filter(|_| token.get_dst_col() == column);
        Some(Original {
            file: self.files.get(token.get_source_id()? as usize)?.clone()?,
            line: token.get_src_line().checked_add(1)?,
            name: name.and_then(|id| self.names.get(id as usize)).cloned(),
        })
    }
}

fn place_of(token: &Token) -> (u32, u32) {
    (token.get_dst_line(), token.get_dst_col())
}

#[cfg(test)]
mod tests {
    use super::super::target::FakeTarget;
    use super::*;

    /// Column 0 is from line 1 of the first source, column 9 is `total` in line 3 of the second, and
    /// the rest from column 20 on has no source. So has line 1. Line 2 is from line 4 from column 2 on.
    const MAP: &str = r#"{"version":3,"sources":["../src/a.ts","webpack://shop/./b.ts"],
        "sourcesContent":["secret",null],"names":["total"],"mappings":"AAAA,SCEAA,W;;EACA"}"#;

    fn load(script: &str, tail: &str) -> Option<Arc<SourceMap>> {
        SourceMaps::default().load(&FakeTarget(Vec::new()), (script, 0), tail)
    }

    fn inline(json: &[u8]) -> String {
        let data = base64::prelude::BASE64_STANDARD.encode(json);
        format!("//# {COMMENT}data:application/json;charset=utf-8;base64,{data}\r\n")
    }

    #[test]
    fn a_place_leads_to_its_source_from_a_file_and_from_a_comment() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().display();
        std::fs::create_dir(folder.path().join("a b")).unwrap();
        std::fs::write(folder.path().join("a b/x.js.map"), format!("\u{feff}{MAP}")).unwrap();
        let index = format!(
            r#"{{"version":3,"sections":[{{"offset":{{"line":0,"column":0}},"map":{MAP}}}]}}"#
        );
        for (script, tail) in [
            (format!("{top}/a b/x.js"), format!("//# {COMMENT}old.map\n//# {COMMENT}x.js.map\n")),
            (format!("file://{top}/a%20b/x.mjs"), format!("/*# {COMMENT}./x.js.map?v=1*/")),
            (format!("{top}/dist/x.js"), inline(MAP.as_bytes())),
            (format!("{top}/dist/x.js"), inline(index.as_bytes())),
        ] {
            let map = load(&script, &tail).unwrap();
            let at = |line, column| {
                let Original { file, line, name } = map.original(line, column)?;
                Some(format!("{file}:{line} {}", name.unwrap_or_default()))
            };
            assert_eq!(at(0, 8), Some(format!("{top}/src/a.ts:1 ")));
            assert_eq!(at(0, 9).unwrap(), "shop/b.ts:3 total");
            assert_eq!(at(0, 10).unwrap(), "shop/b.ts:3 ");
            assert_eq!(at(2, 7).unwrap(), "shop/b.ts:4 ");
            assert_eq!([at(0, 20), at(1, 5), at(2, 1), at(3, 0)], [const { None }; 4]);
        }
    }

    #[test]
    fn a_map_that_is_elsewhere_or_damaged_gives_nothing_or_places() {
        for url in ["https://localhost/x.map", "missing.map", "/dev/zero", "data:", ""] {
            assert!(load("/srv/x.js", &format!("//# {COMMENT}{url}")).is_none(), "{url}");
        }
        let mut rng = fastrand::Rng::with_seed(1);
        let survivors = (0..2000).filter_map(|_| {
            let mut json = MAP.as_bytes().to_vec();
            json[rng.usize(..MAP.len())] = *rng.choice(b"/+g9AD,;\"[0\xff").unwrap();
            load("/srv/x.js", &inline(&json))?.original(rng.u32(..3), rng.u32(..22))
        });
        assert!(survivors.inspect(|original| assert!(original.line > 0)).count() > 100);
    }
}
