//! Finds the inputs and symbols that a linker script names. A `libfoo.so` is often such a script.

/// A larger file is taken for data, such as an input of `-b binary`, and not for a script.
const LARGEST: usize = 16 << 20;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Command<'a> {
    /// A file name, or `-lNAME`.
    Input(&'a [u8]),
    StartGroup,
    EndGroup,
    Undefined(&'a [u8]),
}

pub(super) fn commands(text: &[u8]) -> Vec<Command<'_>> {
    let mut commands = Vec::new();
    if text.len() > LARGEST {
        return commands;
    }
    // The word before each open parenthesis.
    let mut open: Vec<&[u8]> = Vec::new();
    let mut tokens = Tokens(text).peekable();
    while let Some(token) = tokens.next() {
        if tokens.next_if(|&next| next == b"(").is_some() {
            open.push(token);
            if token == b"GROUP" {
                commands.push(Command::StartGroup);
            }
        } else if token == b")" {
            if open.pop() == Some(b"GROUP") {
                commands.push(Command::EndGroup);
            }
        } else {
            match open.first().copied().unwrap_or_default() {
                b"INPUT" | b"GROUP" | b"STARTUP" => commands.push(Command::Input(token)),
                b"EXTERN" | b"ENTRY" => commands.push(Command::Undefined(token)),
                _ => {}
            }
        }
    }
    commands
}

struct Tokens<'a>(&'a [u8]);

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let separates = |byte: &u8| byte.is_ascii_whitespace() || b",;".contains(byte);
        loop {
            let text = &self.0[self.0.iter().position(|byte| !separates(byte))?..];
            let (token, length) = match text {
                [b'/', b'*', rest @ ..] => {
                    self.0 = &rest[rest.windows(2).position(|pair| pair == b"*/")? + 2..];
                    continue;
                }
                [b'"', rest @ ..] => {
                    let length = rest.iter().position(|&byte| byte == b'"')?;
                    (&rest[..length], length + 2)
                }
                [b'(' | b')', ..] => (&text[..1], 1),
                _ => {
                    let token =
                        text.split(|byte| separates(byte) || b"()".contains(byte)).next()?;
                    (token, token.len())
                }
            };
            self.0 = &text[length..];
            return Some(token);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Command::*;

    #[test]
    fn inputs_and_symbols_are_found() {
        let text = b"/* INPUT(no) */ OUTPUT_FORMAT(elf64-x86-64)\r\n\
            GROUP ( a.so, \"b c.a\" AS_NEEDED ( -ld ) ) EXTERN(e)";
        let inputs = [Input(b"a.so"), Input(b"b c.a"), Input(b"-ld")];
        let expected = [StartGroup].into_iter().chain(inputs).chain([EndGroup, Undefined(b"e")]);
        assert_eq!(super::commands(text), expected.collect::<Vec<_>>());
    }
}
