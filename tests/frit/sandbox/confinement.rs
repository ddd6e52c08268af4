//! What a script sees, and what it cannot reach.

use std::net::TcpListener;
use std::process::Command;

use super::{Sleeper, User, step};
use crate::harness::{Project, tool, wait_until};

const DESCRIBE: &str = r#"
id; hostname; umask; pwd; uname -m
env | grep -v -e ^_= -e ^SHLVL= -e ^FRIT_JOBS= | sort
grep -E '^(Cap|NoNewPrivs|Seccomp:|SigBlk|SigIgn)' /proc/self/status
ulimit -S -n; ulimit -S -s; ulimit -S -c
echo $(ls /proc/self/fd) / $(ls /) / $(ls /dev) / $(ls -A /build /tmp /sys /dev/shm)
stat -c '%n %u %g %a' / /bin/busybox /build /out /dev /frit/script
cat"#;

fn describing() -> Project {
    Project::new(&step("a", "", &format!("{{ {DESCRIBE}\n}} > /out/seen")))
}

#[test]
fn a_script_sees_the_same_whoever_runs_frit() {
    let [caller, ordinary] = [User::Caller, User::Ordinary].map(|user| {
        let project = describing();
        user.frit(&project, &["build", "a"]).ok();
        project.read("frit-out/a/seen")
    });
    assert_eq!(caller, ordinary);
    for expected in [
        "uid=1000(frit) gid=1000(frit)",
        "\nlocalhost\n0022\n/build\n",
        "CapEff:\t0000000000000000\nCapBnd:\t0000000000000000\n",
        "NoNewPrivs:\t1\nSeccomp:\t2\n",
        "0 1 2 3 / bin build dev etc frit in out proc sys tmp / ",
        " / fd full null ptmx pts random shm stderr stdin stdout tty urandom zero / ",
        "/bin/busybox 1000 1000 755\n",
    ] {
        assert!(caller.contains(expected), "expected {expected:?} in\n{caller}");
    }
}

#[test]
fn nothing_of_the_caller_reaches_the_step_or_its_key() {
    let odd = r#"
        umask 077; export LANG=tr_TR LC_ALL=C TZ=Asia/Tokyo SECRET=1 PATH="/opt/odd:$PATH"
        trap '' HUP USR1 QUIT; ulimit -S -n 300; ulimit -S -s 4000
        exec 7< . 8> /dev/null
        echo typed | "$@""#;
    let [plain, odd] = [r#"exec "$@""#, odd].map(|launch| {
        let project = describing();
        let ran = User::Caller.launch(&project, launch, &["build", "a", "--json"]).ok();
        (ran.field("a", "key"), ran.field("a", "output"), project.read("frit-out/a/seen"))
    });
    assert_eq!(plain, odd);
}

#[test]
fn a_script_cannot_change_its_inputs_its_root_or_the_store() {
    let script = r#"
        cat > tries <<'END'
        must_fail() { if ( eval "$1" ) 2> /dev/null; then echo "worked: $1"; exit 1; fi; }
        for file in /in/data/file /in/one /bin/busybox /etc/passwd /frit/script; do
            must_fail "echo x >> $file"
            must_fail "chmod 777 $file"
            must_fail "touch $file"
            must_fail "rm $file"
            must_fail "ln $file /build/link"
        done
        for folder in / /in /in/data /dev /frit /sys; do
            must_fail "mkdir $folder/new"
            must_fail "mount -o remount,bind,rw $folder"
        done
        must_fail "umount /in/data"
        must_fail "ls /proc/1/fd"
        must_fail "ls /proc/1/root/"
        must_fail "cat /proc/1/exe"
        must_fail "test -O /proc/sys/kernel"
        must_fail "test -e $STORE"
END
        sh tries
        # As root of a namespace of its own, with every capability there.
        unshare -Urm sh tries
        cat /in/data/file /in/one > /out/after"#;
    for user in [User::Caller, User::Ordinary] {
        let project = Project::new("");
        let keys = format!(
            "inputs = {{ data = 'data', one = 'data/file' }}\nenv = {{ STORE = {:?} }}",
            project.here.store()
        );
        project.recipe(&format!("[source.data]\npath = 'data'\n{}", step("a", &keys, script)));
        project.write("data/file", "kept\n");
        user.frit(&project, &["build", "a"]).ok();
        assert_eq!(project.read("frit-out/a/after"), "kept\nkept\n");
        user.frit(&project, &["verify"]).ok();
    }
}

#[test]
fn a_step_is_never_the_hosts_root() {
    let sleeper = Sleeper::new();
    let project = Project::new(&step("a", "", &sleeper.command()));
    let mut frit = project.command(&["build", "a"]).spawn().unwrap();
    wait_until("the step runs", || sleeper.is_alive());
    let status = sleeper.status().unwrap();
    frit.kill().unwrap();
    frit.wait().unwrap();
    let ids = status
        .lines()
        .filter(|line| ["Uid:", "Gid:", "Groups:"].iter().any(|name| line.starts_with(name)));
    assert_eq!(ids.clone().count(), 3);
    assert!(ids.flat_map(str::split_whitespace).all(|id| id != "0"), "{status}");
}

