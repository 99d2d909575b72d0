//! Links through a `clang++` that is a script and adds flags, as Spack's does.

use offcc_testkit::Llvm;

use crate::project::{CALLER, HELPER, NEW_DRIVER, OFFCC, OLD_DRIVER, ON_CPU, Project};

/// Flags for C++, for the host's processor and for the host's linker, each wrong for some tool.
/// The last would hide the script's flags from offcc.
const ADDED: &str = "-std=c++17 -stdlib=libstdc++ -Wall -Werror -march=x86-64-v2 -isystem sdk \
                     -Wl,-rpath,/nowhere -Lsdk -lm -fno-record-gcc-switches";

/// One project whose script puts the flags first, and one whose script puts them last.
fn projects() -> [Project; 2] {
    [(Llvm::V19, format!("{ADDED} \"$@\"")), (Llvm::V22, format!("\"$@\" {ADDED}"))].map(
        |(llvm, args)| {
            let mut project = Project::new(llvm);
            let body = format!("exec '{}' {args}", llvm.tool("clang++").display());
            project.wrapper = Some(project.script("wrappers/clang++", &body));
            project
        },
    )
}

#[test]
#[ignore = "long tier"]
fn relocatable_device_code_links_as_with_the_script_alone() {
    for project in projects() {
        for (extension, flags, link) in [
            ("cu", format!("{NEW_DRIVER} --offload-arch=sm_80"), "--offload-link -lcudart"),
            ("hip", format!("{NEW_DRIVER} --offload-arch=gfx90a"), "--offload-link -lamdhip64"),
            ("hip", format!("{OLD_DRIVER} --offload-arch=gfx90a"), "--hip-link"),
        ] {
            project.compile(&format!("main.{extension}"), &flags, CALLER);
            project.compile(&format!("helper.{extension}"), &flags, HELPER);
            project.assert_links_like_clang(&format!("{flags} {link} main.o helper.o"));
            assert_eq!(project.registered_kernels("ours"), ["_Z6kernelPi".into()].into());
        }
    }
}

#[test]
fn the_linker_plugin_and_openmp_runtime_are_those_beside_the_real_clang() {
    let [_, project] = projects();
    let flags = format!("{NEW_DRIVER} --offload-arch=sm_80 -foffload-lto");
    project.compile("main.cu", &flags, &[CALLER, HELPER].concat());
    project.offcc("main.o -lcudart").ok();
    project.assert_defines("a.out", &["_Z6kernelPi"], &[]);

    let source = "int main() {\nint x = 1;\n#pragma omp target map(x)\nx += 2;\nreturn x - 3; }";
    project.compile("main.cpp", ON_CPU, source);
    // With none of the project's own flags, which name the runtime's folder.
    project.run(OFFCC, ["wrappers/clang++", "main.o"]).ok();
    project.output_of("a.out");
}

#[test]
fn device_code_is_found_in_a_library_that_the_script_adds() {
    let mut project = Project::new(Llvm::V22);
    let flags = format!("{NEW_DRIVER} --offload-arch=gfx90a");
    project.compile("main.hip", &flags, &[CALLER, HELPER].concat());
    project.write("sdk/empty", "");
    project.ar("rc sdk/libmain.a main.o");
    let clang = project.llvm.tool("clang++");
    for (args, line) in [("-Lsdk \"$@\"", "-lmain"), ("\"$@\" -Lsdk -lmain", "-lm")] {
        // Like Spack's wrapper, this script adds libraries only when it links.
        let clang = clang.display();
        let body =
            format!("case \" $* \" in *' -c '*) ;; *) set -- {args};; esac\nexec '{clang}' \"$@\"");
        project.wrapper = Some(project.script("wrappers/clang++", &body));
        project.offcc(line).ok();
        assert_eq!(project.registered_kernels("a.out"), ["_Z6kernelPi".into()].into(), "{args}");
    }
}

#[test]
fn clangs_overrides_do_not_reach_the_registration_code() {
    let project = Project::new(Llvm::V22);
    let flags = format!("{NEW_DRIVER} --offload-arch=gfx90a");
    project.compile("main.hip", &flags, &[CALLER, HELPER].concat());
    project.offcc_under(&["env", "CCC_OVERRIDE_OPTIONS=#+-std=c++17"], "main.o").ok();
    assert_eq!(project.registered_kernels("a.out"), ["_Z6kernelPi".into()].into());
}
