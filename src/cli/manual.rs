//! `corelane completions` and `corelane man`, both made from the definition of the arguments.

use std::error::Error;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use clap_complete::Shell;

/// Print a script with which a shell completes these commands
#[derive(Debug, clap::Args)]
pub struct CompletionsArgs {
    shell: Shell,
}

/// Print the man page, or write one for each command
#[derive(Debug, clap::Args)]
pub struct ManArgs {
    /// Where to write corelane.1, corelane-topic.1 and so on
    #[arg(value_name = "DIR")]
    directory: Option<PathBuf>,
}

pub fn completions(
    args: CompletionsArgs,
    mut command: clap::Command,
) -> Result<(), Box<dyn Error>> {
    // The generator would panic at a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "corelane", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

pub fn man(args: ManArgs, command: clap::Command) -> Result<(), Box<dyn Error>> {
    let Some(directory) = args.directory else {
        return Ok(clap_mangen::Man::new(command).render(&mut io::stdout())?);
    };
    let written =
        fs::create_dir_all(&directory).and_then(|()| clap_mangen::generate_to(command, &directory));
    Ok(written.map_err(|error| format!("cannot write into {}: {error}", directory.display()))?)
}
