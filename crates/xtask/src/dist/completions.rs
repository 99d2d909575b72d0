//! Completions for bash, zsh and fish. Clang's `--autocomplete` adds its flags where they apply.

use super::help::{Program, Subcommand};

pub(super) fn bash(program: &Program) -> String {
    let (cases, names, flags) = (cases(program), names(program), words(program.help.flags()));
    format!(
        r#"_offcc() {{
  local current=$2 word verbs flags clang
  local -a choices
  case ${{COMP_WORDS[1]}} in
{cases}    *) verbs=() flags=({flags}) clang=true ;;
  esac
  $clang && [[ $current == -* ]] && flags+=($(offcc "--autocomplete=$current" 2>/dev/null | cut -f1))
  if [[ $current == -* ]]; then choices=("${{flags[@]}}")
  elif ((COMP_CWORD == 1)); then choices=({names})
  elif ((COMP_CWORD == 2)); then choices=("${{verbs[@]}}")
  fi
  COMPREPLY=()
  for word in "${{choices[@]}}"; do [[ $word == "$current"* ]] && COMPREPLY+=("$word"); done
  if ((COMP_CWORD == 1)) && [[ $current != -* ]]; then
    # The first word may also be a file, which `-o default` offers only if nothing else fits.
    mapfile -t -O ${{#COMPREPLY[@]}} COMPREPLY < <(compgen -f -- "$current")
    compopt -o filenames 2>/dev/null
  fi
  [[ ${{COMPREPLY[0]-}} == *= ]] && compopt -o nospace 2>/dev/null
  return 0
}}
complete -o default -F _offcc offcc offc++
"#
    )
}

pub(super) fn zsh(program: &Program) -> String {
    let (cases, names, flags) = (cases(program), names(program), words(program.help.flags()));
    format!(
        r#"#compdef offcc offc++
local -a verbs flags
local clang
case $words[2] in
{cases}    *) flags=({flags}) clang=true ;;
esac
$clang && [[ $PREFIX == -* ]] && flags+=($(offcc "--autocomplete=$PREFIX" 2>/dev/null | cut -f1))
if compset -P '-*='; then
  _files
elif [[ $PREFIX == -* ]]; then
  compadd -S '' -- ${{(M)flags:#*=}}
  compadd -- ${{flags:#*=}}
else
  ((CURRENT == 2)) && compadd -- {names}
  ((CURRENT == 3)) && compadd -- $verbs
  _files
fi
((compstate[nmatches]))
"#
    )
}

pub(super) fn fish(program: &Program) -> String {
    let mut script = String::from(
        r#"function __offcc_flags
    set -l current (commandline -ct)
    string match -q -- '-*' $current; or return
    printf '%s\n' $argv
end
function __offcc_clang_flags
    set -l current (commandline -ct)
    string match -q -- '-*' $current; and offcc --autocomplete=$current 2>/dev/null
end
complete -c offc++ -w offcc
"#,
    );
    let mut offer = |condition: &str, choices: &str, meaning: &str| {
        let [condition, choices, meaning] = [condition, choices, meaning].map(fish_word);
        script += &format!("complete -c offcc -n {condition} -a {choices} -d {meaning}\n");
    };
    let flags = |flags| format!("(__offcc_flags {})", words(flags));
    let outside = format!("not __fish_seen_subcommand_from {}", names(program));
    offer(&outside, &format!("{} (__offcc_clang_flags)", flags(program.help.flags())), "");
    for Subcommand { name, summary, .. } in &program.subcommands {
        offer("__fish_is_first_arg", name, summary);
    }
    for subcommand @ Subcommand { name, help, .. } in &program.subcommands {
        let clangs = if subcommand.takes_clangs_flags() { " (__offcc_clang_flags)" } else { "" };
        offer(&format!("__fish_seen_subcommand_from {name}"), &(flags(help.flags()) + clangs), "");
        offer(&format!("__fish_prev_arg_in {name}"), &words(subcommand.verbs()), "");
    }
    script
}

/// The branches of a `case` that bash and zsh both read.
fn cases(program: &Program) -> String {
    let case = |it: &Subcommand| {
        let (verbs, flags) = (words(it.verbs()), words(it.help.flags()));
        let clang = it.takes_clangs_flags();
        format!("    {}) verbs=({verbs}) flags=({flags}) clang={clang} ;;\n", it.name)
    };
    program.subcommands.iter().map(case).collect()
}

fn names(program: &Program) -> String {
    words(program.subcommands.iter().map(|subcommand| subcommand.name.as_str()).collect())
}

/// Quoted so that all three shells read them alike.
fn words(words: Vec<&str>) -> String {
    let quoted = words.iter().map(|word| format!("'{}'", word.replace('\'', r"'\''")));
    Vec::from_iter(quoted).join(" ")
}

fn fish_word(text: &str) -> String {
    format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'"))
}
