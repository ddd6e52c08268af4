//! Calls and steps that are refused before anything is sent.

use super::lab::Lab;
use crate::harness::Project;

#[test]
fn a_step_past_the_size_limit_is_not_sent() {
    let script = "#".repeat(7 << 19);
    let lab = Lab::new(&format!("[build.long]\nroot = ['sh']\nrun = '{script}'"), &["one"]);
    let _worker = lab.worker("one", &[]);
    let build = lab.command(&lab.project.here, &["build", "long"]);
    crate::limits::within(512, build).exits(3).says("over the limit of 3.5 MiB");
}

#[test]
fn a_wrong_call_is_refused_before_anything_runs() {
    let project = Project::new("[build.a]\nroot = ['sh']\nrun = 'true'");
    project.here.key();
    let cache = format!("--cache={}", project.outside("cache"));
    // Bound, so that it is ours; nobody listens on it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let farm = format!("--farm=grpc://{}", socket.local_addr().unwrap());
    project.frit(&["build", &farm, &cache]).exits(3).says("is not available");
    project.frit(&["build", &farm]).exits(2).says("needs a cache");
    project
        .frit(&["build", &farm, &cache, "--incremental"])
        .exits(2)
        .says("does not work on a farm");
    project.frit(&["build", "--farm=nowhere", &cache]).exits(2).says("grpc://HOST:PORT");
    project.frit(&["worker", &farm]).exits(2).says("a worker needs a cache");
}
