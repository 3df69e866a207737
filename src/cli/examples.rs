//! The examples in each command's help. A test runs them all through the parser.

/// Those with a `*` also stand in the help of `corelane` itself.
const EXAMPLES: &str = r#"
* corelane serve
  corelane serve /etc/corelane/corelane.properties --override num.shards=4
* corelane topic create orders --partitions 6
  corelane topic create users --config cleanup.policy=compact --if-not-exists
  corelane topic create paid --config view.source=orders --config view.tags=paid
* corelane topic list
* corelane topic describe orders
  corelane topic alter orders --config retention.ms=86400000
  corelane topic alter orders --replication-factor 3
  corelane topic trim orders --before '7d ago' --dry-run
  corelane topic trim orders --before 1500 --partition 0 --yes
  corelane topic delete orders
* echo tea | corelane produce orders --key ann --header source=shop
  corelane produce orders --key-separator : orders.txt
  corelane produce images --whole logo.png
  corelane consume orders --exit --json | corelane produce copy --json --repartition
* corelane consume orders --from last:10
  corelane consume orders --from '2h ago' --exit --json
  corelane consume orders --group billing --format '%p@%o %k: %s\n'
* corelane find orders --key ann --since '1d ago'
  corelane group list
* corelane group describe billing
  corelane group reset billing --to '1h ago' --dry-run
  corelane group reset billing --to 1500 --topic orders --partition 0
  corelane group delete-offsets billing --topic orders
  corelane group delete billing
* corelane cluster status
  corelane cluster status --wait    # between the steps of a rolling restart
  corelane cluster rebalance --throttle 50MiB    # after a broker was added
  corelane cluster drain 4    # then stop node 4, and remove it
  corelane cluster remove 4
  corelane cluster elect --unclean --topic orders --partition 3
  corelane cluster upgrade --dry-run
  corelane cluster recover /var/lib/corelane --dry-run
  corelane user create ann --command-config admin.properties
  corelane user set-password ann < password.txt
  corelane user list
  corelane user delete ann
  corelane acl add --user shop --producer --topic orders
  corelane acl add --user billing --consumer --topic orders --group billing
  corelane acl list --topic orders
  corelane acl remove --user shop
  corelane bench produce --partitions 8 --record-bytes 1KiB --duration 30
  corelane bench produce --rate 50000 --read-back
  corelane bench consume --json
* corelane doctor
  corelane doctor /etc/corelane/corelane.properties
  corelane dump corelane-data/orders-0/00000000000000000000.log
  corelane verify /var/lib/corelane
  corelane import-kafka /var/lib/kafka --kafka-config server.properties --dry-run
  corelane completions bash > ~/.local/share/bash-completion/completions/corelane
  corelane man | man --local-file -
  corelane man /usr/local/share/man/man1
"#;

/// Gives `command`, which is typed as `path`, and those below it their examples.
pub fn add(command: clap::Command, path: &str) -> clap::Command {
    let is_root = !path.contains(' ');
    let own = EXAMPLES.lines().filter(|line| match is_root {
        true => line.starts_with('*'),
        false => format!("{} ", invocation(line)).starts_with(&format!("{path} ")),
    });
    let text = String::from_iter(own.map(|line| format!("\n  {}", &line[2..])));
    let below = |it: clap::Command| {
        let path = format!("{path} {}", it.get_name());
        add(it, &path)
    };
    (command.after_help(format!("Examples:{text}"))).mut_subcommands(below)
}

/// The last use of `corelane` in a line, up to where the shell takes over.
fn invocation(line: &str) -> &str {
    let rest = (line.split("| ").map(|it| it.trim_start_matches(['*', ' '])))
        .filter(|it| it.starts_with("corelane "))
        .last()
        .unwrap_or_default();
    rest.split(['<', '>', '#']).next().unwrap_or(rest).trim()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::definition;

    #[test]
    fn every_example_parses() {
        for line in EXAMPLES.lines().skip(1) {
            let parsed = definition().try_get_matches_from(shlex::split(invocation(line)).unwrap());
            assert!(parsed.is_ok(), "{line}: {}", parsed.unwrap_err());
        }
    }

    #[test]
    fn every_command_has_an_example() {
        let mut commands = vec![definition()];
        while let Some(command) = commands.pop() {
            let examples = command.get_after_help().unwrap().to_string();
            assert!(examples.contains("corelane "), "{}", command.get_name());
            commands.extend(command.get_subcommands().cloned());
        }
    }
}
