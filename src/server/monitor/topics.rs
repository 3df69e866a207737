//! The metrics that name topics and groups.

use std::collections::BTreeMap;

use super::lag::Lag;
use super::scrape::Shards;
use crate::metadata::Image;
use crate::metrics::Kind::{Counter, Gauge};
use crate::metrics::{Page, Traffic};
use crate::types::TopicId;

#[derive(Default)]
struct Totals {
    traffic: Traffic,
    stored_bytes: u64,
}

/// For the topics that this node stores or has served.
pub fn add_traffic(page: &mut Page, shards: &Shards, image: &Image) {
    let mut totals = BTreeMap::<TopicId, Totals>::new();
    for figures in shards.values() {
        for (&id, bytes) in &figures.topic_bytes {
            totals.entry(id).or_default().stored_bytes += bytes;
        }
        for (&id, part) in &figures.counts.topics {
            let sum = &mut totals.entry(id).or_default().traffic;
            sum.appended_bytes += part.appended_bytes;
            sum.appended_records += part.appended_records;
            sum.fetched_bytes += part.fetched_bytes;
        }
    }
    let mut add = |kind, name, help, read: fn(&Totals) -> u64| {
        let mut family = page.family(kind, name, help);
        for topic in image.topics() {
            if let Some(totals) = totals.get(&topic.id) {
                family.sample(&[("topic", &topic.name)], read(totals));
            }
        }
    };
    let help = "Bytes of batches in this node's replicas.";
    add(Gauge, "topic_size_bytes", help, |it| it.stored_bytes);
    let help = "Bytes of batches appended, as stored.";
    add(Counter, "topic_appended_bytes_total", help, |it| {
        it.traffic.appended_bytes
    });
    let help = "Records appended.";
    add(Counter, "topic_appended_records_total", help, |it| {
        it.traffic.appended_records
    });
    let help = "Bytes of batches in answers to fetches.";
    add(Counter, "topic_fetched_bytes_total", help, |it| {
        it.traffic.fetched_bytes
    });
}

pub fn add_lags(page: &mut Page, lags: &[Lag]) {
    let mut add = |name, help, read: fn(&Lag) -> i64| {
        let mut family = page.family(Gauge, name, help);
        for lag in lags {
            family.sample(&[("group", &lag.group), ("topic", &lag.topic)], read(lag));
        }
    };
    let help = "Offsets between a group's commits and the ends of their partitions.";
    add("group_lag", help, |it| it.sum);
    add("group_lag_max", "The most in one partition.", |it| it.most);
}
