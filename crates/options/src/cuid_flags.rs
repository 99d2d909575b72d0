//! The flags that go into a compilation unit ID.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::argument::Argument;
use crate::table::{Meaning, Table};
use crate::{Invocation, split_once};

impl Invocation {
    /// Each flag that may change what a source means, with a space before each value: `-Ia` is `-I a`.
    pub fn cuid_flags(&self) -> Vec<OsString> {
        let counted = self.arguments.iter().filter(|argument| may_change_the_source(argument));
        let spell = |argument: &Argument| {
            let values = argument.words[1..].iter().map(OsString::as_os_str);
            let parts = [argument.name(), argument.joined()].into_iter().chain(values);
            Vec::from_iter(parts.filter(|part| !part.is_empty())).join(OsStr::new(" "))
        };
        counted.map(spell).collect()
    }

    /// The old and the new prefix of each `-ffile-prefix-map=` and its like.
    pub fn prefix_maps(&self) -> impl Iterator<Item = (&Path, &OsStr)> {
        let maps = self.arguments.iter().filter(|argument| argument.meaning == Meaning::PrefixMap);
        maps.filter_map(|map| split_once(map.value(), b'=')).map(|(old, new)| (Path::new(old), new))
    }
}

/// Unknown flags count. Two units with the same ID break a link, whereas a needless change of ID
/// only costs a cache miss.
fn may_change_the_source(argument: &Argument) -> bool {
    use Meaning::*;
    match argument.meaning {
        ForArch | ForTarget => {
            may_change_the_source(&Argument::single(&Table::new(), argument.value()))
        }
        // The source, its language and the output are hashed into the ID separately.
        File | RestAreFiles | Language | DriverMode | Output => false,
        // Adding an architecture must not recompile the others.
        Arch(_) | IncludePtx(_) => false,
        // Where the command stops, and which sides it builds.
        Preprocess | SyntaxOnly | StopAtAssembly | StopAtObject | EmitLlvm | SaveTemps => false,
        DeviceOnly | HostOnly | HostAndDevice | BundleOutput(_) => false,
        ListDependencies | WriteDependencies | DependencyFile | DependencyTarget => false,
        Reporting | Jobs | Verbose | PrintCommands | PrintPhases | PrintBindings => false,
        AfterCompile | LibraryFolder | LinkerInput | LinkerValues => false,
        StaticLibrary | HipLink | OffloadLink | Cuid | CuidMethod => false,
        _ => true,
    }
}
