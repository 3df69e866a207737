//! Moves the commit log, the checkpoint and the abort file about, with crashes on the way.

use fastrand::Rng;

use super::node::Setup;
use crate::config::Config;
use crate::runtime::disk;
use crate::runtime::sim::Simulation;
use crate::storage::Directories;
use crate::types::seed::for_each_seed;

#[test]
fn a_move_that_is_cut_short_anywhere_can_be_taken_again() {
    for_each_seed(200, |seed| {
        let (simulation, mut rng) = (Simulation::new(seed), Rng::with_seed(seed));
        let checkpoint = simulation.run(async {
            let setup = Setup::default();
            setup.mount().await;
            for other in ["/0", "/1", "/2"] {
                disk::create_folder(other.as_ref()).await.unwrap();
            }
            setup.start().await.unwrap().stop().await;
            disk::read_file("/a/checkpoint".as_ref()).await.unwrap()
        });
        assert!(checkpoint.is_some());
        simulation.disk().sync_everything();

        for _ in 0..4 {
            let mut place = |name| rng.bool().then(|| format!("/{}{name}", rng.u8(..3)).into());
            let config = Config {
                commitlog_dir: place(""),
                checkpoint_file: place("/point"),
                abort_file: place("/running"),
                ..Setup::default().config()
            };
            for _ in 0..rng.usize(..3) {
                let config = config.clone();
                let open = async move { drop(Directories::open(&config).await.unwrap()) };
                simulation.run_for(rng.u64(..60), open);
                if rng.bool() {
                    simulation.disk().cut_power();
                }
            }
            let found = simulation.run(async move {
                let directories = Directories::open(&config).await.unwrap();
                directories.close().await.unwrap();
                disk::read_file(directories.checkpoint()).await.unwrap()
            });
            assert_eq!(found, checkpoint);
            simulation.disk().cut_power();
        }
    });
}
