//! Prometheus's text format.

use std::fmt::Display;

use super::Histogram;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
const PREFIX: &str = "corelane_";

type Label<'a> = (&'static str, &'a dyn Display);

#[derive(Clone, Copy)]
pub enum Kind {
    Counter,
    Gauge,
    Histogram,
}

#[derive(Default)]
pub struct Page(String);

/// One metric. The format wants its samples together, which the borrow ensures.
pub struct Family<'a> {
    text: &'a mut String,
    name: &'a str,
}

impl Page {
    /// `name` is without the prefix that all names share.
    pub fn family<'a>(&'a mut self, kind: Kind, name: &'a str, help: &str) -> Family<'a> {
        let kind = match kind {
            Kind::Counter => "counter",
            Kind::Gauge => "gauge",
            Kind::Histogram => "histogram",
        };
        let text = &mut self.0;
        *text += &format!("# HELP {PREFIX}{name} {help}\n# TYPE {PREFIX}{name} {kind}\n");
        Family { text, name }
    }

    pub fn finish(self) -> String {
        self.0
    }
}

impl Family<'_> {
    pub fn sample(&mut self, labels: &[Label<'_>], value: impl Display) {
        self.line("", labels, value);
    }

    pub fn histogram(&mut self, labels: &[Label<'_>], histogram: &Histogram) {
        for (bound, count) in histogram.cumulative() {
            self.line("_bucket", &[labels, &[("le", &bound)]].concat(), count);
        }
        let count = histogram.count();
        self.line("_bucket", &[labels, &[("le", &"+Inf")]].concat(), count);
        self.line("_sum", labels, histogram.sum().as_secs_f64());
        self.line("_count", labels, count);
    }

    fn line(&mut self, suffix: &str, labels: &[Label<'_>], value: impl Display) {
        let pair = |(name, value): &Label<'_>| format!("{name}=\"{}\"", escape(value));
        let labels = match labels {
            [] => String::new(),
            _ => format!("{{{}}}", Vec::from_iter(labels.iter().map(pair)).join(",")),
        };
        *self.text += &format!("{PREFIX}{}{suffix}{labels} {value}\n", self.name);
    }
}

fn escape(value: impl Display) -> String {
    let text = value.to_string().replace('\\', r"\\");
    text.replace('"', "\\\"").replace('\n', r"\n")
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn buckets_add_up_and_include_their_bounds_and_labels_are_escaped() {
        let mut histogram = Histogram::default();
        for micros in [100, 101, 59_999_799] {
            histogram.observe(Duration::from_micros(micros));
        }
        let mut page = Page::default();
        page.family(Kind::Histogram, "t", "Times.")
            .histogram(&[("of", &"\\\"\n")], &histogram);
        let text = page.finish();
        for line in [
            "# TYPE corelane_t histogram",
            r#"corelane_t_bucket{of="\\\"\n",le="0.0001"} 1"#,
            r#"corelane_t_bucket{of="\\\"\n",le="10"} 2"#,
            r#"corelane_t_bucket{of="\\\"\n",le="+Inf"} 3"#,
            r#"corelane_t_sum{of="\\\"\n"} 60"#,
        ] {
            assert!(text.lines().any(|each| each == line), "{line} in {text}");
        }
    }
}
