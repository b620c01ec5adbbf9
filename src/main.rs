//! The program is in `lib.rs`, since cargo can start on a library before the crates below it are done.

fn main() -> std::process::ExitCode {
    slowhound::main()
}
