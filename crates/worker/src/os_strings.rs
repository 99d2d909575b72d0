//! Lets borsh carry paths and arguments, which need not be UTF-8, as their bytes.

use std::ffi::{OsStr, OsString};
use std::io::{Read, Result, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use borsh::{BorshDeserialize, BorshSerialize};

pub(crate) fn write_one(text: &impl AsRef<OsStr>, out: &mut impl Write) -> Result<()> {
    text.as_ref().as_bytes().serialize(out)
}

pub(crate) fn read_one<T: From<OsString>>(input: &mut impl Read) -> Result<T> {
    Ok(OsString::from_vec(Vec::deserialize_reader(input)?).into())
}

pub(crate) fn write_all(texts: &[impl AsRef<OsStr>], out: &mut impl Write) -> Result<()> {
    Vec::from_iter(texts.iter().map(|text| text.as_ref().as_bytes())).serialize(out)
}

pub(crate) fn read_all<T: From<OsString>>(input: &mut impl Read) -> Result<Vec<T>> {
    let texts = Vec::<Vec<u8>>::deserialize_reader(input)?;
    Ok(texts.into_iter().map(|text| OsString::from_vec(text).into()).collect())
}

pub(crate) fn write_pairs(pairs: &[(OsString, OsString)], out: &mut impl Write) -> Result<()> {
    Vec::from_iter(pairs.iter().map(|(one, other)| (one.as_bytes(), other.as_bytes())))
        .serialize(out)
}

pub(crate) fn read_pairs(input: &mut impl Read) -> Result<Vec<(OsString, OsString)>> {
    let pairs = Vec::<(Vec<u8>, Vec<u8>)>::deserialize_reader(input)?.into_iter();
    Ok(pairs.map(|(one, other)| (OsString::from_vec(one), OsString::from_vec(other))).collect())
}
