use std::thread;
use std::time::Duration;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The allocator gives freed memory back only as it allocates, so a host that has gone idle would keep its peak.
fn give_memory_back() {
    loop {
        thread::sleep(Duration::from_secs(1));
        mimalloc::collect(true);
    }
}

fn main() -> std::process::ExitCode {
    // Without this thread the host only holds more memory.
    _ = thread::Builder::new().name("trim".into()).spawn(give_memory_back);
    trimtab::cli::main()
}
