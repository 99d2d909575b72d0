//! Completions for bash, zsh and fish.
//!
//! clap's scripts complete the subcommands. Each gets a few more lines for a compile command, which
//! offer files and the flags from Clang's `--autocomplete`.

use clap::Command;
use clap_complete::Shell;

/// The first line of the entry point in clap's bash and zsh scripts. That function is renamed to
/// `_offcc_clap`, and a new `_offcc` calls it.
const ENTRY_POINT: &str = "_offcc() {";

pub(super) fn bash(program: &Command) -> String {
    let names = without_clang_flags(program).join("|");
    let entry_point = format!(
        r#"_offcc() {{
    COMPREPLY=()
    if [[ $2 == -* || $COMP_CWORD == 1 || $3 == cache ]]; then _offcc_clap "$@"; fi
    case ${{COMP_WORDS[1]}} in {names}) return ;; esac
    if [[ $2 == -* ]]; then
        COMPREPLY+=($(offcc "--autocomplete=$2" 2>/dev/null | cut -f1))
        [[ ${{COMPREPLY[0]-}} == *= ]] && compopt -o nospace 2>/dev/null
    elif ((COMP_CWORD == 1)); then
        # Bash itself offers files only if no subcommand fits.
        mapfile -t -O ${{#COMPREPLY[@]}} COMPREPLY < <(compgen -f -- "$2")
        compopt -o filenames 2>/dev/null
    fi
    return 0
}}
complete -o default -F _offcc offc++

_offcc_clap() {{"#
    );
    generate(Shell::Bash, program).replacen(ENTRY_POINT, &entry_point, 1)
}

pub(super) fn zsh(program: &Command) -> String {
    let names = without_clang_flags(program).join("|");
    let entry_point = format!(
        r#"_offcc() {{
    case $words[2] in {names}) _offcc_clap "$@"; return ;; esac
    if compset -P '-*=' || [[ $PREFIX != -* ]]; then
        _files
    else
        local -a flags=($(offcc "--autocomplete=$PREFIX" 2>/dev/null | cut -f1))
        compadd -S '' -- ${{(M)flags:#*=}}
        compadd -- ${{flags:#*=}}
    fi
    [[ $CURRENT == 2 || $words[2] == hipcc ]] && _offcc_clap "$@"
    ((compstate[nmatches]))
}}

_offcc_clap() {{"#
    );
    let script = generate(Shell::Zsh, program).replacen(ENTRY_POINT, &entry_point, 1);
    script.replacen("#compdef offcc", "#compdef offcc offc++", 1)
}

pub(super) fn fish(program: &Command) -> String {
    let (script, names) = (generate(Shell::Fish, program), without_clang_flags(program).join(" "));
    format!(
        r#"{script}
function __offcc_clang_flags
    set -l current (commandline -ct)
    string match -q -- '-*' $current; and offcc --autocomplete=$current 2>/dev/null
end
complete -c offcc -n 'not __fish_seen_subcommand_from {names}' -F -a '(__offcc_clang_flags)'
complete -c offc++ -w offcc
"#
    )
}

fn generate(shell: Shell, program: &Command) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut program.clone(), "offcc", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

/// The subcommands that do not take Clang's flags.
fn without_clang_flags(program: &Command) -> Vec<&str> {
    let names = program.get_subcommands().map(Command::get_name);
    names.filter(|name| !["doctor", "hipcc"].contains(name)).collect()
}
