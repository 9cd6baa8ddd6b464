//! Clocks, medians, and what `/proc` says of a process.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::unistd::Pid;

use crate::world::Ran;

pub fn time<T>(work: impl FnOnce() -> T) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}

/// The whole process, which has to succeed.
pub fn time_command(command: &mut Command) -> Duration {
    time(|| Ran::of(command).exits(0))
}

/// The median of each contender. They take turns, so that a busy moment slows them all, and the
/// first turn only warms them up.
pub fn medians<const N: usize>(
    turns: usize,
    mut contenders: [&mut dyn FnMut() -> Duration; N],
) -> [Duration; N] {
    let turns: Vec<_> = (0..=turns).map(|_| contenders.each_mut().map(|run| run())).collect();
    std::array::from_fn(|index| percentile(turns[1..].iter().map(|turn| turn[index]).collect(), 50))
}

pub fn percentile(mut samples: Vec<Duration>, percent: usize) -> Duration {
    samples.sort();
    samples[samples.len() * percent / 100]
}

pub fn ms(time: Duration) -> String {
    let ms = time.as_secs_f64() * 1000.0;
    if ms < 20.0 { format!("{ms:.1} ms") } else { format!("{ms:.0} ms") }
}

pub fn resident_mb(pid: Pid) -> f64 {
    megabytes(pid, "VmRSS")
}

/// What is resident besides the pages of the binary and its libraries, which the system may drop.
pub fn own_mb(pid: Pid) -> f64 {
    megabytes(pid, "RssAnon")
}

pub fn peak_mb(pid: Pid) -> f64 {
    megabytes(pid, "VmHWM")
}

/// How often its threads have gone to sleep, which each does again after a wake-up.
pub fn sleeps(pid: Pid) -> f64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let statuses =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("status")).ok());
    statuses.map(|status| field(&status, "voluntary_ctxt_switches")).sum()
}

/// What it and the children that it has waited for have passed to `write`.
pub fn written_mb(pid: Pid) -> f64 {
    field(&fs::read_to_string(format!("/proc/{pid}/io")).unwrap(), "wchar") / 1e6
}

fn megabytes(pid: Pid, name: &str) -> f64 {
    field(&fs::read_to_string(format!("/proc/{pid}/status")).unwrap(), name) * 1024.0 / 1e6
}

fn field(status: &str, name: &str) -> f64 {
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    value.unwrap().split_whitespace().next().unwrap().parse().unwrap()
}
