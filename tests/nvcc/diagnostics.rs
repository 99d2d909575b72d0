//! Messages and exit statuses are nvcc's.

use offcc_testkit::{Finished, nvcc_12, nvcc_13};

use crate::project::{Project, SOURCE, TWO_ARCHS, releases};

#[test]
fn the_first_step_to_fail_in_nvccs_order_gives_the_errors_and_the_status() {
    let device = |text| format!("#ifdef __CUDA_ARCH__\n{text}\n#endif\n");
    let cases = [
        // The device's preprocessor fails before `cudafe++` can.
        format!("int broken = ;\n{}", device("#error device")),
        "#include \"missing.h\"".into(),
        device("int broken = ;"),
        "__global__ void bad() { asm(\"nonsense;\"); }\nvoid worse() { asm(\"nonsense\"); }".into(),
        "#pragma GCC diagnostic error \"-Wparentheses\"\nint f(int a) { if (a) if (a) return 1; \
         return 0; }\nvoid g() __attribute__((error(\"host\")));\nvoid h() { g(); }"
            .into(),
    ];
    for (case, text) in cases.iter().enumerate() {
        for nvcc in releases(case) {
            let project = Project::new(nvcc);
            project.write("a.cu", format!("{SOURCE}{text}\n"));
            let (ours, theirs, _) = project.build_both("-c a.cu -o out.o", &[]);
            assert_ne!(theirs.code, Some(0), "{text}");
            ours.assert_same_files(&theirs, text);
            assert_eq!(ours.stderr, theirs.stderr, "{text}");
        }
    }
}

#[test]
fn no_object_appears_if_only_the_check_of_the_ptx_fails() {
    let project = Project::new(nvcc_13());
    let text = "#ifndef __CUDA_ARCH_FEAT_SM90_ALL\n__global__ void bad() { asm(\"nonsense;\"); }";
    project.write("a.cu", format!("{SOURCE}{text}\n#endif\n"));
    let (ours, theirs, _) = project.build_both("-c a.cu -o out.o -arch=sm_90a", &[]);
    assert_eq!((theirs.code, &ours.stderr), (Some(255), &theirs.stderr));
    ours.assert_same_files(&theirs, text);
}

#[test]
fn each_warning_is_shown_once_also_on_a_hit() {
    let project = Project::new(nvcc_13());
    let text = "#warning everywhere\n#if __CUDA_ARCH__ == 900\n#warning only here\n#endif
__global__ void other() { int unused; }\n";
    project.write("a.cu", format!("{SOURCE}{text}"));
    let line = format!("-c a.cu -o out.o -Xptxas -v {TWO_ARCHS}");
    let (ours, theirs, _) = project.build_both(&line, &[]);
    ours.assert_same_files(&theirs, &line);
    for (message, times) in
        [("#warning everywhere [", 1), ("#warning only here [", 1), ("\"unused\"", 1)]
    {
        assert_eq!(ours.stderr.matches(message).count(), times, "{}", ours.stderr);
    }
    let mut lines = theirs.stderr.lines().filter(|line| !line.contains("Compile time"));
    assert_eq!(lines.find(|line| !ours.stderr.contains(line)), None);
    assert_eq!(project.build(&mut project.offcc(&line)).0.stderr, ours.stderr);
}

#[test]
fn nvccs_own_warnings_and_its_listing_are_shown() {
    let mut project = Project::new(nvcc_12());
    project.flags.remove(0);
    let (ours, theirs, _) = project.build_both("-ptx a.cu -o out.ptx -v", &[]);
    assert!(ours.stderr.starts_with("nvcc warning : Support for offline"), "{}", ours.stderr);
    assert_eq!(ours.stderr, theirs.stderr);
}

#[test]
#[ignore = "long tier"]
fn the_doctor_tests_nvcc_and_names_what_is_not_planned() {
    let project = Project::new(nvcc_13());
    let doctor = |flags| {
        let mut command = project.start(crate::project::OFFCC);
        Finished::of(command.arg("doctor").args(project.offcc(flags).get_args()))
    };
    let report = doctor("").ok().stdout();
    for line in ["found    nvcc 13.0.88 at", "compiles to nvcc's object", "every step is cached"] {
        assert!(report.contains(line), "{report}");
    }
    let report = doctor("-ccbin missing").fails_with("1 problem found").stdout();
    assert!(report.contains("nvcc alone fails"), "{report}");
    let report = doctor("-Xcompiler -g3").fails_with("1 problem found").stdout();
    assert!(report.contains("a flag of the host compiler: '-g3'"), "{report}");
    project.assert_no_litter();
}

#[test]
fn a_failure_leaves_no_output_of_a_later_source() {
    let project = Project::new(nvcc_12());
    project.write("a.cu", "int broken = ;\n");
    project.write("out.cpp", "int b;\n");
    let (ours, theirs, _) = project.build_both("-c a.cu out.cpp", &[]);
    assert_eq!((ours.code, ours.files.len()), (theirs.code, 0));
}

#[test]
fn a_step_that_fails_on_a_thread_has_another_status() {
    let project = Project::new(nvcc_13());
    project.write("a.cu", "int broken = ;\n");
    let (ours, theirs, _) = project.build_both(&format!("-c a.cu -t2 {TWO_ARCHS}"), &[]);
    assert_eq!((ours.code, theirs.code), (Some(255), Some(255)));
}

#[test]
#[ignore = "long tier"]
fn the_fatbin_raises_warnings_in_system_headers() {
    let project = Project::new(nvcc_13());
    let line = "-c a.cu -o out.o -Xcompiler -Wlarger-than=1000,-Wsystem-headers";
    assert!(project.build_both(line, &[]).0.stderr.contains("fatbinData"));
}
