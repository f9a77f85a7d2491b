//! What the host keeps beside one instance: its limits, and the way to the current call's `Host`.
//!
//! An instance may serve many calls. What concerns one call (the host, the time used, the last error) is set anew by
//! `StoreState::call`, so a result never depends on whether the instance is new.

use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Duration;

use wasmtime::{Engine, ResourceLimiter, Store, Trap, UpdateDeadline};

use super::output::{StdLines, StdStream};
use super::questions::Setup;
use crate::model::{Failure, FailureKind, Host, Level, limits};
use crate::scheduler::{self, thread_time};

/// Policies run on the caller's stack, which is 2 MiB on any thread that Rust starts.
pub const STACK_BYTES: usize = 512 << 10;
/// The time of a search is divided by this before it counts against the policy's limit. An unoptimised host
/// searches many times slower, and how the host was built must not decide which policies keep their limit.
pub const SEARCH_DISCOUNT: u32 = if cfg!(debug_assertions) { 200 } else { 10 };

/// What one policy's calls may use.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub memory_bytes: usize,
    /// Processor time, start-up included.
    pub time: Duration,
    /// Keep an instance for the next call.
    pub reuse: bool,
}

impl Limits {
    pub(super) fn check_memory(&self, bytes: usize) -> Result<(), Failure> {
        if bytes <= self.memory_bytes {
            return Ok(());
        }
        let limit = self.memory_bytes as f64 / f64::from(1 << 20);
        let message = format!("wanted more memory than its limit of {limit} MiB (`limits.memory`)");
        Err(Failure::new(FailureKind::Memory, message))
    }
}

/// A store's data must be `'static`, but a call only borrows its host.
struct Lent(NonNull<dyn Host>);

// SAFETY: it stands for a `&mut dyn Host`, and `Host` is `Send`.
#[expect(unsafe_code)]
unsafe impl Send for Lent {}

pub struct StoreState {
    host: Option<Lent>,
    limits: Limits,
    /// Until `configure` has returned.
    starting: bool,
    /// Start-up repeats with every call, so its log lines are passed on only once, on load.
    pub logs_start_up: bool,
    /// Whether it has asked for the time or for randomness, which differ from call to call.
    pub has_asked_the_host: bool,
    /// Whether a handle of WASI has been made or dropped.
    pub has_changed_handles: bool,
    /// Whether a request for randomness would be that of a runtime, for its seed. See `preview1`.
    pub expects_seeding: bool,
    /// What the shared logic must know of the manifest, for a module that exports `dispatcher`.
    pub setup: Option<Arc<Setup>>,
    /// All that it has asked for, also where its own maximum then refused it.
    pub memory_bytes: usize,
    /// Memory that is the host's doing, and so outside the limit.
    overhead_bytes: usize,
    /// How much of that is in use.
    pub copied_bytes: usize,
    /// What the running call has been charged for this instance. Whoever puts the instance away takes it.
    pub charged_bytes: usize,
    /// The thread's processor time at this call's first tick. Most calls end sooner and never read that clock.
    first_tick: Option<Duration>,
    slept: Duration,
    /// Processor time of this call that does not count.
    excused: Duration,
    last_error: String,
    output: StdLines,
    /// WASI's monotonic clock. Only sleeping moves it.
    pub monotonic_ms: u32,
}

impl StoreState {
    pub fn store(engine: &Engine, limits: Limits, overhead_bytes: usize) -> Store<Self> {
        let state = Self {
            host: None,
            limits,
            starting: true,
            logs_start_up: false,
            has_asked_the_host: false,
            has_changed_handles: false,
            expects_seeding: true,
            setup: None,
            memory_bytes: 0,
            overhead_bytes,
            copied_bytes: 0,
            charged_bytes: 0,
            first_tick: None,
            slept: Duration::ZERO,
            excused: Duration::ZERO,
            last_error: String::new(),
            output: StdLines::default(),
            monotonic_ms: 0,
        };
        let mut store = Store::new(engine, state);
        store.limiter(|state| state);
        store.set_hostcall_fuel(limits::RESULT_BYTES);
        store.set_max_component_handles(10_000);
        store.epoch_deadline_callback(|mut store| {
            store.data_mut().check_time()?;
            scheduler::checkpoint().map_err(Failure::from)?;
            Ok(UpdateDeadline::Continue(1))
        });
        store
    }

