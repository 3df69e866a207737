//! `corelane bench`: the load generator's arguments and output.

use std::error::Error;
use std::io::{self, Write};
use std::num::NonZeroU64;
use std::time::Duration;

use bytesize::ByteSize;
use clap::value_parser;

use super::{compression, setting};
use crate::bench::{self, BatchShape, ConsumeLoad, Labels, Limits, ProduceLoad};
use crate::client::{Bootstrap, NewTopic};
use crate::types::{Compression, MIB, TopicName};

const DEFAULT_PRODUCE_DURATION: Duration = Duration::from_secs(10);
const DURATION_MAX: Duration = Duration::from_secs(365 * 24 * 60 * 60);
const SIZE_BYTES_MAX: usize = 128 * MIB;

/// Measure any broker that speaks Kafka's protocol
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    load: Load,
}

#[derive(Debug, clap::Subcommand)]
enum Load {
    /// Write random records, for 10 seconds unless a limit is given
    Produce(ProduceArgs),
    /// Read and verify a topic from its start: to its present end or, with a limit, beyond
    Consume(ConsumeArgs),
}

#[derive(Debug, clap::Args)]
struct CommonArgs {
    /// The topic; producing creates it if it is missing
    #[arg(long, default_value = "bench")]
    topic: TopicName,
    /// Connections to each broker that leads some of the topic
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    connections: u16,
    /// Stop after this many records
    #[arg(long, value_parser = value_parser!(u64).range(1..))]
    records: Option<u64>,
    /// Stop after this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    duration: Option<Duration>,
    /// Run for this long before anything is measured or counts towards a limit
    #[arg(long, value_name = "SECONDS", default_value = "0", value_parser = seconds)]
    warmup: Duration,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Debug, clap::Args)]
struct ProduceArgs {
    #[command(flatten)]
    common: CommonArgs,
    /// Stop after this many bytes of batches, such as 10GiB
    #[arg(long, value_name = "SIZE")]
    bytes: Option<ByteSize>,
    /// Partitions of a new topic; an existing one must have as many [default: the broker's]
    #[arg(long, value_parser = value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// A setting for a new topic; an existing one keeps its own
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    config: Vec<(String, String)>,
    /// The size of each record's value
    #[arg(long, value_name = "SIZE", default_value = "1KiB", value_parser = size)]
    record_bytes: usize,
    /// Fill each batch up to this size, with at least one record
    #[arg(long, value_name = "SIZE", default_value = "16KiB", value_parser = size)]
    batch_bytes: usize,
    /// Batches in a request, each for the next partition; at most one for each partition
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    batches_per_request: u32,
    /// Unanswered requests on each connection
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
    in_flight: u16,
    /// all, 1 or 0; with 0 there is no latency, and the end offsets confirm the count
    #[arg(long, default_value = "all", allow_negative_numbers = true, value_parser = acks)]
    acks: i16,
    /// none, gzip, snappy, lz4 or zstd
    #[arg(long, value_name = "CODEC", default_value = "none", value_parser = compression)]
    compression: Compression,
    /// Make values of recurring words, which shrink, and not of random bytes, which do not
    #[arg(long)]
    compressible: bool,
    /// Give each record a key of its own: 16 digits, counting from 0
    #[arg(long)]
    keys: bool,
    /// Like --keys, but with the same keys in every batch, which costs the generator nothing
    #[arg(long, conflicts_with_all = ["keys", "tags"])]
    same_keys: bool,
    /// Give each record a `tag` header: tag-0, tag-1 and so on, this many in turn
    #[arg(long, value_name = "COUNT")]
    tags: Option<NonZeroU64>,
    /// Keep a tag for this many whole batches of a partition [default: for one record]
    #[arg(long, value_name = "BATCHES", requires = "tags")]
    tag_run: Option<NonZeroU64>,
    /// Give each connection a producer id, and its batches sequence numbers
    #[arg(long)]
    idempotent: bool,
    /// Send this many records a second, and measure latency from when each request was due
    #[arg(long, value_parser = value_parser!(u64).range(1..))]
    rate: Option<u64>,
    /// Consume meanwhile: check that every batch arrives, and measure latency from end to end
    #[arg(long)]
    read_back: bool,
}

#[derive(Debug, clap::Args)]
struct ConsumeArgs {
    #[command(flatten)]
    common: CommonArgs,
    /// The most to ask for in one fetch
    #[arg(long, value_name = "SIZE", default_value = "50MiB", value_parser = size)]
    fetch_bytes: usize,
    /// The most to ask of each partition in one fetch
    #[arg(long, value_name = "SIZE", default_value = "1MiB", value_parser = size)]
    partition_fetch_bytes: usize,
}

