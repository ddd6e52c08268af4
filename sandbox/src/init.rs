//! Process 1 of a step: builds the sandbox around itself, in order, then starts the program.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::process::Command;

use nix::sched::{CloneFlags, CpuSet, sched_setaffinity, unshare};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::unistd::{self, Pid};
use rustix::thread::CapabilitySet;

use crate::error::{Context, Error, Need, Result};
use crate::identity::{self, GID, UID};
use crate::mounts::{Sources, Template};
use crate::spec::{Ended, Network, Role, Spec};
use crate::streams::{Streams, Wiring};
use crate::{emulation, inherited, seccomp, supervisor, syscall, wire};

/// Runs the step that comes over `channel`, and answers with how it ended. Fails if frit has gone.
pub(crate) fn main(channel: &UnixStream, network: Network, template: &Template) -> io::Result<()> {
    // The costliest part by far, and the same for every step: it is done before the step is known.
    let prepared = if network == Network::Loopback { enter_own_network() } else { Ok(()) };
    let step = wire::receive(channel).to("receive the step");
    let outcome = prepared.and(step).and_then(|step| run(step, channel, template));
    // frit goes on from here, while the kernel removes the namespaces.
    wire::send(channel, &outcome, &[])
}

/// The namespace belongs to the launcher's user namespace, so the step can never change it.
fn enter_own_network() -> Result<()> {
    unshare(CloneFlags::CLONE_NEWNET)
        .needs(Need::Namespaces, "make the step's network namespace (unshare)")?;
    let socket = UnixDatagram::unbound().to("make a socket")?;
    syscall::bring_loopback_up(socket.as_fd())
        .needs(Need::Namespaces, "bring the loopback interface up")?;
    // With AI_ADDRCONFIG, glibc resolves no name, not even `localhost`, in a family that has only
    // its usual loopback address.
    syscall::add_loopback_ipv4(Ipv4Addr::new(127, 0, 0, 2))
        .needs(Need::Namespaces, "give the loopback interface an address")?;
    // This fails on a kernel without IPv6, or with IPv6 switched off.
    let _ = syscall::add_loopback_ipv6(Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0, 1));
    Ok(())
}

fn run(
    ((spec, role, wiring, mapped), mut fds): ((Spec, Role, Wiring, Vec<usize>), Vec<OwnedFd>),
    channel: &UnixStream,
    template: &Template,
) -> Result<Ended> {
    // A process group reaches across pid namespaces: `kill 0` must not find other steps in it.
    rustix::process::setpgid(None, None).to("start a process group (setpgid)")?;

    // First, while the host's tree is in view and root may still enter a store of mode 0700.
    let mapped = mapped.into_iter().rev().map_while(|index| Some((index, fds.pop()?)));
    let sources = Sources::open(&spec, role, mapped.collect())?;
    let _emulation = confine(&spec, role, sources, template)?;

    // A change of user clears this, so it comes last. Should the launcher have died already, the
    // supervisor still sees the channel close.
    prctl::set_pdeathsig(Signal::SIGKILL).to("tie the step to its parent (prctl)")?;
    // Made as the step's user, since opening /dev/stdout checks who owns the pipe.
    let mut command = command(&spec)?;
    let streams = Streams::connect(wiring, fds, &mut command)?;
    let program = start(command, &spec)?;
    supervisor::watch(program, &spec, streams, channel)
}

/// Takes away all that the step may not have. The result must be kept while the step runs.
fn confine(
    spec: &Spec,
    role: Role,
    sources: Sources,
    template: &Template,
) -> Result<Option<OwnedFd>> {
    let emulator = spec.emulator.as_ref().map(emulation::open).transpose()?;

    // Before mounting, so that the folders made on the way belong to the step.
    if let Some(owner) = identity::step_owner() {
        identity::switch_to(owner, sources.device_groups())?;
    }
    // Before leaving the launcher's user namespace: only its members may mount this /proc.
    template.enter(sources)?;
    let emulation = emulator.map(emulation::register).transpose()?;

    let namespaces =
        CloneFlags::CLONE_NEWIPC | CloneFlags::CLONE_NEWUTS | CloneFlags::CLONE_NEWCGROUP;
    let (ids, capabilities) = match role {
        Role::Step => ((UID, GID), CapabilitySet::empty()),
        // Root ignores permissions. In this namespace that holds for the step's own files alone.
        Role::Installer => ((0, 0), CapabilitySet::DAC_OVERRIDE),
    };
    identity::enter_namespaces(ids, namespaces)?;
    unistd::sethostname("localhost").needs(Need::Namespaces, "set the host name")?;
    // The new namespace starts with the host's NIS domain; "(none)" is the kernel's word for unset.
    rustix::system::setdomainname(b"(none)").needs(Need::Namespaces, "set the domain name")?;

    identity::drop_capabilities(capabilities).to("drop capabilities")?;
    if role == Role::Installer {
        seccomp::fake_root()?;
    }
    // The step has this process's user, and could otherwise trace it or open its descriptors.
    prctl::set_dumpable(false).to("hide process 1 from the step (prctl)")?;
    Ok(emulation)
}

fn command(spec: &Spec) -> Result<Command> {
    let Some((program, arguments)) = spec.argv.split_first() else {
        return Err(Error::new("start the step", "its command is empty").needing(Need::Program));
    };
    let mut command = Command::new(program);
    command.args(arguments).env_clear().envs(spec.env.iter().cloned());
    Ok(command)
}

/// Returns the program's pid.
fn start(mut command: Command, spec: &Spec) -> Result<u32> {
    if let Some(cpus) = &spec.cpus {
        pin(cpus).to_do(|| format!("run on the processors {cpus:?}"))?;
    }
    unistd::chdir(&spec.cwd).to_do(|| format!("enter {}", spec.cwd.display()))?;
    inherited::reset_for_program().to("limit open files")?;
    // A descriptor of a host folder, left open by frit's caller, would be a way out.
    syscall::close_others_on_exec().needs(Need::Namespaces, "close descriptors (close_range)")?;

    let action = format!("start {}", command.get_program().display());
    match command.spawn() {
        Ok(child) => Ok(child.id()),
        Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::ENOMEM)) => {
            Err(error).to(&action)
        }
        Err(error) => Err(error).needs(Need::Program, &action),
    }
}

fn pin(cpus: &[usize]) -> nix::Result<()> {
    let mut set = CpuSet::new();
    cpus.iter().try_for_each(|&cpu| set.set(cpu))?;
    sched_setaffinity(Pid::from_raw(0), &set)
}
