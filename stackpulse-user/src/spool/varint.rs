//! LEB128 numbers, and byte strings that start with their length.

/// Longer texts are cut when they are written.
const MAX_TEXT: usize = 16 << 10;

/// A block whose checksum is right but whose contents make no sense.
#[derive(Debug)]
pub struct Malformed;

/// `value - base`, coded so that a small step in either direction is a small number.
pub fn zigzag(base: u64, value: u64) -> u64 {
    let step = value.wrapping_sub(base) as i64;
    ((step << 1) ^ (step >> 63)) as u64
}

#[inline]
pub fn unzigzag(base: u64, step: u64) -> u64 {
    base.wrapping_add((step >> 1) ^ (step & 1).wrapping_neg())
}

pub trait Put {
    fn number(&mut self, value: impl Into<u64>);
    /// Writes the step from `previous` to `value`, which then is the previous one.
    fn delta(&mut self, previous: &mut u64, value: impl Into<u64>);
    fn bytes(&mut self, bytes: &[u8]);
    fn text(&mut self, text: &str);
}

impl Put for Vec<u8> {
    fn number(&mut self, value: impl Into<u64>) {
        let mut value = value.into();
        while value >= 0x80 {
            self.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.push(value as u8);
    }

    fn delta(&mut self, previous: &mut u64, value: impl Into<u64>) {
        let value = value.into();
        self.number(zigzag(std::mem::replace(previous, value), value));
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }

    fn text(&mut self, text: &str) {
        self.bytes(&text.as_bytes()[..text.floor_char_boundary(MAX_TEXT)]);
    }
}

pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn number(&mut self) -> Result<u64, Malformed> {
        if let [byte @ ..0x80, rest @ ..] = self.0 {
            self.0 = rest;
            return Ok((*byte).into());
        }
        let mut value = 0;
        for (index, &byte) in self.0.iter().take(10).enumerate() {
            value |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                self.0 = &self.0[index + 1..];
                return Ok(value);
            }
        }
        Err(Malformed)
    }

    #[inline]
    pub fn small(&mut self) -> Result<u32, Malformed> {
        self.number()?.try_into().map_err(|_| Malformed)
    }

    pub fn at_most(&mut self, limit: usize) -> Result<usize, Malformed> {
        Some(self.number()? as usize).filter(|&number| number <= limit).ok_or(Malformed)
    }

    /// An optional field, or the next of an optional column.
    #[inline]
    pub fn number_or_zero(&mut self) -> Result<u64, Malformed> {
        if self.is_empty() { Ok(0) } else { self.number() }
    }

    #[inline]
    pub fn small_or_zero(&mut self) -> Result<u32, Malformed> {
        if self.is_empty() { Ok(0) } else { self.small() }
    }

    #[inline]
    pub fn delta(&mut self, previous: &mut u64) -> Result<u64, Malformed> {
        *previous = unzigzag(*previous, self.number()?);
        Ok(*previous)
    }

    pub fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let len = self.number()? as usize;
        self.0.split_off(..len).ok_or(Malformed)
    }

    pub fn text(&mut self) -> Result<&'a str, Malformed> {
        let len = self.at_most(MAX_TEXT)?;
        str::from_utf8(self.0.split_off(..len).ok_or(Malformed)?).map_err(|_| Malformed)
    }

    /// The first `N` columns. Those that are missing are empty, and any further ones are skipped.
    pub fn columns<const N: usize>(mut self) -> Result<[Self; N], Malformed> {
        let mut columns = [const { Cursor(&[]) }; N];
        for column in &mut columns {
            if !self.is_empty() {
                column.0 = self.bytes()?;
            }
        }
        Ok(columns)
    }
}
