//! The source files that a unit's line table lists.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use gimli::Reader as _;

use super::entries::Unit;
use super::reader::Reader;

pub fn file_path<'a>(reader: &Reader<'a>, unit: &Unit<'a>, number: u64) -> Option<Arc<str>> {
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(number)?;
    // Folder 0 is that of the build. A unit that dwz has made names it only there.
    let build = unit.comp_dir.and_then(|folder| Some(folder.to_string_lossy().ok()?.into_owned()));
    let build = build.or_else(|| reader.text(unit, header.directory(0)?));
    let mut path = PathBuf::from(build.unwrap_or_default());
    let folder = file.directory(header).filter(|_| file.directory_index() != 0);
    path.extend(folder.and_then(|folder| reader.text(unit, folder)));
    path.push(reader.text(unit, file.path_name())?);
    Some(path.components().collect::<PathBuf>().to_string_lossy().into())
}

/// Resolves each `..`, since units in different folders reach one header by different paths.
pub fn without_detours(path: Arc<str>) -> Arc<str> {
    if !path.contains("./") {
        return path;
    }
    let mut direct = PathBuf::new();
    for part in Path::new(&*path).components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if direct.file_name().is_some() => _ = direct.pop(),
            other => direct.push(other),
        }
    }
    direct.to_string_lossy().into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_folders_that_are_named_can_be_left() {
        let direct = |path: &str| super::without_detours(path.into()).to_string();
        assert_eq!(
            ["/a/b/../c.h", "./a/../c.h", "a/../../c.h"].map(direct),
            ["/a/c.h", "c.h", "../c.h"]
        );
    }
}
