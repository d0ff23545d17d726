//! depmod's index, which leads from a module's name to its file. Its format is described in
//! <https://github.com/kmod-project/kmod/blob/v33/libkmod/libkmod-index.c>.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::model::until_nul;
use crate::symbolize::debug_files::as_path;

const MAGIC: [u8; 6] = [0xb0, 0x07, 0xf4, 0x57, 0, 2];
/// The flags in the offset of a node of the trie.
const HAS_PREFIX: u32 = 1 << 31;
const HAS_VALUES: u32 = 1 << 30;
const HAS_CHILDREN: u32 = 1 << 29;

pub struct Index {
    folder: PathBuf,
    /// `modules.dep.bin`.
    trie: Vec<u8>,
    /// Whether we have said that it is damaged.
    warned: bool,
}

/// The trie leads outside its file.
struct Damaged;

impl Index {
    pub fn of_kernel(release: &str) -> Self {
        Self::in_folder(Path::new("/lib/modules").join(release))
    }

    fn in_folder(folder: PathBuf) -> Self {
        let trie = fs::read(folder.join("modules.dep.bin"));
        let warned = trie.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound);
        Self { folder, trie: trie.unwrap_or_default(), warned }
    }

    pub fn path(&mut self, name: &str, notes: &mut Vec<String>) -> Option<PathBuf> {
        let in_trie = look_up(&self.trie, name.as_bytes()).unwrap_or_else(|Damaged| {
            if !std::mem::replace(&mut self.warned, true) {
                notes.push(format!(
                    "{}/modules.dep.bin is damaged; run depmod",
                    self.folder.display()
                ));
            }
            None
        });
        // Both have the line `path: dependencies`.
        let path = |line: &[u8]| {
            self.folder.join(as_path(line.split(|&byte| byte == b':').next().unwrap_or_default()))
        };
        let is_named = |path: &PathBuf| {
            path.file_prefix().is_some_and(|own| own.to_string_lossy().replace('-', "_") == name)
        };
        in_trie.map(path).filter(is_named).or_else(|| {
            fs::read(self.folder.join("modules.dep"))
                .ok()?
                .split(|&byte| byte == b'\n')
                .map(path)
                .find(is_named)
        })
    }
}

fn word(bytes: &mut &[u8]) -> Result<u32, Damaged> {
    let (word, rest) = bytes.split_first_chunk().ok_or(Damaged)?;
    *bytes = rest;
    Ok(u32::from_be_bytes(*word))
}

/// A node has a prefix, then a range of bytes with a child for each, then values; each is optional.
fn look_up<'a>(trie: &'a [u8], mut key: &[u8]) -> Result<Option<&'a [u8]>, Damaged> {
    let mut next =
        word(&mut trie.strip_prefix(&MAGIC).and_then(|rest| rest.get(2..)).ok_or(Damaged)?)?;
    while next != 0 {
        let flags = next;
        let mut node = trie.get((flags & 0x0fff_ffff) as usize..).ok_or(Damaged)?;
        if flags & HAS_PREFIX != 0 {
            let prefix = until_nul(node);
            node = node.get(prefix.len() + 1..).ok_or(Damaged)?;
            let Some(rest) = key.strip_prefix(prefix) else { break };
            key = rest;
        }
        let (mut first, mut children) = (0, &[][..]);
        if flags & HAS_CHILDREN != 0 {
            let [low, high, rest @ ..] = node else { return Err(Damaged) };
            first = *low;
            (children, node) = rest
                .split_at_checked(4 * (usize::from(high.checked_sub(first).ok_or(Damaged)?) + 1))
                .ok_or(Damaged)?;
        }
        let Some(byte) = key.split_off_first() else {
            // The values' count, and the first one's priority.
            return (flags & HAS_VALUES != 0)
                .then(|| node.get(8..).map(until_nul).ok_or(Damaged))
                .transpose();
        };
        let child = byte
            .checked_sub(first)
            .and_then(|index| children.as_chunks().0.get(usize::from(index)));
        next = child.copied().map_or(0, u32::from_be_bytes);
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The root has the prefix `a_` and a child for `b`.
    fn trie() -> Vec<u8> {
        let root = [&b"a_\0bb"[..], &(HAS_VALUES | 0x15).to_be_bytes()].concat();
        [
            &MAGIC[..],
            &[0, 1],
            &(HAS_PREFIX | HAS_CHILDREN | 0xc).to_be_bytes(),
            &root,
            b"\0\0\0\x01\0\0\0\0fs/a-b.ko.xz: c.ko\0",
        ]
        .concat()
    }

    fn path_with(trie: &[u8], name: &str) -> (Option<String>, usize) {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("modules.dep.bin"), trie).unwrap();
        fs::write(folder.path().join("modules.dep"), "c.ko:\r\ntext/a-b.ko: c.ko\n").unwrap();
        let (mut index, mut notes) = (Index::in_folder(folder.path().into()), Vec::new());
        index.path(name, &mut notes);
        let path = index.path(name, &mut notes);
        (
            path.map(|path| path.strip_prefix(folder.path()).unwrap().display().to_string()),
            notes.len(),
        )
    }

    #[test]
    fn the_trie_comes_first_and_the_text_after_one_warning() {
        assert_eq!(path_with(&trie(), "a_b"), (Some("fs/a-b.ko.xz".into()), 0));
        assert_eq!(path_with(&trie(), "a_"), (None, 0));
        assert_eq!(path_with(&trie()[..18], "a_b"), (Some("text/a-b.ko".into()), 1));
    }

    #[test]
    fn damage_is_survived() {
        let damaged = (0..5000).filter(|&seed| {
            let (mut rng, mut trie) = (fastrand::Rng::with_seed(seed), trie());
            trie[rng.usize(..30)] = rng.u8(..);
            look_up(&trie, b"a_b").is_err()
        });
        assert!((1..5000).contains(&damaged.count()));
    }
}
