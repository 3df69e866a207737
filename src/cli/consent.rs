//! Asks before a change that cannot be undone.

use std::error::Error;
use std::io::{self, IsTerminal, Write};

#[derive(Debug, clap::Args)]
pub struct Consent {
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
}

impl Consent {
    pub fn obtain(&self, question: &str) -> Result<(), Box<dyn Error>> {
        if self.yes {
            return Ok(());
        } else if !io::stdin().is_terminal() {
            return Err("nothing was changed: there is no terminal to ask, so add --yes".into());
        }
        write!(io::stderr(), "{question} [y/N] ")?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        match &*answer.trim().to_ascii_lowercase() {
            "y" | "yes" => Ok(()),
            _ => Err("nothing was changed".into()),
        }
    }
}
