//! Properties files, the values of settings, JAAS lines and the rules for principals.

use std::sync::LazyLock;

use super::jaas::Jaas;
use super::syntax::Syntax;
use super::{Config, Dynamic, GroupConfig, LiveConfig, Overrides, ReplicationRates, topic};
use super::{TokenRules, broker, principal_rules, properties};
use crate::types::fuzzing::{Target, one_of};

pub const TARGETS: &[Target] = &[
    Target {
        name: "properties",
        run: |input| drop(properties::parse(input)),
        sample: |random| {
            let samples = [
                "# note\na=1\nb : two \\\n  lines\n!c\nd\\ e\\u00e9\\ud83d\\ude00\t\\t\r\n",
                "\u{feff}log.dirs=/a,/b\n",
            ];
            one_of(random, &samples)
        },
    },
    Target {
        name: "settings",
        // Loading only reads the values: it opens nothing that they name.
        run: |input| {
            let text = String::from_utf8_lossy(input);
            let overrides = Vec::from_iter(text.lines().map(String::from));
            drop(Config::load(None, &overrides).map_err(|error| error.to_string()));
        },
        sample: |random| {
            let samples = [
                "listeners=A://[::1]:1,B://:2\nlistener.security.protocol.map=A:PLAINTEXT,B:SSL",
                "process.roles=broker,controller\ncontroller.quorum.voters=1@localhost:9093",
                "max.connections.per.ip.overrides=127.0.0.1:5\ntopic.partition.count.map=t:3",
                "log.retention.hours=1\nsuper.users=User:a;User:b",
            ];
            let settings = Vec::from_iter(broker::all_settings());
            let setting = settings[random.usize(..settings.len())];
            let line = format!("{}={}\n", setting.name, setting.default);
            [line.into(), one_of(random, &samples)].concat()
        },
    },
    Target {
        name: "live-settings",
        run: change_settings,
        sample: |random| {
            let settings = Vec::from_iter(topic::all_settings().chain(broker::all_settings()));
            let setting = settings[random.usize(..settings.len())];
            let samples = [
                &format!("{}={}", setting.name, setting.default),
                "leader.replication.throttled.replicas=0:1,1:2\ncleanup.policy=compact,delete",
                "max.connections.per.ip.overrides=127.0.0.1:5\nlog.retention.ms=1",
                "consumer.session.timeout.ms=50000",
            ];
            one_of(random, &samples)
        },
    },
    Target {
        name: "jaas",
        run: |input| drop(Jaas::parse(&String::from_utf8_lossy(input))),
        sample: |random| {
            let samples = [
                r#"org.example.PlainLoginModule required username="a" user_b='c\"\n\101';"#,
                "/* note */ Module optional a=b // more\n c=\"\";",
            ];
            one_of(random, &samples)
        },
    },
    Target {
        name: "principal-rules",
        run: |input| {
            let text = String::from_utf8_lossy(input);
            let (rules, subject) = text.split_once('\n').unwrap_or((&text, ""));
            drop(
                principal_rules::RULES
                    .parse(rules)
                    .map(|it| it.apply(subject)),
            );
        },
        sample: |random| {
            let samples = [
                "RULE:^CN=(.*?),OU=(.*)$/$1@$2/L, DEFAULT\nCN=Alice,OU=Sales",
                "RULE:a\\/(?<name>b)/${name}\\$\\//U\na/b",
            ];
            one_of(random, &samples)
        },
    },
];

/// What a request may give a topic, a group or a broker must then be usable.
fn change_settings(input: &[u8]) {
    static CONFIG: LazyLock<Config> = LazyLock::new(Config::default);
    let (text, none) = (String::from_utf8_lossy(input), Overrides::new());
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    let settings = Overrides::from_iter(pairs.map(|(name, it)| (name.into(), it.into())));
    let (own, shared) = (&settings, &none);
    if CONFIG.topic_defaults.validate(own).is_ok() {
        CONFIG.topic_defaults.resolve(own);
    }
    if GroupConfig::validate(&CONFIG, own).is_ok() {
        GroupConfig::resolve(&CONFIG, own);
    }
    if LiveConfig::validate(&CONFIG, Dynamic { own, shared }).is_ok() {
        let live = LiveConfig::new(&CONFIG, Dynamic { own, shared });
        live.topic_defaults.resolve(&none);
        ReplicationRates::new(&CONFIG, Dynamic { own, shared });
    }
}

pub fn default_token_rules() -> TokenRules {
    TokenRules::read(|_| None)
}
