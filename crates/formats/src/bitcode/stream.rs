//! LLVM's bitstream: nested blocks of records, coded by abbreviations that the stream defines.
//!
//! This is no part of the crate's API. It is `pub` so that `offcc-shortcuts` can edit Clang's
//! precompiled headers, which are bitstreams too.

mod cursor;
mod writer;

use std::collections::BTreeMap;

pub use cursor::Cursor;
pub use writer::Writer;

use crate::{Error, Region, Result};

/// LLVM's longest abbreviation has about 20 operands.
const MOST_OPERANDS: u64 = 128;
/// The IDs that mark a record without an abbreviation, and the stream's first own abbreviation.
const PLAIN_RECORD: u64 = 3;
const FIRST_ABBREVIATION: usize = 4;
const CHAR6: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";

#[derive(Clone, Copy, Debug)]
enum Operand {
    Literal(u64),
    Fixed(u32),
    Variable(u32),
    Array,
    Char6,
    Blob,
}

type Abbreviation = Vec<Operand>;

/// The abbreviations that every block with a given ID starts with.
#[derive(Clone, Debug, Default)]
pub struct BlockInfo(BTreeMap<u64, Vec<Abbreviation>>);

/// A block that has not been read yet. Skipping it costs nothing.
#[derive(Clone, Copy, Debug)]
pub struct Block<'a> {
    pub id: u64,
    pub body: Region<'a>,
    width: u32,
}

#[derive(Default)]
pub struct Record<'a> {
    pub code: u64,
    pub numbers: Vec<u64>,
    /// A final array of bytes, kept apart because it may be a whole device image.
    bytes: Vec<u8>,
    pub blob: Region<'a>,
    /// If it has no abbreviation: the bit of the file at which its code starts.
    pub plain_code_at: Option<u64>,
}

impl Record<'_> {
    pub fn number(&self, index: usize) -> u64 {
        self.numbers.get(index).copied().unwrap_or(0)
    }

    pub(super) fn into_bytes(mut self) -> Vec<u8> {
        self.bytes.splice(..0, self.numbers.iter().map(|&number| number as u8));
        self.bytes
    }
}

