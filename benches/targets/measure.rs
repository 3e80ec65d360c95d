//! Timing that holds up on a busy machine, and the table that shows it.

use std::hint::black_box;
use std::time::{Duration, Instant};

use cpu_time::ThreadTime;

/// Seconds that this thread spends running `work`, not counting the drop of its result.
/// The clock on the wall would also count other processes' turns, and more so for the longer of two jobs.
pub fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let start = ThreadTime::now();
    let result = black_box(work());
    let elapsed = start.elapsed();
    drop(result);
    elapsed.as_secs_f64()
}

/// The least that each of two measurements gives. They take turns, so that a slow spell hits both,
/// and each runs twice in its turn, so that neither starts on the other's cache.
pub fn least(mut a: impl FnMut() -> f64, mut b: impl FnMut() -> f64) -> (f64, f64) {
    let (start, mut least) = (Instant::now(), (f64::MAX, f64::MAX));
    for round in 0.. {
        if round >= 2 && start.elapsed() > Duration::from_secs(1) {
            break;
        }
        least = (least.0.min(a()).min(a()), least.1.min(b()).min(b()));
    }
    least
}

/// Bytes on the heap that the result of `work` holds, and the most that were held on the way.
pub fn heap<T>(work: impl FnOnce() -> T) -> (f64, f64) {
    let mut result = None;
    let counted = allocation_counter::measure(|| result = Some(work()));
    (counted.bytes_current as f64, counted.bytes_max as f64)
}

#[derive(Clone, Copy)]
pub enum Unit {
    Seconds,
    Bytes,
    PerSecond,
}

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
    None,
}

pub fn heading() {
    println!("| work | measured | against | ratio | target |\n|---|--:|--:|--:|---|");
}

pub fn row(work: &str, (measured, against): (f64, f64), unit: Unit, target: Target) {
    let show = |value: f64| match unit {
        Unit::Seconds if value < 1e-3 => format!("{:.1} µs", value * 1e6),
        Unit::Seconds => format!("{:.1} ms", value * 1e3),
        Unit::Bytes => format!("{:.2} MB", value / 1e6),
        Unit::PerSecond => format!("{value:.0}/s"),
    };
    let ratio = measured / against;
    let digits = if ratio < 0.1 { 3 } else { 2 };
    let verdict = |met| if met { "" } else { ", **missed**" };
    let target = match target {
        Target::AtMost(limit) => format!("≤ {limit}{}", verdict(ratio <= limit)),
        Target::AtLeast(limit) => format!("≥ {limit}{}", verdict(ratio >= limit)),
        Target::None => String::new(),
    };
    println!("| {work} | {} | {} | {ratio:.digits$} | {target} |", show(measured), show(against));
}
