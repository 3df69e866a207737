//! Our parsers, as targets for `tests/fuzz/run`. Each is in a `fuzzing.rs` beside what it
//! tests. `cargo test` gives them seeded mutations of their samples.

pub use crate::types::fuzzing::Target;

pub fn targets() -> Vec<Target> {
    [
        crate::config::fuzzing::TARGETS,
        crate::controller::fuzzing::TARGETS,
        crate::coordinator::fuzzing::TARGETS,
        crate::delay::fuzzing::TARGETS,
        crate::filter::fuzzing::TARGETS,
        crate::import::fuzzing::TARGETS,
        crate::metadata::fuzzing::TARGETS,
        crate::operator::fuzzing::TARGETS,
        crate::protocol::fuzzing::TARGETS,
        crate::quorum::fuzzing::TARGETS,
        crate::record::fuzzing::TARGETS,
        crate::replication::fuzzing::TARGETS,
        crate::security::sasl::fuzzing::TARGETS,
        crate::security::tls::fuzzing::TARGETS,
        crate::storage::fuzzing::TARGETS,
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use crate::types::seed::for_each_seed;

    fn mutate(random: &mut Rng, input: &mut Vec<u8>) {
        let start = random.usize(..=input.len());
        let end = random.usize(start..=input.len().min(start + 8));
        match random.u8(..5) {
            0 => input[start..end].fill_with(|| random.u8(..)),
            1 => input[start..end].fill(random.choice([0, 1, 0x7f, 0x80, 0xff]).unwrap()),
            2 => drop(input.drain(start..end)),
            3 => drop(input.splice(start..start, input[start..end].to_vec())),
            _ => input.truncate(end),
        }
    }

    #[test]
    fn no_parser_panics_at_its_samples_or_at_their_mutations() {
        for target in super::targets() {
            println!("{}", target.name);
            for_each_seed(60, |seed| {
                let random = &mut Rng::with_seed(seed);
                let mut input = (target.sample)(random);
                for _ in 0..5 {
                    (target.run)(&input);
                    mutate(random, &mut input);
                }
            });
        }
    }
}
