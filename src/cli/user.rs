//! `corelane user`: the users who log in by SCRAM.

use std::error::Error;
use std::io::{self, BufRead, IsTerminal, Read, Write};

use clap::value_parser;
use console::Term;
use serde_json::{Map, json};

use super::Patience;
use super::consent::Consent;
use super::table::{Table, or_dash, printable};
use crate::client::Bootstrap;
use crate::client::{Client, users};
use crate::config::{Mechanism, ScramHash, Secret};
use crate::protocol::DescribedUser;
use crate::security::sasl::scram::ITERATIONS;

const PASSWORD_BYTES_MAX: usize = 4096;

/// Create, list or delete the users who log in by SCRAM, or set their passwords
///
/// A password is asked for on the terminal, or else is the first line of standard input.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    patience: Patience,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Create a user, for both SCRAM-SHA-256 and SCRAM-SHA-512
    Create(PasswordArgs),
    /// Give a user another password
    SetPassword(PasswordArgs),
    /// Show each user, with the iterations of each mechanism
    List {
        /// Print an object for each user
        #[arg(long)]
        json: bool,
    },
    /// Delete a user; its open connections last until they must log in again
    Delete {
        name: String,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Debug, clap::Args)]
struct PasswordArgs {
    name: String,
    /// More make each login slower for its client, and each guess at the password too
    #[arg(
        long,
        value_name = "N",
        default_value_t = *ITERATIONS.start(),
        value_parser = value_parser!(u32)
            .range(i64::from(*ITERATIONS.start())..=i64::from(*ITERATIONS.end()))
    )]
    iterations: u32,
}

pub fn run(args: Args, bootstrap: &Bootstrap) -> Result<(), Box<dyn Error>> {
    let client = &mut args.patience.connect(bootstrap)?;
    let (done, name) = match args.action {
        Action::List { json } => return list(client, json),
        Action::Create(args) => {
            if !users::describe(client, Some(&args.name))?.is_empty() {
                let advice = "`corelane user set-password` changes its password";
                return Err(format!("user {:?} exists; {advice}", args.name).into());
            }
            set_password(client, &args)?;
            ("created user", args.name)
        }
        Action::SetPassword(args) => {
            find(client, &args.name)?;
            set_password(client, &args)?;
            ("set the password of user", args.name)
        }
        Action::Delete { name, consent } => {
            let user = find(client, &name)?;
            consent.obtain(&format!("Delete user {name:?}?"))?;
            for credential in user.credential_infos {
                users::remove_password(client, &name, credential.mechanism)?;
            }
            ("deleted user", name)
        }
    };
    Ok(writeln!(io::stdout(), "{done} {}", printable(&name))?)
}

fn find(client: &mut Client, name: &str) -> Result<DescribedUser, Box<dyn Error>> {
    let unknown = || format!("there is no user {name:?}; `corelane user list` shows the users");
    let found = users::describe(client, Some(name))?.pop();
    Ok(found.ok_or_else(unknown)?)
}

/// Always for both mechanisms, so that a former password does not live on in one of them.
fn set_password(client: &mut Client, args: &PasswordArgs) -> Result<(), Box<dyn Error>> {
    let password = read_password()?;
    for hash in ScramHash::ALL {
        users::set_password(client, &args.name, hash, &password, args.iterations)?;
    }
    Ok(())
}

fn read_password() -> Result<Secret, Box<dyn Error>> {
    let mut password = String::new();
    if io::stdin().is_terminal() {
        password = ask("Password: ")?;
        if ask("The same again: ")? != password {
            return Err("the two passwords differ".into());
        }
    } else {
        let mut input = io::stdin().lock().take(2 * PASSWORD_BYTES_MAX as u64);
        input.read_line(&mut password)?;
    }
    match password.trim_end_matches(['\r', '\n']) {
        "" => Err("the password is empty; type it, or pipe it to standard input".into()),
        long if long.len() > PASSWORD_BYTES_MAX => {
            Err(format!("a password has at most {PASSWORD_BYTES_MAX} bytes").into())
        }
        password => Ok(Secret::new(password)),
    }
}

fn ask(prompt: &str) -> io::Result<String> {
    let mut terminals = [Term::stderr(), Term::stdout()].into_iter();
    let hidden = || io::Error::other("there is no terminal to ask for the password on");
    let terminal = terminals.find(Term::is_term).ok_or_else(hidden)?;
    terminal.write_str(prompt)?;
    terminal.read_secure_line()
}

fn list(client: &mut Client, is_json: bool) -> Result<(), Box<dyn Error>> {
    let users = users::describe(client, None)?;
    let mechanism = |hash| Mechanism::Scram(hash).name();
    let iterations = |user: &DescribedUser, hash| {
        let mut credentials = user.credential_infos.iter();
        Some(
            credentials
                .find(|it| it.mechanism == hash as i8)?
                .iterations,
        )
    };
    if is_json {
        for user in &users {
            let each = |hash| Some((mechanism(hash).into(), iterations(user, hash)?.into()));
            let each = Map::from_iter(ScramHash::ALL.into_iter().filter_map(each));
            let object = json!({"name": user.user, "iterations": each});
            writeln!(io::stdout(), "{object}")?;
        }
        return Ok(());
    }
    let rows = users.iter().map(|user| {
        let [first, second] = ScramHash::ALL.map(|hash| or_dash(iterations(user, hash)));
        [user.user.clone(), first, second]
    });
    let [first, second] = ScramHash::ALL.map(mechanism);
    let table = Table::new(["user", first, second], rows);
    Ok(write!(io::stdout(), "{table}")?)
}
