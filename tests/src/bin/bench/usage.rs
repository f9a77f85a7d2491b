//! What a process has used, and what the machine has, as Linux tells it.

use std::ffi::{c_int, c_long};
use std::fs;
use std::time::Duration;

// `/proc` counts in ticks of 10 ms, which is more than an idle process uses in a whole run.
#[expect(unsafe_code)]
unsafe extern "C" {
    safe fn clock_getcpuclockid(process: c_int, clock: &mut c_int) -> c_int;
    safe fn clock_gettime(clock: c_int, time: &mut [c_long; 2]) -> c_int;
    safe fn getrusage(whose: c_int, usage: &mut [c_long; 18]) -> c_int;
}

/// User and system time of all its threads, ended ones too.
pub fn cpu(process: u32) -> Duration {
    let (mut clock, mut time) = (0, [0; 2]);
    let failed = clock_getcpuclockid(process.cast_signed(), &mut clock) != 0 || clock_gettime(clock, &mut time) != 0;
    assert!(!failed, "process {process} has no CPU clock");
    Duration::new(time[0] as u64, time[1] as u32)
}

/// The same for all children that this process has waited for.
pub fn cpu_of_ended_children() -> Duration {
    const RUSAGE_CHILDREN: c_int = -1;
    let mut usage = [0; 18];
    assert_eq!(getrusage(RUSAGE_CHILDREN, &mut usage), 0);
    let [user, user_micros, system, system_micros, ..] = usage;
    Duration::from_secs((user + system) as u64) + Duration::from_micros((user_micros + system_micros) as u64)
}

fn field(file: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(file).ok()?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().to_owned())
}

fn mebibytes(file: &str, name: &str) -> f64 {
    let kibibytes = field(file, name).and_then(|value| value.strip_suffix(" kB")?.parse::<f64>().ok());
    kibibytes.unwrap_or_else(|| panic!("{file} has no {name}")) / 1024.0
}

pub fn resident(process: u32) -> f64 {
    mebibytes(&format!("/proc/{process}/status"), "VmRSS")
}

/// The resident pages of programs and libraries, which the kernel can drop and share.
pub fn mapped_files(process: u32) -> f64 {
    mebibytes(&format!("/proc/{process}/status"), "RssFile")
}

pub fn peak(process: u32) -> f64 {
    mebibytes(&format!("/proc/{process}/status"), "VmHWM")
}

pub fn available_memory() -> f64 {
    mebibytes("/proc/meminfo", "MemAvailable")
}

pub fn hardware() -> String {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let processor = field("/proc/cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.to_owned());
    format!("{cores} cores of {processor}, {:.0} GiB", mebibytes("/proc/meminfo", "MemTotal") / 1024.0)
}
