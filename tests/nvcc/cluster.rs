//! `cudafe++`, `cicc` and `ptxas` on a server.

use std::fs;

use offcc_testkit::Server;

use crate::project::{Project, SOURCE, Work, releases};

fn results(work: &Work, step: &str) -> Vec<String> {
    let jobs = work.jobs().filter(|job| job["name"].as_str().unwrap().starts_with(step));
    jobs.map(|job| job["args"]["remote"]["result"].as_str().unwrap().into()).collect()
}

#[test]
fn cicc_and_ptxas_run_there_and_an_empty_cache_fetches_the_results() {
    let server = Server::start();
    for nvcc in releases(0) {
        let mut project = Project::new(nvcc);
        project.set("OFFCC_REMOTE", server.url());
        project.set("OFFCC_REMOTE_FORCE", "1");
        // Other tests keep the machine busy.
        project.set("OFFCC_REMOTE_TIMEOUT", "60");
        project.write("a.cu", format!("{SOURCE}__global__ void other() {{ int unused; }}\n"));
        let line = "-dc a.cu -o out.o -g -arch=sm_80";
        let work = project.check(line);
        assert_eq!([results(&work, "cicc"), results(&work, "ptxas")], [["executed"]; 2]);

        fs::remove_dir_all(project.path("../.cache")).unwrap();
        let work = project.check(line);
        for step in ["cudafe++", "cicc", "ptxas", "the compile"] {
            assert_eq!(results(&work, step), ["fetched"], "{step}");
        }
        let work = project.check("-c a.cu -o out.o -lineinfo -arch=sm_80");
        assert_eq!(
            [results(&work, "cudafe++"), results(&work, "cicc")],
            [["executed"], ["unused"]]
        );
    }
}
