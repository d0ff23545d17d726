//! HotSpot's compressed integers, and the line tables that are made of them:
//! <https://github.com/openjdk/jdk/blob/jdk-21-ga/src/hotspot/share/utilities/unsigned5.hpp>,
//! <https://github.com/openjdk/jdk/blob/jdk-21-ga/src/hotspot/share/code/compressedStream.hpp>.

#[derive(Clone, Copy)]
pub struct Encoding {
    /// What is added to each byte. From JDK 20 it is 1, so that no byte is 0.
    excess: u8,
}

impl Encoding {
    pub fn of(release: u32) -> Self {
        Self { excess: (release >= 20).into() }
    }

    /// Takes a number from the start of `bytes`.
    pub fn unsigned(self, bytes: &mut &[u8]) -> Option<u32> {
        /// A byte below this is a number's last.
        const FIRST_HIGH: u8 = 192;
        let mut sum = 0_u32;
        for index in 0..5 {
            let byte = *bytes.split_off_first()?;
            sum = sum.wrapping_add(u32::from(byte.checked_sub(self.excess)?) << (6 * index));
            if byte < FIRST_HIGH {
                break;
            }
        }
        Some(sum)
    }

    fn signed(self, bytes: &mut &[u8]) -> Option<i32> {
        self.unsigned(bytes).map(|it| (it >> 1) as i32 ^ -((it & 1) as i32))
    }

    /// The bytecode indexes at which lines start, with those lines, in order.
    pub fn lines(self, mut bytes: &[u8]) -> Box<[(u16, u16)]> {
        let (mut index, mut line) = (0_u16, 0_u16);
        let next = || {
            let (index_step, line_step) = match *bytes.split_off_first()? {
                0 => return None,
                0xff => (self.signed(&mut bytes)?, self.signed(&mut bytes)?),
                byte => ((byte >> 3).into(), (byte & 7).into()),
            };
            index = index.wrapping_add(index_step as u16);
            line = line.wrapping_add(line_step as u16);
            Some((index, line))
        };
        let mut lines: Box<[_]> = std::iter::from_fn(next).collect();
        lines.sort_by_key(|&(index, _)| index);
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_one_higher_in_each_byte_from_jdk_20() {
        for (release, bytes, number) in [
            (17, &[0][..], Some(0)),
            (17, &[191], Some(191)),
            (17, &[192, 2], Some(320)),
            (21, &[1], Some(0)),
            (21, &[192, 3], Some(319)),
            (21, &[0], None),
            (21, &[200], None),
        ] {
            assert_eq!(Encoding::of(release).unsigned(&mut &*bytes), number, "{bytes:?}");
        }
    }

    #[test]
    fn a_line_table_has_short_steps_and_long_ones() {
        let table = [0xff, 0, 100, 4 << 3 | 1, 0xff, 6, 3, 0, 9];
        assert_eq!(*Encoding::of(17).lines(&table), [(0, 50), (4, 51), (7, 49)]);
    }
}
