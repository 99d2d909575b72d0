//! Writes records that a reader of an existing block can be pointed at.

use std::ops::Range;

use super::cursor::DEFINE_ABBREVIATION;
use super::{Abbreviation, Block, BlockInfo, Cursor, FIRST_ABBREVIATION, Operand, PLAIN_RECORD};
use crate::Result;

pub struct Writer {
    abbreviations: Vec<Abbreviation>,
    width: u32,
    bytes: Vec<u8>,
    position: u64,
}

/// A writer for a new block.
impl Default for Writer {
    fn default() -> Self {
        Self { abbreviations: Vec::new(), width: 4, bytes: Vec::new(), position: 0 }
    }
}

impl Writer {
    /// A writer with the abbreviations that `block` starts with, and the position in the file of
    /// the bit after them.
    pub fn like(block: Block<'_>) -> Result<(Self, u64)> {
        let Cursor { abbreviations, first_record, .. } = Cursor::new(block)?;
        let writer = Self { abbreviations, width: block.width, bytes: Vec::new(), position: 0 };
        Ok((writer, block.body.offset() * 8 + first_record))
    }

    /// A writer that goes on from the last record of `block`.
    pub fn continuing(block: Block<'_>) -> Result<Self> {
        let position = block.read_to_end(&BlockInfo::default(), |_| Ok(()))?;
        let bytes = block.body.bytes()[..position.div_ceil(8) as usize].to_vec();
        Ok(Self { abbreviations: Vec::new(), width: block.width, bytes, position })
    }

    /// Writes a record without an abbreviation.
    pub fn plain_record(&mut self, code: u64, numbers: &[u64]) {
        self.fixed(PLAIN_RECORD, self.width);
        for &number in [code, numbers.len() as u64].iter().chain(numbers) {
            self.variable(number, 6);
        }
    }

    /// Lets [`Self::record`] write records of `code` that have this many numbers, and a blob.
    pub fn define_blob_abbreviation(&mut self, code: u64, numbers: usize) {
        const VARIABLE: u64 = 2;
        const BLOB: u64 = 5;
        self.fixed(DEFINE_ABBREVIATION, self.width);
        self.variable(numbers as u64 + 2, 5);
        // An operand starts with a bit that is set for a literal.
        self.fixed(1, 1);
        self.variable(code, 8);
        for _ in 0..numbers {
            self.fixed(VARIABLE << 1, 4);
            self.variable(6, 5);
        }
        self.fixed(BLOB << 1, 4);
        let numbers = vec![Operand::Variable(6); numbers];
        self.abbreviations
            .push([&[Operand::Literal(code)], &numbers[..], &[Operand::Blob]].concat());
    }

    /// Writes the records of `inner` as a block inside this one, and returns the position of the first.
    pub fn block(&mut self, id: u64, inner: &mut Self) -> u64 {
        let body = inner.take_body();
        self.fixed(1, self.width);
        self.variable(id, 8);
        self.variable(inner.width.into(), 4);
        self.align();
        self.fixed(body.len() as u64 / 4, 32);
        let start = self.position;
        self.position += 8 * body.len() as u64;
        self.bytes.extend(body);
        start
    }

    /// Writes the mark that ends a block.
    pub fn end_mark(&mut self) {
        self.fixed(0, self.width);
    }

    /// Copies what has been written over the bits of `file` from `start` on.
    pub fn copy_into(&self, file: &mut [u8], start: u64) {
        for (from, to) in (0..self.position).zip(start..) {
            let bit = self.bytes[(from / 8) as usize] >> (from % 8) & 1;
            let byte = &mut file[(to / 8) as usize];
            *byte = *byte & !(1 << (to % 8)) | bit << (to % 8);
        }
    }

    /// Writes the `bits` of `bytes` as they are.
    pub fn copy_from(&mut self, bytes: &[u8], bits: Range<u64>) {
        for bit in bits {
            self.fixed((bytes[(bit / 8) as usize] >> (bit % 8)).into(), 1);
        }
    }

    /// Skips to the same bit of a word as `position`. Blobs that are copied from there stay aligned.
    pub fn align_like(&mut self, position: u64) {
        self.fixed(0, (position.wrapping_sub(self.position) % 32) as u32);
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// `None` if no abbreviation fits.
    pub fn record(&mut self, code: u64, numbers: &[u64], blob: &[u8]) -> Option<()> {
        let has_code = |it: &Abbreviation| matches!(it[0], Operand::Literal(own) if own == code);
        let number = self.abbreviations.iter().position(has_code)?;
        self.fixed((FIRST_ABBREVIATION + number) as u64, self.width);
        let mut numbers = numbers.iter().copied();
        for operand in self.abbreviations[number].clone().into_iter().skip(1) {
            match operand {
                Operand::Fixed(width) => self.fixed(numbers.next()?, width),
                Operand::Variable(width) => self.variable(numbers.next()?, width),
                Operand::Blob => {
                    self.variable(blob.len() as u64, 6);
                    self.align();
                    blob.iter().for_each(|&byte| self.fixed(byte.into(), 8));
                    self.align();
                }
                _ => return None,
            }
        }
        Some(())
    }

    /// Ends the block, and takes its body out.
    pub fn take_body(&mut self) -> Vec<u8> {
        self.end_mark();
        self.align();
        self.position = 0;
        std::mem::take(&mut self.bytes)
    }

    /// The records as a block at the top level of a file.
    pub fn into_block(mut self, id: u64) -> Vec<u8> {
        let mut top_level = Self { width: 2, ..Self::default() };
        top_level.block(id, &mut self);
        top_level.bytes
    }

    fn fixed(&mut self, value: u64, width: u32) {
        for bit in 0..width {
            self.bytes.resize((self.position / 8 + 1) as usize, 0);
            self.bytes[(self.position / 8) as usize] |=
                ((value >> bit & 1) as u8) << (self.position % 8);
            self.position += 1;
        }
    }

    fn variable(&mut self, mut value: u64, width: u32) {
        let more = 1 << (width - 1);
        while value >= more {
            self.fixed(value | more, width);
            value >>= width - 1;
        }
        self.fixed(value, width);
    }

    fn align(&mut self) {
        self.fixed(0, (self.position.next_multiple_of(32) - self.position) as u32);
    }
}
