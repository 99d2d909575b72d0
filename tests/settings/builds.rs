//! A file's settings in real compiles.

use offcc_testkit::{Finished, Sandbox};

use crate::{home, offcc, write_users};

const COMPILE: &str = "--offload-arch=gfx90a -nogpuinc -nogpulib -c k.hip";

fn with_source() -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.write("k.hip", "__attribute__((device)) int twice(int x) { return 2 * x; }\n");
    sandbox
}

#[test]
fn the_driver_and_its_workers_use_the_files() {
    let sandbox = with_source();
    write_users(&sandbox, "clang = 'clang-19'\ncache_dir = '~/results'\ntrace = '~/work/trace'");
    Finished::of(&mut offcc(&sandbox, COMPILE)).ok();
    assert!(sandbox.read_text("k.o").contains("clang version 19"));
    assert!(sandbox.read_text("trace").contains("k.hip"));
    assert!(home(&sandbox).join("results").exists() && !home(&sandbox).join(".cache").exists());

    let explain = || Finished::of(&mut offcc(&sandbox, &format!("cache explain {COMPILE}"))).ok();
    assert!(explain().stdout().contains("gfx90a of k.hip: hit"), "{}", explain().stdout());
    sandbox.write("offcc.toml", "preamble = 'system'");
    assert!(explain().stdout().contains("OFFCC_PREAMBLE=system"), "{}", explain().stdout());
}

/// The variables are checked where they are used, and the files before that.
#[test]
fn a_file_takes_the_values_that_the_variable_takes() {
    let sandbox = with_source();
    let cases = [
        ("jobs", "70000", "0 -1 1.5"),
        ("ptxas_threads", "65535", "0 65536"),
        ("cache", "on off read 0 1", "yes ON"),
        ("cache_size", "5G 1000000000", "-1 lots"),
        ("background", "on off 0 1", "read"),
        ("preamble", "all system off", "on 0"),
    ];
    for (key, good, bad) in cases {
        let variable = format!("OFFCC_{}", key.to_uppercase());
        for (values, is_good) in [(good, true), (bad, false)] {
            for value in values.split(' ') {
                write_users(&sandbox, "");
                let mut compile = offcc(&sandbox, &format!("--offload-host-only {COMPILE}"));
                let by_variable = Finished::of(compile.env(&variable, value));
                write_users(&sandbox, format!("{key} = '{value}'"));
                let by_file = Finished::of(&mut offcc(&sandbox, "config"));
                for finished in [by_variable, by_file] {
                    let message = format!("invalid value '{value}' in");
                    if is_good {
                        finished.ok()
                    } else {
                        finished.fails_with(&message)
                    };
                }
            }
        }
    }
}
