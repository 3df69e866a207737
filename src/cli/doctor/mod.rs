//! `corelane doctor`: whether this host can run a broker well, and what to change if not.
//!
//! It changes no setting. All that it writes is one small file in each data directory, for a moment.

mod disk;
mod host;

use serde_json::json;

use super::Result;
use super::output::say;
use super::settings::Settings;
use super::table::printable;

const INSTALLED_SETTINGS: &str = "/etc/corelane/corelane.properties";

/// Check the kernel, limits, disks and CPU settings, and print the fix for each finding
///
/// Run it as the broker's user. It exits with 3 if a broker would not start, or could lose records.
/// Given no settings, it reads /etc/corelane/corelane.properties if that exists.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    settings: Settings,
    /// Print an object for each check
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    Ok,
    /// The broker runs, but slower or with less room than it could.
    Warning,
    Failure,
}

#[derive(Debug)]
struct Finding {
    check: &'static str,
    verdict: Verdict,
    found: String,
    fix: Option<String>,
}

impl Finding {
    fn new(check: &'static str, found: impl Into<String>) -> Self {
        Self {
            check,
            verdict: Verdict::Ok,
            found: found.into(),
            fix: None,
        }
    }

    fn warn_if(self, is_poor: bool, fix: impl Into<String>) -> Self {
        self.judge(is_poor, Verdict::Warning, fix.into())
    }

    fn fail_if(self, is_bad: bool, fix: impl Into<String>) -> Self {
        self.judge(is_bad, Verdict::Failure, fix.into())
    }

    /// The first verdict that applies stands.
    fn judge(mut self, applies: bool, verdict: Verdict, fix: String) -> Self {
        if applies && self.verdict == Verdict::Ok {
            (self.verdict, self.fix) = (verdict, Some(fix));
        }
        self
    }
}

/// Says whether nothing failed.
pub fn run(args: Args) -> Result<bool> {
    let (mut config, warnings) = args.settings.or_file(INSTALLED_SETTINGS).load()?;
    config.make_paths_absolute()?;
    let settings = warnings.iter().map(|warning| {
        Finding::new("settings", warning.to_string()).warn_if(true, "correct or remove the setting")
    });
    let disks = config
        .locked_directories()
        .into_iter()
        .flat_map(|it| disk::check(&it));
    let mut verdicts = Vec::new();
    for finding in settings.chain(host::check()).chain(disks) {
        show(&finding, args.json);
        verdicts.push(finding.verdict);
    }
    let count = |verdict| verdicts.iter().filter(|it| **it == verdict).count();
    let (failures, warnings) = (count(Verdict::Failure), count(Verdict::Warning));
    if !args.json {
        say(format_args!(
            "\n{failures} failure(s), {warnings} warning(s)"
        ));
    }
    Ok(failures == 0)
}

fn show(finding: &Finding, is_json: bool) {
    let Finding {
        check, found, fix, ..
    } = finding;
    let verdict = match finding.verdict {
        Verdict::Ok => "ok",
        Verdict::Warning => "warning",
        Verdict::Failure => "failure",
    };
    if is_json {
        return say(json!({"check": check, "verdict": verdict, "found": found, "fix": fix}));
    }
    say(format_args!("{verdict:8} {check:14} {}", printable(found)));
    if let Some(fix) = fix {
        say(format_args!("{:>23} {}", "fix:", printable(fix)));
    }
}
