//! What each assignor promises: balance and few moves, or even runs in a stable order.

use fastrand::Rng;

use super::*;
use crate::types::Uuid;
use crate::types::seed::for_each_seed;

/// A group as an assignor sees it, from one assignment to the next.
struct Case {
    sizes: Vec<usize>,
    subscriptions: Vec<Vec<usize>>,
    /// Each member's subscription and target.
    members: Vec<(usize, Partitions)>,
}

fn topic_id(topic: usize) -> TopicId {
    Uuid((topic as u128).to_be_bytes())
}

impl Case {
    fn random(random: &mut Rng, subscription_count: usize) -> Self {
        let sizes = Vec::from_iter((0..random.usize(1..7)).map(|_| random.usize(1..30)));
        let subscriptions = (0..subscription_count)
            .map(|_| (0..sizes.len()).filter(|_| random.u8(..3) > 0).collect())
            .collect();
        Self {
            sizes,
            subscriptions,
            members: Vec::new(),
        }
    }

    fn churn(&mut self, random: &mut Rng) {
        for _ in 0..random.usize(1..5) {
            let subscription = random.usize(..self.subscriptions.len());
            let member = random.usize(..=self.members.len());
            let topic = random.usize(..self.sizes.len());
            match (random.u8(..7), self.members.get(member).cloned()) {
                (0, Some(_)) => drop(self.members.remove(member)),
                (1, Some(_)) => self.members[member].0 = subscription,
                (2, _) => self.sizes[topic] = random.usize(1..30),
                (3, Some(double)) => self.members.push(double),
                _ => (self.members).insert(member, (subscription, Partitions::new())),
            }
        }
    }

    /// Checks that each partition went to one subscriber, and returns how many stayed.
    fn assign(&mut self, assignor: Assignor) -> usize {
        let topics = self
            .sizes
            .iter()
            .enumerate()
            .map(|(topic, size)| TopicSize {
                id: topic_id(topic),
                partition_count: *size,
            });
        let members = self.members.iter().map(|member| Candidate {
            instance_id: None,
            subscription: member.0,
            previous: &member.1,
        });
        let problem = Problem {
            topics: topics.collect(),
            subscriptions: self.subscriptions.clone(),
            members: members.collect(),
        };
        let targets = assign(assignor, &problem);
        let wanted = (self.members.iter()).flat_map(|member| &self.subscriptions[member.0]);
        let wanted = BTreeSet::from_iter(wanted.map(|&topic| problem.topics[topic]));
        let partitions = |it: TopicSize| (0..it.partition_count).map(move |at| it.partition(at));
        let mut given = targets.concat();
        given.sort();
        assert!(
            given
                .into_iter()
                .eq(wanted.into_iter().flat_map(partitions))
        );
        let mut stayed = 0;
        for (member, target) in targets.into_iter().enumerate() {
            assert!(target.iter().all(|it| self.subscribes(member, it.topic)));
            let previous = &mut self.members[member].1;
            stayed += target.iter().filter(|it| previous.contains(it)).count();
            *previous = target.into_iter().collect();
        }
        stayed
    }

    fn subscribes(&self, member: usize, topic: TopicId) -> bool {
        let topics = &self.subscriptions[self.members[member].0];
        topics.iter().any(|&it| topic_id(it) == topic)
    }

    fn loads(&self) -> Vec<usize> {
        self.members.iter().map(|member| member.1.len()).collect()
    }
}

#[test]
fn uniform_leaves_no_move_that_would_help_and_then_stands_still() {
    for_each_seed(100, |seed| {
        let random = &mut Rng::with_seed(seed);
        let subscription_count = random.usize(1..6);
        let mut case = Case::random(random, subscription_count);
        for _ in 0..10 {
            case.churn(random);
            case.assign(Assignor::Uniform);
            let loads = case.loads();
            for (_, target) in &case.members {
                for taker in (0..loads.len()).filter(|&it| loads[it] + 2 <= target.len()) {
                    assert!(!target.iter().any(|it| case.subscribes(taker, it.topic)));
                }
            }
            assert_eq!(case.assign(Assignor::Uniform), loads.iter().sum::<usize>());
        }
    });
}

#[test]
fn uniform_moves_the_fewest_among_equal_subscriptions() {
    for_each_seed(100, |seed| {
        let random = &mut Rng::with_seed(seed);
        let mut case = Case::random(random, 1);
        for _ in 0..10 {
            case.members.retain(|_| random.u8(..5) > 0);
            let joining = random.usize(1..4);
            case.members.extend(vec![(0, Partitions::new()); joining]);
            let mut before = case.loads();
            let stayed = case.assign(Assignor::Uniform);
            let mut after = case.loads();
            before.sort();
            after.sort();
            let most: usize = before.iter().zip(&after).map(|(a, b)| a.min(b)).sum();
            assert_eq!(stayed, most);
        }
    });
}

#[test]
fn uniform_copes_with_ten_thousand_members() {
    let mut case = Case {
        sizes: vec![10_000, 10_000],
        subscriptions: vec![vec![0, 1], vec![1]],
        members: vec![(0, Partitions::new())],
    };
    case.assign(Assignor::Uniform);
    let others = (1..10_000).map(|member| (member % 2, Partitions::new()));
    case.members.extend(others);
    case.assign(Assignor::Uniform);
    assert!(case.loads().iter().all(|load| (1..=3).contains(load)));
}

#[test]
fn range_cuts_each_topic_into_even_runs_in_the_order_of_the_members() {
    for_each_seed(100, |seed| {
        let random = &mut Rng::with_seed(seed);
        let mut case = Case::random(random, 3);
        (0..4).for_each(|_| case.churn(random));
        case.assign(Assignor::Range);
        for topic in (0..case.sizes.len()).map(topic_id) {
            let subscribers = (0..case.members.len()).filter(|&it| case.subscribes(it, topic));
            let runs = Vec::from_iter(subscribers.map(|member| {
                Vec::from_iter(case.members[member].1.iter().filter(|it| it.topic == topic))
            }));
            assert!(runs.concat().is_sorted());
            assert!(runs.iter().rev().is_sorted_by_key(Vec::len));
            assert!(runs.iter().all(|run| run.len() + 1 >= runs[0].len()));
        }
    });
}

#[test]
fn range_puts_static_members_first() {
    let (topic, previous) = (topic_id(0), &Partitions::new());
    let members = [None, Some("b"), Some("a")].map(|instance_id| Candidate {
        instance_id,
        subscription: 0,
        previous,
    });
    let problem = Problem {
        topics: vec![TopicSize {
            id: topic,
            partition_count: 3,
        }],
        subscriptions: vec![vec![0]],
        members: members.into(),
    };
    let indexes = assign(Assignor::Range, &problem).concat();
    assert!(indexes.iter().map(|it| it.index.0).eq([2, 1, 0]));
}
