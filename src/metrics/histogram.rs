//! Durations, counted in fixed buckets.

use std::time::Duration;

/// From a fast NVMe device to a disk that is in trouble.
const BOUNDS_US: [u64; 15] = [
    100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000,
    1_000_000, 2_500_000, 10_000_000,
];

#[derive(Clone, Default)]
pub struct Histogram {
    /// The last bucket has no upper bound.
    buckets: [u64; BOUNDS_US.len() + 1],
    sum: Duration,
}

impl Histogram {
    pub(super) fn observe(&mut self, duration: Duration) {
        let bucket = BOUNDS_US.partition_point(|&bound| Duration::from_micros(bound) < duration);
        self.buckets[bucket] += 1;
        self.sum += duration;
    }

    /// Each upper bound in seconds, with the number of durations that did not exceed it.
    pub(super) fn cumulative(&self) -> impl Iterator<Item = (f64, u64)> {
        let bounds = BOUNDS_US.into_iter().zip(self.buckets);
        bounds.scan(0, |count, (bound_us, in_bucket)| {
            *count += in_bucket;
            Some((bound_us as f64 / 1e6, *count))
        })
    }

    pub(super) fn count(&self) -> u64 {
        self.buckets.iter().sum()
    }

    pub(super) fn sum(&self) -> Duration {
        self.sum
    }
}
