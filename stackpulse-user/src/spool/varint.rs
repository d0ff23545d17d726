//! LEB128 numbers, and byte strings that start with their length.

use super::Malformed;

pub trait Put {
    fn number(&mut self, value: impl Into<u64>);
    /// Writes `value - previous`, so that a small step in either direction is short.
    fn delta(&mut self, previous: &mut u64, value: impl Into<u64>);
    fn bytes(&mut self, bytes: &[u8]);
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
        let step = value.wrapping_sub(std::mem::replace(previous, value)) as i64;
        self.number(((step << 1) ^ (step >> 63)) as u64);
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        self.extend_from_slice(bytes);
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

    #[inline]
    pub fn delta(&mut self, previous: &mut u64) -> Result<u64, Malformed> {
        let zigzag = self.number()?;
        *previous = previous.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg());
        Ok(*previous)
    }

    pub fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let len = self.number()? as usize;
        self.0.split_off(..len).ok_or(Malformed)
    }

    pub fn text(&mut self) -> Result<&'a str, Malformed> {
        str::from_utf8(self.bytes()?).map_err(|_| Malformed)
    }
}
