//! Matches the regular expressions of subscriptions against the topics, in short steps.
//!
//! A pattern meets every topic once, and after that only those that have changed. With an
//! authorizer it matches what one of its members, its sponsor, may describe. Who that is, is not
//! stored: after a load, the stored matches stand until a member has sent a heartbeat.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

use regex::bytes::{Regex, RegexBuilder};

use crate::config::Config;
use crate::coordinator::group::GroupError;
use crate::metadata::{Image, Operation, Topic};
use crate::security::{Authorizer, Caller, Resource};
use crate::types::KIB;

/// Matching takes at worst the product of a pattern's compiled size and a step's bytes of names.
const COMPILED_BYTES_MAX: usize = 256 * KIB;
const STEP_BYTES: usize = KIB;
/// Unicode's classes are expanded, and their cases folded, before the compiled size is known.
const UNICODE_PATTERN_BYTES_MAX: usize = 128;

/// A group's id, and a pattern.
pub type Key = (Rc<str>, Rc<str>);

#[derive(Debug, Default)]
pub struct Patterns {
    watches: BTreeMap<Key, Watch>,
    /// The watches that may be behind the metadata. The first is being scanned.
    queue: VecDeque<Key>,
    scan: Option<Scan>,
}

#[derive(Debug, Default)]
struct Watch {
    /// What the stored matches reflect, unless they are a predecessor's or missing.
    seen: Option<Image>,
    is_queued: bool,
    /// A member's id, and who that is.
    sponsor: Option<(Rc<str>, Caller)>,
}

#[derive(Debug)]
struct Scan {
    regex: Option<Regex>,
    image: Image,
    unread: Vec<Arc<Topic>>,
    names: BTreeSet<String>,
}

/// A scan's result, which counts once it has been stored and [`Patterns::confirm`]ed.
pub struct Resolved {
    pub names: BTreeSet<String>,
    pub image: Image,
}

impl Patterns {
    pub fn watch(&mut self, key: Key) {
        let watch = self.watches.entry(key.clone()).or_default();
        if watch.seen.is_none() && !std::mem::replace(&mut watch.is_queued, true) {
            self.queue.push_back(key);
        }
    }

    pub fn sponsor_of(&self, key: &Key) -> Option<&Rc<str>> {
        Some(&self.watches.get(key)?.sponsor.as_ref()?.0)
    }

    /// The pattern meets every topic again, unless the caller is the same as before.
    pub fn sponsor(&mut self, key: &Key, member_id: &Rc<str>, caller: &Caller) {
        let watch = self.watches.entry(key.clone()).or_default();
        let before = watch.sponsor.replace((member_id.clone(), caller.clone()));
        if before.is_none_or(|(_, before)| before != *caller) {
            watch.seen = None;
            self.scan.take_if(|_| self.queue.front() == Some(key));
            self.watch(key.clone());
        }
    }

    pub fn forget(&mut self, key: &Key) {
        if self.watches.remove(key).is_some_and(|it| it.is_queued) {
            self.scan.take_if(|_| self.queue.front() == Some(key));
            self.queue.retain(|queued| queued != key);
        }
    }

    pub fn topics_changed(&mut self) {
        for (key, watch) in &mut self.watches {
            if !std::mem::replace(&mut watch.is_queued, true) {
                self.queue.push_back(key.clone());
            }
        }
    }

    /// The pattern that the next step is about.
    pub fn next(&self) -> Option<&Key> {
        self.queue.front()
    }

    /// `stored` is what [`Self::next`] has matched so far.
    pub fn step(
        &mut self,
        stored: Option<&BTreeSet<String>>,
        image: &Image,
        config: &Config,
    ) -> Option<Resolved> {
        let key = self.queue.front()?;
        let watch = self.watches.get_mut(key).expect("a queued key has a watch");
        let caller = watch.sponsor.as_ref().map(|(_, caller)| caller);
        if config.authorization.is_enabled && caller.is_none() {
            watch.is_queued = false;
            self.queue.pop_front();
            return None;
        }
        let seen = (watch.seen.as_ref()).filter(|seen| seen.acls().is_same(image.acls()));
        let start = || Scan::start(&key.1, seen.zip(stored), image);
        self.scan.get_or_insert_with(start).step(caller, config);
        let scan = self.scan.take_if(|scan| scan.unread.is_empty())?;
        let key = self.queue.pop_front()?;
        watch.is_queued = scan.image.version() != image.version();
        if watch.is_queued {
            self.queue.push_back(key);
        }
        Some(Resolved {
            names: scan.names,
            image: scan.image,
        })
    }

    pub fn confirm(&mut self, key: &Key, image: Image) {
        if let Some(watch) = self.watches.get_mut(key) {
            watch.seen = Some(image);
        }
    }
}

