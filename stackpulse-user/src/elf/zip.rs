//! Libraries that are run from inside a zip archive, where they are stored uncompressed and aligned:
//! <https://android.googlesource.com/platform/bionic/+/main/android-changes-for-ndk-developers.md#opening-shared-libraries-directly-from-an-apk>.

use std::ffi::OsStr;
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rawzip::{CompressionMethod, RECOMMENDED_BUFFER_SIZE, ZipLocator};

use crate::model::FileOffset;

/// An archive ends with a record of 22 bytes and a comment of less than 64 KiB.
const MAX_TRAILER: u64 = 65 << 10;
const MAX_MEMBERS: usize = 1 << 22;

pub struct Member {
    name: Vec<u8>,
    /// Where its contents are in the archive.
    pub bytes: Range<u64>,
}

impl Member {
    /// The uncompressed member that holds `offset`. `None` also if the file is no archive.
    pub fn at(file: &File, offset: FileOffset) -> Option<Self> {
        let mut buffer = vec![0; RECOMMENDED_BUFFER_SIZE];
        let locator = ZipLocator::new().max_search_space(MAX_TRAILER);
        let archive = locator.locate_in_file(file.try_clone().ok()?, &mut buffer).ok()?;
        let mut entries = archive.entries(&mut buffer);
        let mut nearest: Option<(u64, _, Vec<u8>)> = None;
        for _ in 0..MAX_MEMBERS {
            let Some(entry) = entries.next_entry().ok()? else { break };
            let start = entry.local_header_offset();
            if entry.compression_method() == CompressionMethod::STORE
                && start < offset.0
                && nearest.as_ref().is_none_or(|(other, ..)| *other < start)
            {
                nearest = Some((start, entry.wayfinder(), entry.file_path().as_ref().to_vec()));
            }
        }
        let (_, place, name) = nearest?;
        let (start, end) = archive.get_entry(place).ok()?.compressed_data_range();
        (start..end).contains(&offset.0).then_some(Self { name, bytes: start..end })
    }

    /// As loaders spell it: `app.zip!/lib/libapp.so`.
    pub fn path_in(&self, archive: &Path) -> PathBuf {
        OsStr::from_bytes(&[archive.as_os_str().as_bytes(), b"!/", &self.name].concat()).into()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::fs::FileExt;

    use super::*;

    #[test]
    fn an_offset_leads_to_its_member_and_damage_to_none_that_lacks_it() {
        let mut bytes = Vec::new();
        let mut archive = rawzip::ZipArchiveWriter::new(&mut bytes);
        for (name, fill) in [("lib/a.so", 0xaa), ("lib/b.so", 0xbb)] {
            let (mut entry, config) = archive.new_file(name).start().unwrap();
            let mut writer = config.wrap(&mut entry);
            writer.write_all(&[fill; 40]).unwrap();
            let (_, descriptor) = writer.finish().unwrap();
            entry.finish(descriptor).unwrap();
        }
        archive.finish().unwrap();
        let start = bytes.windows(40).position(|it| it == [0xbb; 40]).unwrap() as u64;
        let file = tempfile::tempfile().unwrap();
        let member = |bytes: &[u8], offset| {
            file.write_all_at(bytes, 0).unwrap();
            Member::at(&file, FileOffset(offset))
        };
        let found = member(&bytes, start + 9).unwrap();
        assert_eq!(found.path_in("/app.zip".as_ref()), Path::new("/app.zip!/lib/b.so"));
        assert_eq!(found.bytes, start..start + 40);
        assert!(member(&bytes, start - 1).is_none());

        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut damaged = bytes.clone();
            (0..3).for_each(|_| damaged[rng.usize(..bytes.len())] = rng.u8(..));
            assert!(member(&damaged, start).is_none_or(|it| it.bytes.contains(&start)));
        }
    }
}
