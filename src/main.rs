//! The `frit` program.

fn main() -> std::process::ExitCode {
    frit_sandbox::enter_if_launcher();
    frit::main()
}