pub fn run(args: Args, bootstrap: &Bootstrap) -> Result<(), Box<dyn Error>> {
    let (json, report) = match args.load {
        Load::Produce(args) => (args.common.json, bench::produce(&args.into(), bootstrap)?),
        Load::Consume(args) => (args.common.json, bench::consume(&args.into(), bootstrap)?),
    };
    if json {
        writeln!(io::stdout(), "{}", report.to_json())?;
    } else {
        writeln!(io::stdout(), "{report}")?;
    }
    Ok(())
}

impl CommonArgs {
    fn limits(&self) -> Limits {
        Limits {
            warmup: self.warmup,
            duration: self.duration,
            records: self.records,
        }
    }
}

impl From<ProduceArgs> for ProduceLoad {
    fn from(args: ProduceArgs) -> Self {
        let mut limits = args.common.limits();
        if limits.records.is_none() && args.bytes.is_none() {
            limits.duration.get_or_insert(DEFAULT_PRODUCE_DURATION);
        }
        Self {
            topic: NewTopic {
                name: args.common.topic,
                partitions: args.partitions,
                replication_factor: None,
                configs: args.config,
            },
            shape: BatchShape {
                record_bytes: args.record_bytes,
                batch_bytes: args.batch_bytes,
                compression: args.compression,
                is_compressible: args.compressible,
                repeats_labels: args.same_keys,
                labels: Labels {
                    has_keys: args.keys || args.same_keys,
                    tag_count: args.tags,
                    tag_run_batches: args.tag_run,
                },
            },
            batches_per_request: args.batches_per_request as usize,
            connections: args.common.connections.into(),
            in_flight: args.in_flight.into(),
            acks: args.acks,
            idempotent: args.idempotent,
            rate: args.rate,
            limits,
            bytes: args.bytes.map(|size| size.as_u64()),
            reads_back: args.read_back,
        }
    }
}

impl From<ConsumeArgs> for ConsumeLoad {
    fn from(args: ConsumeArgs) -> Self {
        let narrow = |bytes: usize| i32::try_from(bytes).expect("sizes are limited");
        Self {
            limits: args.common.limits(),
            topic: args.common.topic,
            connections: args.common.connections.into(),
            fetch_bytes: narrow(args.fetch_bytes),
            partition_fetch_bytes: narrow(args.partition_fetch_bytes),
        }
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.strip_suffix('s').unwrap_or(text).parse().ok();
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .filter(|&duration| duration <= DURATION_MAX)
        .ok_or("expected a number of seconds, up to a year's")
}

fn size(text: &str) -> Result<usize, String> {
    let bytes = text.parse::<ByteSize>().ok();
    bytes
        .and_then(|bytes| usize::try_from(bytes.as_u64()).ok())
        .filter(|&bytes| bytes <= SIZE_BYTES_MAX)
        .ok_or_else(|| {
            format!(
                "expected a size such as 100 or 16KiB, up to {}MiB",
                SIZE_BYTES_MAX / MIB
            )
        })
}

fn acks(text: &str) -> Result<i16, &'static str> {
    match text {
        "all" | "-1" => Ok(-1),
        "1" => Ok(1),
        "0" => Ok(0),
        _ => Err("expected all, 1 or 0"),
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::types::KIB;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        args: Args,
    }

    fn produce(flags: &str) -> Option<ProduceLoad> {
        let words = ["bench", "produce"]
            .into_iter()
            .chain(flags.split_whitespace());
        match Command::try_parse_from(words).ok()?.args.load {
            Load::Produce(args) => Some(args.into()),
            Load::Consume(_) => None,
        }
    }

    #[test]
    fn producing_always_has_a_limit() {
        assert_eq!(
            produce("").unwrap().limits.duration,
            Some(DEFAULT_PRODUCE_DURATION)
        );
        let load = produce("--bytes 1GiB --batch-bytes 64KiB --acks -1 --warmup 0.5s").unwrap();
        assert_eq!((load.limits.duration, load.bytes), (None, Some(1 << 30)));
        assert_eq!((load.shape.batch_bytes, load.acks), (64 * KIB, -1));
        assert_eq!(load.limits.warmup, Duration::from_millis(500));
    }

    #[test]
    fn impossible_values_are_refused() {
        for flags in [
            "--connections 0",
            "--in-flight 0",
            "--rate 0",
            "--acks 2",
            "--duration 1e30",
            "--duration NaN",
            "--record-bytes 4GiB",
            "--config retention.ms",
            "--topic a/b",
        ] {
            assert!(produce(flags).is_none(), "{flags}");
        }
    }
}
