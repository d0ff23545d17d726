//! Sections in pages give the same bytes as whole ones, whatever happens to the cache.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use gimli::{EndianSlice, LittleEndian, Reader};

use super::bytes::Bytes;
use super::pages::Contents;
use crate::elf::Elf;

/// A program whose `.debug_str` has the returned bytes.
fn program(folder: &Path, name: &str, compression: &str, seed: u64) -> (Arc<Elf>, Vec<u8>) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let text: Vec<u8> = (0..100_001).map(|_| rng.u8(..40)).collect();
    fs::write(folder.join("text"), &text).unwrap();
    let script = format!(
        "echo 'int main(void) {{}}' | gcc -g -xc - -Wl,--build-id=0x0102030405060708 -o {name}
         objcopy --update-section .debug_str=text {name}
         objcopy --compress-debug-sections={compression} {name}"
    );
    let status = Command::new("sh").args(["-ec", &script]).current_dir(folder).status().unwrap();
    assert!(status.success());
    (Arc::new(Elf::open(File::open(folder.join(name)).unwrap()).unwrap()), text)
}

fn paged(elf: &Arc<Elf>, cache: &Path) -> Contents {
    Contents::paged(elf, elf.section(".debug_str").unwrap(), Some(cache)).unwrap()
}

fn all(contents: &Contents) -> Vec<u8> {
    Bytes::new(contents).to_slice().unwrap().into()
}

fn entries(cache: &Path) -> Vec<PathBuf> {
    cache.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn pages_read_as_a_slice_does() {
    let folder = tempfile::tempdir().unwrap();
    for compression in ["none", "zlib", "zlib-gnu", "zstd"] {
        let (elf, text) = program(folder.path(), compression, compression, 1);
        let mut contents = paged(&elf, &folder.path().join("cache"));
        for seed in 0..200 {
            contents.release();
            let mut rng = fastrand::Rng::with_seed(seed);
            let starts = (Bytes::new(&contents), EndianSlice::new(&text, LittleEndian));
            let (mut ours, mut theirs) = starts;
            for _ in 0..30 {
                let len = rng.usize(..20_000);
                match rng.u8(..6) {
                    0 => assert_eq!(ours.skip(len).ok(), theirs.skip(len).ok()),
                    1 => assert_eq!(ours.truncate(9 * len).ok(), theirs.truncate(9 * len).ok()),
                    2 => assert_eq!(ours.read_u64().ok(), theirs.read_u64().ok()),
                    3 => assert_eq!(ours.find(len as u8).ok(), theirs.find(len as u8)),
                    _ => assert_eq!(
                        ours.split(len).ok().map(|it| it.to_slice().unwrap().to_vec()),
                        theirs.split(len).ok().map(|it| it.to_vec())
                    ),
                }
                assert_eq!(ours.len(), theirs.len());
                assert_eq!(ours.offset_from(&starts.0), theirs.offset_from(starts.1));
            }
        }
    }
}

#[test]
fn the_cache_may_be_damaged_or_deleted_at_any_time() {
    let folder = tempfile::tempdir().unwrap();
    let (cache, (elf, text)) =
        (folder.path().join("cache"), program(folder.path(), "a", "zlib", 1));
    for seed in 0..30 {
        let (mut contents, mut rng) = (paged(&elf, &cache), fastrand::Rng::with_seed(seed));
        let [entry] = &entries(&cache)[..] else { panic!("{:?}", entries(&cache)) };
        let (file, at) = (File::options().write(true).open(entry).unwrap(), rng.u64(..100_000));
        match seed % 3 {
            0 => file.write_all_at(b"damage", at).unwrap(),
            1 => file.set_len(at).unwrap(),
            _ => fs::remove_dir_all(&cache).unwrap(),
        }
        if rng.bool() {
            contents.release();
        }
        assert!(all(&contents) == text && contents.take_failure().is_none(), "seed {seed}");
        // The next run has a sound entry again, and so holds none of the section for good.
        let next = paged(&elf, &cache);
        assert!(all(&next) == text && next.bytes().0 < 1000, "seed {seed}");
    }
}

#[test]
fn an_entry_that_is_pushed_out_while_in_use_is_not_made_again() {
    let folder = tempfile::tempdir().unwrap();
    let (cache, (elf, text)) =
        (folder.path().join("cache"), program(folder.path(), "a", "zlib", 1));
    let mut contents = paged(&elf, &cache);
    contents.release();
    fs::remove_file(&entries(&cache)[0]).unwrap();
    assert!(all(&contents) == text && entries(&cache).is_empty());
}

#[test]
fn a_file_with_anothers_build_id_has_an_entry_of_its_own() {
    let folder = tempfile::tempdir().unwrap();
    let cache = folder.path().join("cache");
    for (name, seed) in [("a", 1), ("b", 2)] {
        let (elf, text) = program(folder.path(), name, "zlib", seed);
        assert!(all(&paged(&elf, &cache)) == text);
    }
    assert_eq!(entries(&cache).len(), 2);
}

#[test]
fn a_file_that_changes_gives_no_more_pages() {
    let folder = tempfile::tempdir().unwrap();
    let (elf, _) = program(folder.path(), "a", "none", 1);
    let contents = paged(&elf, folder.path());
    File::options().write(true).open(folder.path().join("a")).unwrap().set_len(9).unwrap();
    assert!(Bytes::new(&contents).read_u8().is_err());
    assert!(matches!(contents.take_failure(), Some(crate::elf::Error::Changed)));
}
