//! Which CPython a file holds, also where the linker has dropped `Py_Version` or it is stripped.

use regex::bytes::Regex;

use crate::elf::Elf;
use crate::model::ElfAddress;

#[derive(Debug, PartialEq, Eq)]
pub struct Version {
    pub major: u8,
    pub minor: u8,
    /// An alpha or a beta, whose structures may differ from the release's.
    pub is_early: bool,
}

impl Version {
    /// From a copy of `PY_VERSION_HEX`: <https://docs.python.org/3/c-api/apiabiversion.html>.
    pub fn at(elf: &Elf, address: ElfAddress) -> Option<Self> {
        let [level, _micro, minor, major] = elf.loaded(address, 4).ok()?.try_into().ok()?;
        Some(Self { major, minor, is_early: level >> 4 < 0xc })
    }

    /// From the texts of `sys.implementation.cache_tag` and of `sys.version`, which must agree: a
    /// program has the versions of other libraries among its `constants` too.
    pub fn among(constants: &[u8]) -> Option<Self> {
        let tag = Regex::new(r"(?-u)cpython-3([0-9]{1,2})\x00").ok()?;
        tag.captures_iter(constants).take(8).find_map(|tag| {
            let minor: u8 = str::from_utf8(&tag[1]).ok()?.parse().ok()?;
            let text = format!(r"(?-u)3\.{minor}\.[0-9]{{1,2}}(?:([ab])[0-9]|rc[0-9])?\+?\x00");
            let is_early = Regex::new(&text).ok()?.captures(constants)?.get(1).is_some();
            Some(Self { major: 3, minor, is_early })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_texts_must_agree() {
        let version = |minor, is_early| Some(Version { major: 3, minor, is_early });
        assert_eq!(Version::among(b"3.40.1\0cpython-311\x003.11.2\0"), version(11, false));
        assert_eq!(Version::among(b"3.12.0rc1+\0cpython-312\0"), version(12, false));
        assert_eq!(Version::among(b"3.12.0b4\0cpython-312\0"), version(12, true));
        assert_eq!(Version::among(b"3.10.4\0cpython-311\0"), None);
    }
}
