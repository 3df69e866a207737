//! The commands that move replicas: each makes a plan, shows it, starts it and waits for its end.
//!
//! A plan starts from where the moves under way will leave things. So a command that was interrupted
//! can be given again, and then only waits and tidies up.

use std::thread;

use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;

use super::plan::{self, Assignment, Racks, TooFewBrokers};
use super::{POLL_INTERVAL, listed, numbers};
use crate::cli::Result;
use crate::cli::consent::Preview;
use crate::cli::table::Table;
use crate::client::overview::{self, Overview, PartitionView};
use crate::client::{Client, steering};
use crate::protocol::PREFERRED_ELECTION;
use crate::types::{NodeId, TopicName};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The most that a broker sends to new replicas each second, such as 50MiB; cleared afterwards
    #[arg(long, value_name = "BYTES", value_parser = rate)]
    throttle: Option<u64>,
    #[command(flatten)]
    preview: Preview,
}

/// A cluster, and where its replicas should be.
pub struct Moves {
    overview: Overview,
    planned: Assignment,
    /// The partitions that should move, and have no leader to copy from.
    stuck: Vec<String>,
}

fn rate(text: &str) -> std::result::Result<u64, &'static str> {
    let bytes = text.parse().ok().map(|size: ByteSize| size.as_u64());
    (bytes.filter(|&bytes| bytes > 0)).ok_or("expected a size above 0, such as 50MiB")
}

pub(super) fn rebalance(client: &mut Client, options: &Options) -> Result<()> {
    let overview = Overview::read_fresh(client)?;
    if let Some((id, _)) = overview.brokers.iter().find(|(_, broker)| !broker.is_up) {
        let advice = format!("start it, or `corelane cluster drain {id}` and remove it");
        return Err(format!("broker {id} is down; {advice}").into());
    }
    Moves::plan(overview, &[], |_, racks, present| {
        plan::rebalance(racks, present)
    })?
    .carry_out(client, options)
}

pub(super) fn drain(client: &mut Client, leaving: &[NodeId], options: &Options) -> Result<()> {
    let overview = Overview::read_fresh(client)?;
    let is_known = |id: &NodeId| {
        let mut partitions = overview.partitions.iter();
        overview.brokers.contains_key(id) || partitions.any(|it| it.replicas.contains(id))
    };
    if let Some(id) = leaving.iter().find(|id| !is_known(id)) {
        return Err(
            format!("there is no broker {id}; `corelane cluster status` shows them").into(),
        );
    }
    Moves::plan(overview, leaving, |_, racks, present| {
        plan::drain(racks, present, leaving)
    })?
    .carry_out(client, options)
}

impl Options {
    /// Apart from `--yes`. A command that moves nothing would mislead by ignoring the others.
    pub fn is_any_given(&self) -> bool {
        self.preview.dry_run || self.preview.json || self.throttle.is_some()
    }
}

impl Moves {
    pub fn to_replication_factor(
        client: &mut Client,
        topic: &TopicName,
        count: usize,
    ) -> Result<Self> {
        Self::plan(
            Overview::read_fresh(client)?,
            &[],
            |partitions, racks, present| {
                let places =
                    (0..partitions.len()).filter(|&at| partitions[at].topic == topic.as_str());
                let is_whole = |place: usize, id| partitions[place].in_sync.contains(&id);
                plan::resize(racks, present, &Vec::from_iter(places), count, is_whole)
            },
        )
    }

    fn plan(
        overview: Overview,
        leaving: &[NodeId],
        decide: impl FnOnce(
            &[PartitionView],
            &Racks,
            &Assignment,
        ) -> std::result::Result<Assignment, TooFewBrokers>,
    ) -> Result<Self> {
        let usable = (overview.brokers.iter()).filter(|(id, it)| it.is_up && !leaving.contains(id));
        let racks = Racks::from_iter(usable.map(|(&id, broker)| (id, broker.rack.clone())));
        let partitions = &overview.partitions;
        let present = Vec::from_iter(partitions.iter().map(|it| it.lasting_replicas().to_vec()));
        let mut planned = decide(partitions, &racks, &present).map_err(|TooFewBrokers(place)| {
            let (partition, count) = (&partitions[place], racks.len());
            let lower = match partition.topic.starts_with("__") {
                true => "stop the broker that is leaving, since internal topics regain replicas on running ones, and ",
                false => "",
            };
            format!(
                "{} would have more replicas than the {count} brokers that can take them; start another \
                 broker, or {lower}choose fewer with `corelane topic alter {} --replication-factor N`",
                partition.name(),
                partition.topic,
            )
        })?;
        let mut stuck = Vec::new();
        for (partition, target) in partitions.iter().zip(&mut planned) {
            if partition.lasting_replicas() == *target {
                continue;
            }
            if partition.leader.is_none() {
                stuck.push(partition.name());
                *target = partition.lasting_replicas().to_vec();
            } else if let Some(id) = target.iter().find(|id| !overview.brokers.contains_key(id)) {
                let advice = format!("run `corelane cluster drain {id}` first");
                return Err(format!(
                    "{} has a replica on broker {id}, which was removed; {advice}",
                    partition.name()
                )
                .into());
            }
        }
        Ok(Self {
            overview,
            planned,
            stuck,
        })
    }