#[test]
fn two_steps_and_the_host_listen_on_one_port() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let sleepers = [Sleeper::new(), Sleeper::new()];
    let serve = |name: &str, sleeper: &Sleeper| {
        let script = format!(
            "echo {name} > who; httpd -p 127.0.0.1:{port}\n\
             test \"$(wget -qO- http://localhost:{port}/who)\" = {name}\n\
             test \"$(ip route)\" = ''; {}",
            sleeper.command()
        );
        step(name, "", &script)
    };
    let project = Project::new(&(serve("a", &sleepers[0]) + &serve("b", &sleepers[1])));
    let mut frit = project.command(&["build", "-j2", "--fail-fast"]).spawn().unwrap();
    wait_until("both have served themselves", || {
        assert_eq!(frit.try_wait().unwrap(), None, "a step failed");
        sleepers.iter().all(Sleeper::is_alive)
    });
    frit.kill().unwrap();
    frit.wait().unwrap();
}

/// A project with the program of `calls.c` at `/in/calls`.
fn with_calls(steps: &[(&str, &str)]) -> Project {
    let steps =
        steps.iter().map(|(name, script)| step(name, "inputs = { calls = 'tools/calls' }", script));
    let project =
        Project::new(&format!("[source.tools]\npath = 'tools'\n{}", steps.collect::<String>()));
    project.write("tools/calls.c", include_str!("../../fixtures/sandbox/calls.c"));
    let mut cc = Command::new(tool("cc"));
    assert!(
        cc.args(["-static", "-o", "calls", "calls.c"])
            .current_dir(project.path("tools"))
            .status()
            .unwrap()
            .success()
    );
    project
}

#[test]
fn each_step_has_terminals_and_semaphores_of_its_own() {
    let project =
        with_calls(&[("a", "/in/calls > /out/seen"), ("b", "/in/calls >/out/seen # again")]);
    project.frit(&["build"]).ok();
    for name in ["a", "b"] {
        assert_eq!(
            project.read(&format!("frit-out/{name}/seen")),
            "pty ok\n/dev/pts/0\nsemaphore ok\n"
        );
    }
}

#[test]
fn typing_into_terminals_and_keyrings_are_refused_through_every_abi() {
    let project = with_calls(&[("a", "/in/calls filtered > /out/seen")]);
    project.frit(&["build", "a"]).ok();
    let mut expected =
        "TIOCSTI EPERM\nTIOCSTI-high-bits EPERM\nTIOCLINUX EPERM\nTIOCGWINSZ ENOTTY\n\
                        add_key ENOSYS\nrequest_key ENOSYS\nkeyctl ENOSYS\n"
            .to_owned();
    if cfg!(target_arch = "x86_64") {
        expected += "x32-TIOCSTI EPERM\ni386-TIOCSTI EPERM\ni386-keyctl ENOSYS\ni386-getpid ok\n";
    }
    assert_eq!(project.read("frit-out/a/seen"), expected);
}

#[test]
fn a_step_can_make_a_sandbox_of_its_own() {
    let script = "unshare -Urmpfn --mount-proc sh -ec 'mount -t tmpfs none /tmp; echo $$ $(id -u)' > /out/seen";
    let project = Project::new(&step("a", "", script));
    project.frit(&["build", "a"]).ok();
    assert_eq!(project.read("frit-out/a/seen"), "1 0\n");
}

#[test]
fn many_steps_run_programs_that_were_just_written() {
    let numbers: Vec<_> = (0..24).map(|number| format!("'{number}'")).collect();
    let write =
        "printf '#!/bin/sh\\necho %s\\n' $N > /out/program; chmod +x /out/program; /out/program";
    let project = Project::new(&format!(
        "[axes]\nn = [{}]\n{}{}",
        numbers.join(", "),
        step("write", "matrix = ['n']\nenv = { N = '${{ n }}' }", write),
        step("use", "matrix = ['n']\ninputs = { it = 'write' }", "/in/it/program > /out/said"),
    ));
    assert_eq!(project.json(&["build", "use", "-j8"]).ok().ran().len(), 48);
}

#[test]
fn six_hundred_inputs_from_a_store_with_a_long_path() {
    let inputs: Vec<_> = (0..600).map(|number| format!("i{number} = 'data/{number}'")).collect();
    let keys = format!("inputs = {{ {} }}", inputs.join(", "));
    let sum = "cat /in/*/n | awk '{ sum += $1 } END { print sum }' > /out/sum";
    let project = Project::new(&format!("[source.data]\npath = 'data'\n{}", step("a", &keys, sum)));
    (0..600).for_each(|number| project.write(&format!("data/{number}/n"), format!("{number}\n")));
    let store = project.outside(&format!("{0}/a, b:{0}", "long".repeat(45)));
    User::Caller
        .launch(&project, r#"ulimit -S -n 256; exec "$@""#, &["build", "a", "--store", &store])
        .ok();
    assert_eq!(project.read("frit-out/a/sum"), "179700\n");
}

#[test]
fn writing_to_dev_stdout_keeps_the_log_whole() {
    for user in [User::Caller, User::Ordinary] {
        let script = "echo one; echo two > /dev/stdout; echo three > /dev/stderr; seq 100000";
        let project = Project::new(&step("a", "", script));
        user.frit(&project, &["build", "a"]).ok();
        let numbers: String = (1..=100_000).map(|number| format!("{number}\n")).collect();
        assert!(
            user.frit(&project, &["log", "a"])
                .ok()
                .stdout
                .ends_with(&format!("one\ntwo\nthree\n{numbers}"))
        );
    }
}
