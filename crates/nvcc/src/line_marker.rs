//! The preprocessor's line markers, as in `# 12 "a.h" 1 3`.

use bstr::ByteSlice;

pub(crate) struct LineMarker<'a> {
    /// With its escapes. It ends at the first quote, even an escaped one, as it does for nvcc.
    pub(crate) file: &'a [u8],
    /// What follows the name.
    pub(crate) flags: &'a [u8],
}

impl<'a> LineMarker<'a> {
    pub(crate) fn parse(text: &'a [u8]) -> Option<Self> {
        let (line, rest) = text.strip_prefix(b"# ")?.split_once_str(" \"")?;
        let (file, flags) = rest.split_once_str("\"")?;
        line.iter().all(u8::is_ascii_digit).then_some(Self { file, flags })
    }

    pub(crate) fn is_system_header(&self) -> bool {
        self.flags.rsplit_str("\"").next().is_some_and(|numbers| numbers.contains(&b'3'))
    }
}