    /// Moves what can be moved, and then fails if something could not.
    pub fn carry_out(mut self, client: &mut Client, options: &Options) -> Result<()> {
        let stuck = std::mem::take(&mut self.stuck);
        self.move_replicas(client, options)?;
        let Some(first) = stuck.first() else {
            return Ok(());
        };
        Err(format!(
            "{} partition(s), {first} among them, have no leader to copy from and stay where they are; \
             start one of their brokers, see `corelane cluster elect --help`, or delete their topics",
            stuck.len()
        ).into())
    }

    fn move_replicas(self, client: &mut Client, options: &Options) -> Result<()> {
        let preview = &options.preview;
        let (mut moving, mut new) = (Vec::new(), Vec::new());
        for (partition, target) in self.overview.partitions.iter().zip(self.planned) {
            let is_new = partition.lasting_replicas() != target;
            if is_new || partition.target.is_some() {
                let target = Some(target);
                moving.push(PartitionView {
                    target,
                    ..partition.clone()
                });
                new.extend(moving.last().filter(|_| is_new).cloned());
            }
        }
        if moving.is_empty() {
            if options.throttle.is_some() && !preview.dry_run {
                steering::throttle(client, &self.overview.partitions, None)?;
            }
            preview.tell("no replica needs to move");
            return Ok(());
        }
        show(&moving, preview);
        if !preview.is_accepted("Move them?")? {
            return Ok(());
        }
        if options.throttle.is_some() {
            client.retrying(|client| steering::throttle(client, &moving, options.throttle))?;
        }
        let again = "to wait for them and clear any throttle, give this command again";
        preview.tell(format!("the moves go on if this is interrupted; {again}"));
        let outcome = (client.retrying(|client| steering::reassign(client, &new)))
            .map_err(Into::into)
            .and_then(|()| wait(client, &moving));
        outcome.inspect_err(|_| eprintln!("some moves may be under way; {again}"))?;
        if options.throttle.is_some() {
            client
                .retrying(|client| steering::throttle(client, &self.overview.partitions, None))?;
        }
        // A leader that cannot take over yet does so later, by itself.
        client.retrying(|client| steering::elect(client, &moving, PREFERRED_ELECTION))?;
        check_arrival(client, &moving)?;
        preview.tell(format!("moved {} partition(s)", moving.len()));
        Ok(())
    }
}

fn show(moving: &[PartitionView], preview: &Preview) {
    let rows = (moving.iter()).map(|it| {
        [
            it.name(),
            listed(&it.replicas),
            listed(it.lasting_replicas()),
        ]
    });
    let table = Table::new(["partition", "from", "to"], rows);
    let copies = moving.iter().map(|it| {
        let lasting = it.lasting_replicas().iter();
        lasting.filter(|id| !it.replicas.contains(id)).count()
    });
    let objects = moving.iter().map(|it| {
        json!({
            "topic": it.topic,
            "partition": it.index.0,
            "from": numbers(&it.replicas),
            "to": numbers(it.lasting_replicas()),
        })
    });
    let copies: usize = copies.sum();
    preview.show(format!("{table}{copies} replica(s) to copy"), objects);
}

fn wait(client: &mut Client, moving: &[PartitionView]) -> Result<()> {
    let style = ProgressStyle::with_template("moving {wide_bar} {pos}/{len} partitions, {elapsed}");
    let bar = ProgressBar::new(moving.len() as u64)
        .with_style(style.expect("a valid template"))
        .with_finish(ProgressFinish::AndClear);
    loop {
        let open = client.retrying(overview::moves)?;
        let is_over = |it: &&PartitionView| !open.contains_key(&(it.topic.clone(), it.index));
        let count = moving.iter().filter(is_over).count();
        if count == moving.len() {
            return Ok(());
        }
        bar.set_position(count as u64);
        thread::sleep(POLL_INTERVAL);
    }
}

/// A move also ends when somebody calls it off, and a broker must not then be taken for empty.
fn check_arrival(client: &mut Client, moving: &[PartitionView]) -> Result<()> {
    for now in client.retrying(Overview::read_fresh)?.partitions {
        let place =
            moving.binary_search_by(|it| (&it.topic, it.index).cmp(&(&now.topic, now.index)));
        if place.is_ok_and(|place| moving[place].lasting_replicas() != now.replicas) {
            let (name, replicas) = (now.name(), listed(&now.replicas));
            let cause = "its move was called off or changed; give this command again";
            return Err(format!("{name} is on the brokers {replicas}: {cause}").into());
        }
    }
    Ok(())
}
