//! Steps that cannot start yet.

use std::fs;
use std::time::Duration;

use crate::gate::{self, GATE};
use crate::harness::{Project, Ran, wait_until};

#[test]
fn steps_that_wait_for_a_bench_cost_no_threads() {
    // frit's fixed threads grow with the processors.
    let limit = 40 + 2 * std::thread::available_parallelism().unwrap().get();
    let project = Project::new(&format!(
        "axes.n = {:?}\n[build.many]\nmatrix = ['n']\nroot = ['sh']\nenv.N = '${{{{ n }}}}'\nrun = ''\n\
         [bench.held]\nroot = ['sh']\nrounds = 1\nrun = '{GATE}'",
        Vec::from_iter(0..2 * limit)
    ));
    let bench = project.command(&["bench"]).spawn().unwrap();
    gate::await_script(&project.here);

    let said = project.outside("said");
    let mut command = project.command(&["--json", "build", "many", "-j2"]);
    let builds = command.stderr(fs::File::create(&said).unwrap()).spawn().unwrap();
    wait_until("the builds wait", || {
        fs::read_to_string(&said).unwrap().contains("waiting for a benchmark")
    });
    let threads = (0..20).map(|_| {
        std::thread::sleep(Duration::from_millis(50));
        fs::read_dir(format!("/proc/{}/task", builds.id())).unwrap().count()
    });
    let most = threads.max().unwrap();

    let metric = r#"echo '{"name": "x", "metric": "time", "value": 1}' > /out/metrics.jsonl"#;
    gate::open(&project.here, metric);
    Ran::from(bench.wait_with_output().unwrap()).ok();
    assert_eq!(Ran::from(builds.wait_with_output().unwrap()).ok().ran().len(), 2 * limit);
    assert!(most < limit, "{most} threads at -j2");
}
