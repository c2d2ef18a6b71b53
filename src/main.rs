use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    for name in tallyline::datastore::AMBIENT_VARIABLES {
        // SAFETY: no other thread exists yet.
        unsafe { std::env::remove_var(name) };
    }
    tallyline::cli::main()
}
