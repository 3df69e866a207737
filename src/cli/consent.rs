//! Shows a change that cannot be undone, and asks before it is made. It does not know the change.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use serde_json::Value;

use super::Result;
use super::output::say;

#[derive(Debug, clap::Args)]
pub struct Consent {
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
}

/// How a change is shown and agreed to.
#[derive(Debug, clap::Args)]
pub struct Preview {
    /// Show what would change, and stop
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub consent: Consent,
    /// Print an object for each change
    #[arg(long)]
    pub json: bool,
}

impl Consent {
    /// Like [`confirm`], but only a terminal may answer.
    pub fn obtain(&self, question: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        } else if !io::stdin().is_terminal() {
            return Err("nothing was changed: there is no terminal to ask, so add --yes".into());
        }
        confirm(question)
    }
}

impl Preview {
    pub fn show(&self, text: impl Display, objects: impl IntoIterator<Item = Value>) {
        match self.json {
            true => objects.into_iter().for_each(say),
            false => say(text),
        }
    }

    /// Standard output has only objects, if those were asked for.
    pub fn tell(&self, text: impl Display) {
        match self.json {
            true => eprintln!("{text}"),
            false => say(text),
        }
    }

    /// False for a dry run. Otherwise it asks by [`confirm`], unless `--yes` was given.
    pub fn is_accepted(&self, question: &str) -> Result<bool> {
        if !self.dry_run && !self.consent.yes {
            confirm(question)?;
        }
        Ok(!self.dry_run)
    }
}

/// Fails unless the next line of standard input says yes.
pub fn confirm(question: &str) -> Result<()> {
    require_shown(write!(io::stderr(), "{question} [y/N] "))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    match &*answer.trim().to_ascii_lowercase() {
        "y" | "yes" => Ok(()),
        _ => Err("nothing was changed; answer yes, or give --yes".into()),
    }
}

/// For output that comes before a change. A closed pipe, which otherwise ends a command with
/// success, is a failure while the change is still to come.
pub fn require_shown(written: io::Result<()>) -> Result<()> {
    written.map_err(|error| format!("nothing was changed: {error}").into())
}

#[test]
fn a_closed_pipe_before_a_change_is_a_failure() {
    let error = require_shown(Err(io::ErrorKind::BrokenPipe.into())).unwrap_err();
    assert!(!super::is_closed_pipe(&*error));
}
