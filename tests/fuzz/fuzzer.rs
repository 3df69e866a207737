//! libFuzzer's entry points, for the target that `CORELANE_FUZZ_TARGET` names. `run` builds this.

#![cfg_attr(fuzzing, no_main)]

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs, process};

use corelane::fuzzing::{Target, targets};

const SAMPLES: u64 = 300;

/// Without a name, it lists the targets. Otherwise it adds samples to `CORELANE_FUZZ_CORPUS`.
static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let Ok(name) = env::var("CORELANE_FUZZ_TARGET") else {
        targets().iter().for_each(|it| println!("{}", it.name));
        process::exit(0);
    };
    let target = targets().into_iter().find(|it| it.name == name);
    let target = target.unwrap_or_else(|| panic!("there is no target {name}"));
    if let Some(corpus) = env::var_os("CORELANE_FUZZ_CORPUS") {
        for seed in 0..SAMPLES {
            let sample = (target.sample)(&mut fastrand::Rng::with_seed(seed));
            let path = Path::new(&corpus).join(format!("sample-{seed}"));
            fs::write(path, sample).expect("the corpus is a folder");
        }
    }
    target
});

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(
    init: { LazyLock::force(&TARGET); },
    |input: &[u8]| (TARGET.run)(input)
);

/// Without libFuzzer, it runs the target on each file that it is given.
#[cfg(not(fuzzing))]
fn main() -> std::io::Result<()> {
    let run = TARGET.run;
    (env::args_os().skip(1)).try_for_each(|path| fs::read(path).map(|input| run(&input)))
}
