//! `faults FIRST END` tries the seeds from FIRST to before END. `faults SEED` replays one, with every write.

use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use dovetail_sim::World;
use dovetail_sim::faults::{complaint, draw, endure};

// glibc's allocator is slower.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let numbers: Result<Vec<u64>, _> = std::env::args().skip(1).map(|word| word.parse()).collect();
    let (first, end, is_replay) = match numbers.as_deref() {
        Ok(&[seed]) => (seed, seed + 1, true),
        Ok(&[first, end]) => (first, end, false),
        _ => {
            eprintln!("usage: faults SEED | faults FIRST END");
            return ExitCode::FAILURE;
        }
    };
    let (next, failures) = (AtomicU64::new(first), AtomicU64::new(0));
    let work = || {
        for seed in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|seed| *seed < end) {
            let mut world = World::new(draw(seed));
            if is_replay {
                world.trace_to(|line| println!("{line}"));
            }
            if let Some(violation) = endure(world).violations.first() {
                println!("{}", complaint(seed, violation));
                failures.fetch_add(1, Ordering::Relaxed);
            }
        }
    };
    thread::scope(|scope| {
        (0..thread::available_parallelism().map_or(1, usize::from)).for_each(|_| drop(scope.spawn(work)))
    });
    let failures = failures.into_inner();
    println!("{failures} of {} seeds failed", end.saturating_sub(first));
    if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