impl Scan {
    fn start(pattern: &str, last: Option<(&Image, &BTreeSet<String>)>, image: &Image) -> Self {
        let (unread, names) = match last {
            None => (image.topics().cloned().collect(), BTreeSet::new()),
            Some((seen, names)) => {
                let (changes, mut names) = (image.changes_since(seen), names.clone());
                for topic in changes.deleted {
                    names.remove(topic.name.as_str());
                }
                (changes.changed, names)
            }
        };
        let regex = compile(pattern).inspect_err(|error| {
            tracing::warn!("the stored subscription {pattern:?} matches nothing: {error}");
        });
        Self {
            regex: regex.ok(),
            image: image.clone(),
            unread,
            names,
        }
    }

    fn step(&mut self, caller: Option<&Caller>, config: &Config) {
        let authorizer = Authorizer::new(config, &self.image);
        let is_visible = |name: &str| {
            caller
                .is_none_or(|it| authorizer.allows(it, Operation::Describe, Resource::topic(name)))
        };
        let mut read_bytes = 0;
        while read_bytes < STEP_BYTES
            && let Some(topic) = self.unread.pop()
        {
            let name = topic.name.as_str();
            read_bytes += name.len();
            if (self.regex.as_ref()).is_some_and(|it| it.is_match(name.as_bytes()))
                && is_visible(name)
            {
                self.names.insert(name.into());
            }
        }
    }
}

/// Reads RE2's syntax. The whole of a name must match.
pub fn compile(pattern: &str) -> Result<Regex, GroupError> {
    // Names are ASCII, and so are RE2's `\w` and `\d`, which as Unicode would be very large.
    let may_be_unicode = pattern.len() <= UNICODE_PATTERN_BYTES_MAX;
    let build = |text: &str| {
        let mut builder = RegexBuilder::new(text);
        builder.size_limit(COMPILED_BYTES_MAX).octal(true);
        match builder.unicode(false).build() {
            Err(_) if may_be_unicode => builder.unicode(true).build(),
            ascii => ascii,
        }
    };
    let pattern = without_quoting(pattern);
    // Alone first, since `a)|(b` would balance the brackets around it.
    let whole = build(&pattern).and_then(|_| build(&format!(r"\A(?:{pattern})\z")));
    whole.map_err(|error| {
        let report = error.to_string();
        let cause = report.lines().last().unwrap_or_default();
        GroupError::InvalidPattern(cause.trim_start_matches("error: ").into())
    })
}

/// Replaces `\Q...\E`, which Java's `Pattern.quote` writes and the `regex` crate lacks.
fn without_quoting(mut pattern: &str) -> String {
    let mut plain = String::new();
    while let Some((before, after)) = pattern.split_once('\\') {
        plain.push_str(before);
        if let Some(after) = after.strip_prefix('Q') {
            let (quoted, rest) = after.split_once(r"\E").unwrap_or((after, ""));
            plain.push_str(&regex::escape(quoted));
            pattern = rest;
        } else {
            let (escaped, rest) = after.split_at(after.ceil_char_boundary(1));
            plain.extend(["\\", escaped]);
            pattern = rest;
        }
    }
    plain + pattern
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_must_match_the_whole_name() {
        for (pattern, matching, other) in [
            ("orders|a", "orders", "orders2"),
            ("^a.*", "ab", "ba"),
            (r"\Qa.b\E\d+", "a.b12", "axb12"),
            (r"[\\Q]+", "QQ", "q"),
            (r"(?i)[\w.-]{1,249}-X", "a.b-x", "-x"),
            (r"\pL+", "ab", "a1"),
        ] {
            let regex = compile(pattern).unwrap();
            assert!(regex.is_match(matching.as_bytes()), "{pattern}");
            assert!(!regex.is_match(other.as_bytes()), "{pattern}");
        }
    }

    #[test]
    fn only_a_short_pattern_may_use_unicode() {
        let long = |class: &str| format!("{class}|{}", "a".repeat(UNICODE_PATTERN_BYTES_MAX));
        assert!(compile(&long(r"\w")).is_ok());
        let refusal = compile(&long(r"\pN")).unwrap_err().to_string();
        assert!(refusal.contains("Unicode not allowed"), "{refusal}");
    }

    #[test]
    fn what_is_malformed_or_huge_is_refused() {
        for pattern in ["[", "a)|(b", "*", "\\", "(?=a)", "((a{999}){999}){999}"] {
            let refusal = compile(pattern).unwrap_err();
            assert!(
                matches!(refusal, GroupError::InvalidPattern(_)),
                "{pattern}"
            );
        }
    }
}