pub enum Item<'a> {
    Block(Block<'a>),
    Record(Record<'a>),
}

/// The blocks that follow the magic number.
pub fn top_level(file: Region<'_>) -> Result<Vec<Block<'_>>> {
    let mut rest = file.after(4);
    let mut blocks = Vec::new();
    // Archivers pad bitcode, so LLVM too ignores a short tail.
    while rest.size() > 8 {
        let mut bits = Bits::new(rest);
        match bits.fixed(2)? {
            // `ld -r` joins the bitcode of its inputs.
            _ if rest.bytes().starts_with(super::MAGIC) => bits.position = 32,
            0 => break,
            1 => blocks.push(bits.block()?),
            _ => return Err(bits.error("expected a block")),
        }
        rest = rest.after(bits.position / 8);
    }
    Ok(blocks)
}

impl<'a> Block<'a> {
    /// Calls `visit` with each record and inner block.
    pub fn read(self, info: &BlockInfo, visit: impl FnMut(Item<'a>) -> Result<()>) -> Result<()> {
        self.read_to_end(info, visit).map(drop)
    }

    /// Returns the bit of the body at which its end is marked.
    fn read_to_end(
        self,
        info: &BlockInfo,
        mut visit: impl FnMut(Item<'a>) -> Result<()>,
    ) -> Result<u64> {
        let inherited = info.0.get(&self.id).map_or(&[][..], Vec::as_slice);
        let (mut bits, mut own) = (Bits::new(self.body), Vec::new());
        loop {
            match bits.fixed(self.width)? as usize {
                0 => return Ok(bits.position - u64::from(self.width)),
                1 => visit(Item::Block(bits.block()?))?,
                2 => own.push(bits.abbreviation()?),
                3 => visit(Item::Record(bits.plain_record()?))?,
                id => {
                    let known = inherited.get(id - 4).or_else(|| own.get(id - 4 - inherited.len()));
                    let abbreviation = known.ok_or_else(|| bits.error("unknown abbreviation"))?;
                    visit(Item::Record(bits.record(abbreviation)?))?;
                }
            }
        }
    }

    pub fn records(
        self,
        info: &BlockInfo,
        mut visit: impl FnMut(Record<'a>) -> Result<()>,
    ) -> Result<()> {
        self.read(info, |item| if let Item::Record(record) = item { visit(record) } else { Ok(()) })
    }

    /// Reads this as the block that defines other blocks' abbreviations.
    pub(super) fn read_info(self) -> Result<BlockInfo> {
        let (mut bits, mut info, mut subject) = (Bits::new(self.body), BlockInfo::default(), 0);
        loop {
            match bits.fixed(self.width)? {
                0 => return Ok(info),
                2 => info.0.entry(subject).or_default().push(bits.abbreviation()?),
                3 => match bits.plain_record()? {
                    record if record.code == 1 => subject = record.number(0),
                    _ => {}
                },
                _ => return Err(bits.error("unexpected item among the abbreviations")),
            }
        }
    }
}

pub(super) struct Bits<'a> {
    region: Region<'a>,
    position: u64,
}

impl<'a> Bits<'a> {
    pub(super) fn new(region: Region<'a>) -> Self {
        Self { region, position: 0 }
    }

    fn error(&self, what: &str) -> Error {
        self.region.error(self.position / 8, format_args!("damaged bitcode: {what}"))
    }

    /// Reads up to 32 bits.
    #[inline]
    fn fixed(&mut self, width: u32) -> Result<u64> {
        let (start, end) = (self.position, self.position + u64::from(width));
        if end > self.region.size() * 8 {
            return Err(self.error("a block ends too soon"));
        }
        self.position = end;
        let first = (start / 8) as usize;
        let word = match self.region.bytes()[first..].first_chunk() {
            Some(bytes) => u64::from_le_bytes(*bytes),
            None => self.region.field(first, end.div_ceil(8) as usize - first),
        };
        Ok((word >> (start % 8)) & ((1 << width) - 1))
    }

    /// Reads chunks whose top bit says that another follows.
    pub(super) fn variable(&mut self, width: u32) -> Result<u64> {
        let (more, mut value) = (1 << (width - 1), 0);
        for shift in (0..64).step_by(width as usize - 1) {
            let chunk = self.fixed(width)?;
            value |= (chunk & !more) << shift;
            if chunk & more == 0 {
                return Ok(value);
            }
        }
        Err(self.error("a number is too long"))
    }

    /// Reads whole bytes, which start and end at a multiple of 32 bits.
    fn aligned(&mut self, size: u64) -> Result<Region<'a>> {
        let start = self.position.next_multiple_of(32) / 8;
        let part = self.region.part(start, size, "bitcode")?;
        self.position = (start + size).next_multiple_of(4) * 8;
        Ok(part)
    }

    fn block(&mut self) -> Result<Block<'a>> {
        let (id, width) = (self.variable(8)?, self.variable(4)?);
        if !(2..=32).contains(&width) {
            return Err(self.error("bad abbreviation width"));
        }
        let words = self.aligned(4)?.field(0, 4);
        Ok(Block { id, body: self.aligned(words * 4)?, width: width as u32 })
    }

    fn abbreviation(&mut self) -> Result<Abbreviation> {
        match self.variable(5)? {
            count @ 1..=MOST_OPERANDS => (0..count).map(|_| self.operand()).collect(),
            _ => Err(self.error("bad abbreviation length")),
        }
    }

    fn operand(&mut self) -> Result<Operand> {
        if self.fixed(1)? == 1 {
            return Ok(Operand::Literal(self.variable(8)?));
        }
        let encoding = self.fixed(3)?;
        let width = if let 1 | 2 = encoding { self.variable(5)? } else { 0 };
        Ok(match (encoding, width) {
            (1 | 2, 0) => Operand::Literal(0),
            (1, 1..=32) => Operand::Fixed(width as u32),
            (2, 2..=32) => Operand::Variable(width as u32),
            (3, _) => Operand::Array,
            (4, _) => Operand::Char6,
            (5, _) => Operand::Blob,
            _ => return Err(self.error("bad operand encoding")),
        })
    }

    fn scalar(&mut self, operand: Operand) -> Result<u64> {
        match operand {
            Operand::Literal(value) => Ok(value),
            Operand::Fixed(width) => self.fixed(width),
            Operand::Variable(width) => self.variable(width),
            Operand::Char6 => Ok(CHAR6[self.fixed(6)? as usize].into()),
            Operand::Array | Operand::Blob => Err(self.error("misplaced array or blob")),
        }
    }

    fn plain_record(&mut self) -> Result<Record<'a>> {
        let plain_code_at = Some(self.region.offset() * 8 + self.position);
        let (code, count) = (self.variable(6)?, self.variable(6)?);
        let numbers = (0..count).map(|_| self.variable(6)).collect::<Result<_>>()?;
        Ok(Record { code, numbers, plain_code_at, ..Record::default() })
    }

    fn record(&mut self, abbreviation: &[Operand]) -> Result<Record<'a>> {
        let mut record = Record { code: self.scalar(abbreviation[0])?, ..Record::default() };
        let mut rest = &abbreviation[1..];
        loop {
            match *rest {
                [] => {}
                [Operand::Array, element] => self.array(element, &mut record)?,
                [Operand::Blob] => record.blob = self.variable(6).and_then(|n| self.aligned(n))?,
                [operand, ..] => {
                    record.numbers.push(self.scalar(operand)?);
                    rest = &rest[1..];
                    continue;
                }
            }
            return Ok(record);
        }
    }

    /// Every element takes at least a bit, so a false count soon runs out of input.
    fn array(&mut self, element: Operand, record: &mut Record) -> Result<()> {
        for _ in 0..self.variable(6)? {
            match element {
                Operand::Literal(_) => return Err(self.error("an array of constants")),
                Operand::Char6 | Operand::Fixed(7 | 8) => {
                    record.bytes.push(self.scalar(element)? as u8);
                }
                _ => record.numbers.push(self.scalar(element)?),
            }
        }
        Ok(())
    }
}