    /// Runs one call, during which the instance can reach `host`.
    #[expect(unsafe_code)]
    pub fn call<T>(
        store: &mut Store<Self>,
        host: &mut dyn Host,
        call: impl FnOnce(&mut Store<Self>) -> wasmtime::Result<T>,
    ) -> Result<T, Failure> {
        struct Loan<'a>(&'a mut Store<StoreState>);
        impl Drop for Loan<'_> {
            fn drop(&mut self) {
                self.0.data_mut().host = None;
            }
        }
        // SAFETY: only the lifetime changes, and `Loan` takes the pointer back before the borrow ends.
        let host = unsafe { std::mem::transmute::<NonNull<dyn Host + '_>, NonNull<dyn Host>>(NonNull::from(host)) };
        let loan = Loan(store);
        let state = loan.0.data_mut();
        state.host = Some(Lent(host));
        (state.first_tick, state.slept, state.excused) = (None, Duration::ZERO, Duration::ZERO);
        state.last_error.clear();
        state.output.forget_last_words();
        state.charge()?;
        loan.0.set_epoch_deadline(1);
        let result = call(loan.0);
        let state = loan.0.data_mut();
        let flushed = state.flush_output();
        let value = result.map_err(|error| state.failure(&error))?;
        flushed.map(|()| value)
    }

    pub fn is_starting(&self) -> bool {
        self.starting
    }

    /// What a call reports must not depend on whether start-up ran just before it.
    pub fn end_start_up(&mut self) -> Result<(), Failure> {
        self.flush_output()?;
        self.starting = false;
        self.last_error.clear();
        Ok(())
    }

    /// For the clock and randomness, which a language's runtime may want as it starts.
    #[expect(unsafe_code)]
    pub fn host(&mut self) -> Result<&mut dyn Host, Failure> {
        self.has_asked_the_host = true;
        let lent = self.host.as_mut().ok_or_else(|| Failure::new(FailureKind::Trap, "no call is running"))?;
        // SAFETY: the pointer is there only within `call`, which holds the exclusive borrow that it came from.
        Ok(unsafe { lent.0.as_mut() })
    }

    /// For questions about the cluster.
    pub fn reader(&mut self) -> Result<&mut dyn Host, Failure> {
        if self.starting { Err(read_at_start()) } else { self.host() }
    }

    /// For a search, whose work is the host's and grows with the cluster. It counts only in part, so that a policy
    /// with the default limit can serve a large cluster, and one that searches without end still stops.
    pub fn discounted<T>(&mut self, work: impl FnOnce(&mut dyn Host) -> Result<T, Failure>) -> Result<T, Failure> {
        let start = thread_time();
        self.first_tick.get_or_insert(start);
        let answer = work(self.reader()?)?;
        let spent = thread_time().saturating_sub(start);
        self.excused += spent - spent / SEARCH_DISCOUNT;
        self.check_time()?;
        Ok(answer)
    }

    pub fn log(&mut self, level: Level, message: &str) -> Result<(), Failure> {
        if level == Level::Error {
            clip(message).clone_into(&mut self.last_error);
        }
        if self.starting && !self.logs_start_up { Ok(()) } else { self.host()?.log(level, message) }
    }

    pub fn write(&mut self, stream: StdStream, bytes: &[u8]) -> Result<(), Failure> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.output.append(stream, piece);
            if piece.ends_with(b"\n") {
                self.end_line(stream)?;
            }
        }
        Ok(())
    }

    fn end_line(&mut self, stream: StdStream) -> Result<(), Failure> {
        match self.output.end_line(stream) {
            Some((level, line)) => self.log(level, &line),
            None => Ok(()),
        }
    }

    fn flush_output(&mut self) -> Result<(), Failure> {
        self.end_line(StdStream::Out)?;
        self.end_line(StdStream::Error)
    }

    /// A sleep ends at once, but counts as if it had been spent.
    pub fn sleep(&mut self, time: Duration) -> Result<(), Failure> {
        self.slept = self.slept.saturating_add(time);
        self.check_time()
    }

    /// Counts processor time, so that a busy machine or a suspended process is not the policy's fault.
    fn check_time(&mut self) -> Result<(), Failure> {
        let now = thread_time();
        let used = now.saturating_sub(*self.first_tick.get_or_insert(now)).saturating_sub(self.excused);
        if used.saturating_add(self.slept) <= self.limits.time {
            return Ok(());
        }
        let message = format!("ran for longer than its limit of {:?} (`limits.time`)", self.limits.time);
        Err(Failure::new(FailureKind::Timeout, message))
    }

    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.memory_bytes = self.memory_bytes.saturating_add(bytes);
        self.limits.check_memory(self.memory_bytes.saturating_sub(self.overhead_bytes))?;
        self.charge()?;
        Ok(true)
    }

    /// Brings the call's charge up to the size of the instance.
    pub fn charge(&mut self) -> Result<(), Failure> {
        let size = self.memory_bytes.saturating_sub(self.overhead_bytes) + self.copied_bytes;
        scheduler::charge(size - self.charged_bytes)?;
        self.charged_bytes = size;
        Ok(())
    }

    fn failure(&self, error: &wasmtime::Error) -> Failure {
        if let Some(failure) = error.downcast_ref::<Failure>() {
            return failure.clone();
        }
        // Wasmtime's types for a fault's address and for too much data (`WasmFault`, `HostcallFuelExhausted`) are
        // private, so their wording is all that there is to go by. Tests pin it.
        let text = format!("{error:#}");
        let trap = error.downcast_ref::<Trap>();
        if trap == Some(&Trap::StackOverflow) || is_below_the_stack(&text) {
            let message = format!("recursed too deeply for its own stack, or the host's {} KiB", STACK_BYTES >> 10);
            return Failure::new(FailureKind::StackOverflow, message);
        }
        if text.contains("fuel allocated for hostcalls") {
            let message = format!("handed the host more than the limit of {} MiB", limits::RESULT_BYTES >> 20);
            return Failure::new(FailureKind::Oversized, message);
        }
        let cause = trap.map_or(text, Trap::to_string);
        let words = if self.last_error.is_empty() { self.output.last_words() } else { self.last_error.clone() };
        let message = if words.is_empty() { cause } else { format!("{words} ({cause})") };
        Failure::new(FailureKind::Trap, message)
    }
}

pub fn read_at_start() -> Failure {
    Failure::new(FailureKind::Invalid, "asked about the cluster while starting; `configure` may use only its argument")
}

/// Rust and C put their own stack at the bottom of memory, so that overflowing it wraps round to the top.
fn is_below_the_stack(error: &str) -> bool {
    let digits = error.split_once("at wasm address 0x").and_then(|(_, rest)| rest.split(' ').next());
    let address = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok());
    address.is_some_and(|address| address.abs_diff(1 << 32) <= 1 << 20)
}

/// As much of a policy's text as goes into a message.
pub fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(limits::LOG_LINE_BYTES)]
}

/// One limit covers all memories and tables of an instance.
impl ResourceLimiter for StoreState {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired - current)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow((desired - current).saturating_mul(size_of::<usize>()))
    }
}
