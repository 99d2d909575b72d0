//! Splits a command as `sh` would. nvcc gives each of its commands to a shell, and offcc runs none.

/// The words of `line`, or `None` if a shell would do more than remove quotes: expand a variable or
/// a pattern, run another command, or report an error.
pub(crate) fn split(line: &[u8]) -> Option<Vec<Vec<u8>>> {
    let (mut words, mut word) = (Vec::new(), None::<Vec<u8>>);
    let mut bytes = line.iter().copied();
    while let Some(byte) = bytes.next() {
        match byte {
            b' ' | b'\t' => words.extend(word.take()),
            b'\\' => word.get_or_insert_default().push(bytes.next()?),
            b'\'' => read_single_quoted(&mut bytes, word.get_or_insert_default())?,
            b'"' => read_double_quoted(&mut bytes, word.get_or_insert_default())?,
            b'#' | b'~' if word.is_none() => return None,
            // Where `sh` is bash, it expands braces too.
            _ if b"$`|&;<>()*?[{".contains(&byte) => return None,
            _ => word.get_or_insert_default().push(byte),
        }
    }
    words.extend(word);
    Some(words)
}

fn read_single_quoted(bytes: &mut impl Iterator<Item = u8>, word: &mut Vec<u8>) -> Option<()> {
    loop {
        match bytes.next()? {
            b'\'' => return Some(()),
            byte => word.push(byte),
        }
    }
}

fn read_double_quoted(bytes: &mut impl Iterator<Item = u8>, word: &mut Vec<u8>) -> Option<()> {
    loop {
        match bytes.next()? {
            b'"' => return Some(()),
            b'$' | b'`' => return None,
            b'\\' => match bytes.next()? {
                escaped @ (b'$' | b'`' | b'"' | b'\\') => word.push(escaped),
                other => word.extend([b'\\', other]),
            },
            byte => word.push(byte),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;
    use std::process::Command;

    use super::*;

    #[test]
    fn the_words_are_a_shells() {
        let line =
            b"-I\"in c\"  \"X=\\\"a b\\\"\" \"a\\$b\\c\\\\\" '$x\\' \"\" a\\ b x#y~ \xff\"*\"";
        let script = [br"printf '%s|' ", &line[..]].concat();
        let shell = Command::new("sh").arg("-c").arg(OsStr::from_bytes(&script)).output().unwrap();
        assert_eq!([split(line).unwrap().join(&b'|'), b"|".into()].concat(), shell.stdout);
    }

    #[test]
    fn anything_that_a_shell_would_act_on_is_refused() {
        for line in ["\"$A\"", "$A", "\"`a`\"", "a;b", "a >b", "*.o", "~/a", "a #b", "\"a", "a\\"] {
            assert_eq!(split(line.as_bytes()), None, "{line}");
        }
    }
}
