//! The man page: the program's help, then each subcommand's.

use roff::{Roff, bold, line_break, roman};

use super::VERSION;
use super::help::{Line, Program};

const DESCRIPTION: &str = "compiler driver for CUDA, HIP and OpenMP offloading";

pub(super) fn render(program: &Program) -> String {
    let mut page = Roff::new();
    page.control("TH", ["OFFCC", "1", "\"\"", &format!("offcc {VERSION}")]);
    // Hyphens would end up inside flags.
    page.control("nh", []).control("ad", ["l"]);
    page.control("SH", ["NAME"]).text([roman(format!("offcc, offc++ - {DESCRIPTION}"))]);
    page.control("SH", ["DESCRIPTION"]);
    add(&mut page, &program.help.0);
    for subcommand in &program.subcommands {
        page.control("SH", [format!("OFFCC {}", subcommand.name.to_uppercase()).as_str()]);
        add(&mut page, &subcommand.help.0);
    }
    page.control("SH", ["SEE ALSO"]).text([bold("clang"), roman("(1), and the manual in ")]);
    page.text([roman("share/doc/offcc where offcc is installed.")]);
    page.render()
}

fn add(page: &mut Roff, lines: &[Line]) {
    for line in lines {
        match line {
            Line::Blank => page.control("PP", []),
            Line::Heading(title) => page.control("SS", [title.as_str()]),
            Line::Usage(call) => page.text([bold(call), line_break()]),
            Line::Row { term, meaning } => {
                page.control("TP", []).text([bold(term)]).text([roman(meaning)])
            }
            Line::Prose(text) => page.text([roman(text)]),
        };
    }
}
