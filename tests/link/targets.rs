//! Which images a link makes.

use offcc_testkit::Llvm;

use crate::project::{CALLER, HELPER, NEW_DRIVER, OLD_DRIVER, Project};

fn compiled(extension: &str, driver: &str, main: &str, helper: &str) -> Project {
    let project = Project::new(Llvm::V22);
    let flags = |archs| format!("{driver} --offload-arch={archs}");
    project.compile(&format!("main.{extension}"), &flags(main), CALLER);
    project.compile(&format!("helper.{extension}"), &flags(helper), HELPER);
    project.ar("rc libhelper.a helper.o");
    project
}

#[test]
fn target_ids_are_grouped_alike_in_any_order() {
    for driver in [OLD_DRIVER, NEW_DRIVER] {
        let project = compiled("hip", driver, "gfx90a:sramecc+", "gfx90a:xnack+,gfx90a:xnack-");
        for inputs in ["main.o helper.o", "helper.o main.o"] {
            project.offcc(inputs).ok();
            let expected = ["gfx90a:sramecc+:xnack+", "gfx90a:sramecc+:xnack-"];
            assert_eq!(project.architectures("a.out"), expected);
            project.assert_defines("a.out", &["_Z6kernelPi", "table"], &[]);
        }
    }
}

#[test]
fn a_library_may_have_more_architectures_than_the_program() {
    let project = compiled("hip", OLD_DRIVER, "gfx90a", "gfx908,gfx90a");
    project.offcc("main.o libhelper.a").ok();
    assert_eq!(project.architectures("a.out"), ["gfx90a"]);
}

#[test]
fn a_library_may_be_for_an_earlier_gpu_of_the_generation() {
    let project = compiled("cu", NEW_DRIVER, "sm_86", "sm_75,sm_80");
    project.offcc("main.o libhelper.a -lcudart").ok();
    assert_eq!(project.architectures("a.out"), ["sm_86"]);
}

#[test]
fn ptx_serves_a_later_generation() {
    let driver = format!("{OLD_DRIVER} --cuda-include-ptx=all");
    let project = compiled("cu", &driver, "sm_80", "sm_80");
    project.offcc("--offload-arch=sm_90 main.o libhelper.a -lcudart").ok();
    assert_eq!(project.architectures("a.out"), ["sm_90"]);
    project.assert_defines("a.out", &["_Z6kernelPi", "table"], &[]);
}

#[test]
fn naming_architectures_narrows_only_the_old_driver() {
    for (driver, expected) in [(OLD_DRIVER, &["gfx90a"][..]), (NEW_DRIVER, &["gfx908", "gfx90a"])] {
        let project = compiled("hip", driver, "gfx908,gfx90a", "gfx908,gfx90a");
        project.offcc(&format!("{driver} --offload-arch=gfx90a main.o helper.o")).ok();
        assert_eq!(project.architectures("a.out"), expected);
    }
}

#[test]
fn an_object_that_lacks_an_architecture_is_named() {
    for driver in [OLD_DRIVER, NEW_DRIVER] {
        let project = compiled("hip", driver, "gfx908,gfx90a", "gfx90a");
        let message = "'helper.o' has no device code for gfx908, only for gfx90a; 'main.o' has it";
        project.offcc("main.o helper.o").fails_with(message);
        project.offcc("main.o libhelper.a").fails_with(
            "undefined device symbol 'helper(int)' for gfx908, used by 'main.o'; \
             'libhelper.a(helper.o)' defines it only for gfx90a",
        );
        assert!(!project.path("a.out").exists());
        project.offcc("--offload-arch=gfx90a main.o helper.o").ok();
        assert_eq!(project.architectures("a.out"), ["gfx90a"]);
    }
}

#[test]
fn a_requested_architecture_is_never_left_out() {
    for (extension, driver, built, requested) in [
        ("hip", OLD_DRIVER, "gfx90a", "gfx908"),
        ("hip", NEW_DRIVER, "gfx90a:xnack+", "gfx90a"),
        ("cu", NEW_DRIVER, "sm_80", "sm_90"),
        ("cu", NEW_DRIVER, "sm_80", "gfx90a"),
    ] {
        let project = compiled(extension, driver, built, built);
        let line = format!("--offload-arch={requested} main.o helper.o -lcudart");
        project.offcc(&line).fails_with(&format!("{requested} was requested, but"));
        assert!(!project.path("a.out").exists());
    }
}
