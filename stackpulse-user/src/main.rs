//! The `stackpulse-user` program.

fn main() -> std::process::ExitCode {
    stackpulse_user::main()
}
