//! Reads the page of metrics, from a broker that has an HTTP listener.

use super::Broker;

pub fn scrape(broker: &Broker) -> String {
    broker
        .http()
        .exchange("GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n")
}

/// The sum of the samples of the metric `name` whose labels include `labels`.
pub fn sum(page: &str, name: &str, labels: &str) -> f64 {
    let start = format!("corelane_{name}{{");
    let lines = page.lines().filter(|line| line.starts_with(&start));
    let values = Vec::from_iter(lines.filter(|line| line.contains(labels)).map(|line| {
        let (_, value) = line.rsplit_once(' ').unwrap();
        value.parse::<f64>().unwrap()
    }));
    assert!(!values.is_empty(), "no {name} with {labels} in:\n{page}");
    values.iter().sum()
}
