//! ELF-style string tables, in the order that LLVM writes them.

/// A NUL, then NUL-terminated strings. A string that is a suffix of another shares its bytes.
pub(crate) struct StringTable {
    pub(crate) bytes: Vec<u8>,
    /// Where each of the given strings starts.
    pub(crate) offsets: Vec<u64>,
}

impl StringTable {
    pub(crate) fn of(strings: &[&[u8]]) -> Self {
        let mut order: Vec<usize> =
            (0..strings.len()).filter(|&i| !strings[i].is_empty()).collect();
        // Sort by reversed text, descending, so that each string follows those of which it is a
        // suffix.
        order.sort_unstable_by(|&a, &b| strings[b].iter().rev().cmp(strings[a].iter().rev()));
        let mut table = Self { bytes: vec![0], offsets: vec![0; strings.len()] };
        let mut last: &[u8] = &[];
        for index in order {
            let string = strings[index];
            if !last.ends_with(string) {
                table.bytes.extend(string);
                table.bytes.push(0);
                last = string;
            }
            table.offsets[index] = (table.bytes.len() - 1 - string.len()) as u64;
        }
        table
    }
}
