//! The server as a cache that one machine fills for others.

use offcc_testkit::{Finished, Server};

use crate::project::Project;

const CUDA: &str = "--offload-arch=sm_80 -MD -c a.cu";
const FETCHED: [&str; 3] = ["device pass: fetched", "host pass: fetched", "ptxas: fetched"];
const NOT_FOUND: [&str; 3] = ["device pass: unused", "host pass: unused", "ptxas: unused"];

fn checkout(server: &Server, mode: &str) -> Project {
    Project::new("shared", &server.url()).with("OFFCC_REMOTE_MODE", mode)
}

#[test]
fn a_shared_result_serves_only_where_its_headers_are_the_same() {
    let server = Server::start();
    let (writer, reader) = (checkout(&server, "cache"), checkout(&server, "read"));
    for factor in [2, 3] {
        writer.set_factor(factor);
        writer.build(CUDA);
    }
    assert_eq!(writer.stats()["remote"]["kinds"]["host pass"]["published"], 2);
    for factor in [2, 3] {
        reader.set_factor(factor);
        reader.build(CUDA);
        assert_eq!(reader.results(), FETCHED);
    }

    // Other text with the same code needs the front ends, and no back end.
    let reader = checkout(&server, "read");
    reader.write("factor.h", "#define FACTOR (1 + 1)\n");
    reader.build(CUDA);
    let cut_off =
        ["device pass: fetched_back_end", "host pass: fetched_back_end", "ptxas: fetched"];
    assert_eq!(reader.results(), cut_off);

    // A header that did not exist for the machine that published the result.
    let probe = "#if __has_include(\"extra.h\")\n__device__ int extra;\n#endif";
    writer.write_kernel("a.cu", probe);
    writer.build(CUDA);
    reader.write_kernel("a.cu", probe);
    reader.set_factor(3);
    reader.write("extra.h", "");
    reader.build(CUDA);
    assert_eq!(reader.results(), NOT_FOUND);

    writer.write("extra.h", "");
    writer.build(CUDA);
    assert_eq!(writer.results(), NOT_FOUND, "the reader has published nothing");
}

#[test]
fn a_job_that_publishes_shows_its_need_of_memory_and_one_that_fetches_does_not() {
    let server = Server::start();
    let [by_writer, by_reader] = ["cache", "read"].map(|mode| {
        let project = checkout(&server, mode);
        let peaks = || {
            let table = project.read("../.local/state/offcc/peaks");
            table.chunks(16).filter(|record| *record != [0; 16]).count()
        };
        Finished::of(&mut project.remote_command(CUDA)).ok();
        let before = peaks();
        project.build_locally(CUDA).ok();
        peaks() == before
    });
    assert_eq!((by_writer, by_reader), (true, false), "whether all peaks were known");
}

#[test]
fn a_result_that_goes_by_inodes_is_not_published() {
    let server = Server::start();
    let project = checkout(&server, "cache");
    project.write("a.c", "int f(int x) {\n#pragma omp target map(x)\nx *= 2;\nreturn x;\n}\n");
    project.build("-fopenmp --offload-arch=gfx90a -c a.c");
    let stats = project.stats();
    assert_eq!(stats["kinds"]["device pass"]["misses"], 1);
    assert!(stats["remote"]["kinds"].get("device pass").is_none(), "{stats:#}");
}
