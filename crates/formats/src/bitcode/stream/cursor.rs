//! Reads single records of a block whose reader jumps to them through a table of offsets.

use super::{Abbreviation, Bits, Block, FIRST_ABBREVIATION, PLAIN_RECORD, Record};
use crate::Result;

pub(super) const DEFINE_ABBREVIATION: u64 = 2;

pub struct Cursor<'a> {
    block: Block<'a>,
    /// Such a block defines them all at its start.
    pub(super) abbreviations: Vec<Abbreviation>,
    /// The bit of the body that follows them.
    pub(super) first_record: u64,
}

impl<'a> Cursor<'a> {
    pub fn new(block: Block<'a>) -> Result<Self> {
        let (mut bits, mut abbreviations) = (Bits::new(block.body), Vec::new());
        while bits.fixed(block.width)? == DEFINE_ABBREVIATION {
            abbreviations.push(bits.abbreviation()?);
        }
        Ok(Self { block, abbreviations, first_record: bits.position - u64::from(block.width) })
    }

    /// The record at the bit `position` of the body, and the bit after it. `None` if something else
    /// is there, such as the end of the block.
    pub fn record_at(&self, position: u64) -> Result<Option<(Record<'a>, u64)>> {
        let mut bits = Bits { region: self.block.body, position };
        let record = match bits.fixed(self.block.width)? {
            ..PLAIN_RECORD => return Ok(None),
            PLAIN_RECORD => bits.plain_record()?,
            id => {
                let known = self.abbreviations.get(id as usize - FIRST_ABBREVIATION);
                bits.record(known.ok_or_else(|| bits.error("unknown abbreviation"))?)?
            }
        };
        Ok(Some((record, bits.position)))
    }
}
