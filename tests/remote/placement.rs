//! Work goes out only while other jobs want its core, and comes back when that core is idle.

use offcc_testkit::Server;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::project::Project;

/// With no optimiser no pass is sent, so a new server needs only `ptxas`.
const FLAGS: &str = "-Xclang -disable-llvm-passes --ptxas-path=./ptxas";

#[test]
fn a_job_goes_out_only_from_a_busy_machine_and_an_idle_core_takes_it_back() {
    // The processes that this thread starts inherit its one core.
    let (all, mut one) = (sched_getaffinity(None).unwrap(), CpuSet::new());
    let server = Server::start();
    one.set((0..CpuSet::MAX_CPU).find(|&core| all.is_set(core)).unwrap());
    sched_setaffinity(None, &one).unwrap();

    let project = Project::new("placement", &server.url()).with("OFFCC_REMOTE_FORCE", "0");
    // This `ptxas` is long enough to be sent, and never ends on a worker.
    let real = project.llvm.cuda().join("bin/ptxas");
    let source = format!(
        r#"#include <unistd.h>
        int main(int count, char** words) {{
            if (access("a.cu", F_OK)) pause();
            usleep(300000);
            return execv({real:?}, words);
        }}"#
    );
    project.write("ptxas.c", source);
    project.run("cc", ["ptxas.c", "-o", "ptxas"]).ok();

    for arch in ["sm_80", "sm_90"] {
        project.build(&format!("{FLAGS} --offload-arch={arch} --offload-device-only -c a.cu"));
        assert_eq!(project.results(), ["device pass: unused", "ptxas: unused"]);
    }
    project.set_factor(3);
    project.build(&format!("{FLAGS} --offload-arch=sm_80,sm_90 -c a.cu"));
    let results = project.results();
    assert!(results.contains(&"ptxas: taken_back".into()), "{results:?}");
}
