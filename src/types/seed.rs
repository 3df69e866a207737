//! Seeds for randomised tests.

/// Runs `test` with `count` seeds, and names the seed of a run that fails.
///
/// `CORELANE_SEED` replays one seed; `CORELANE_SEEDS` replaces the count. The seeds start at
/// `CORELANE_FIRST_SEED`, by default 0, so that a plain run is repeatable.
pub fn for_each_seed(count: u64, mut test: impl FnMut(u64)) {
    let first = variable("CORELANE_FIRST_SEED").unwrap_or(0);
    let seeds = match variable("CORELANE_SEED") {
        Some(seed) => seed..seed + 1,
        None => first..first + variable("CORELANE_SEEDS").unwrap_or(count),
    };
    println!("seeds {seeds:?}");
    for seed in seeds {
        let _report = ReportOnPanic(seed);
        test(seed);
    }
}

fn variable(name: &str) -> Option<u64> {
    let value = std::env::var(name).ok()?;
    Some(
        value
            .parse()
            .unwrap_or_else(|_| panic!("{name} is a number")),
    )
}

struct ReportOnPanic(u64);

impl Drop for ReportOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("replay this failure with CORELANE_SEED={}", self.0);
        }
    }
}
