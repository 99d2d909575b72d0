//! The verdicts of gpu-check's entry point, with stand-ins for the programs that need a GPU.

use offcc_testkit::{Finished, Sandbox};

fn run(find_gpu: &str, checks: &str) -> Finished {
    let sandbox = Sandbox::default();
    sandbox.script("folder/find-gpu", find_gpu);
    sandbox.script("folder/right", "true");
    sandbox.script("folder/wrong", "echo 'total is 1, not 2' >&2; exit 1");
    sandbox.script("folder/crashes", "kill -KILL $$");
    sandbox.script("folder/wants-setting", r#"test "$SETTING" = 1"#);
    sandbox.write("folder/checks", checks);
    sandbox.run("cp", [env!("CARGO_BIN_EXE_gpu-check-run"), "folder/run"]).ok();
    sandbox.run(sandbox.path("folder/run"), [""; 0])
}

#[test]
fn passes_when_every_program_does() {
    let stdout = run("echo Some GPU", "right\nwants-setting SETTING=1\n").ok().stdout();
    let expected = "GPU: Some GPU\nPASS right\nPASS wants-setting SETTING=1\nAll 2 checks passed\n";
    assert_eq!(stdout, expected);
}

#[test]
fn a_wrong_killed_or_missing_program_fails_and_the_rest_still_run() {
    let finished = run("echo Some GPU", "wrong\ncrashes\nabsent\nright\n");
    let stdout = finished.fails_with("3 of 4 checks failed").stdout();
    for verdict in ["FAIL wrong: total is 1, not 2", "FAIL crashes", "FAIL absent", "PASS right"] {
        assert!(stdout.contains(verdict), "{stdout}");
    }
}

#[test]
fn nothing_passes_without_a_gpu_or_without_checks() {
    let finished = run("echo no device >&2; exit 1", "right\n");
    assert_eq!(finished.fails_with("no usable NVIDIA GPU: no device").stdout(), "");
    run("echo Some GPU", "").fails_with("checks is empty");
}
