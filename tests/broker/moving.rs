//! A producer's connection moves to the shard that owns its partition, and its client cannot tell.

use std::thread::sleep;
use std::time::Duration;

use kafka_protocol::messages::ProduceRequest;

use crate::acls::AUTHORIZER;
use crate::support::batches::batch;
use crate::support::http::WITH_HTTP;
use crate::support::metrics::{scrape, sum};
use crate::support::tls::Authority;
use crate::support::{Broker, OK, requests, wait_until};

const IN_FLIGHT: i64 = 8;

/// Writes to one partition after another, until the connection has moved twice. `exchange` sends
/// all its requests before it reads, and gives the offsets.
fn write_until_moved(broker: &Broker, mut exchange: impl FnMut(Vec<ProduceRequest>) -> Vec<i64>) {
    let moves = || sum(&scrape(broker), "connection_moves_total", "");
    let mut end_offsets = [0; 3];
    let mut write = |partition: usize| {
        let request = |_| requests::produce("t", [(partition as i32, batch(&["v"]))]);
        let expected = end_offsets[partition]..end_offsets[partition] + IN_FLIGHT;
        end_offsets[partition] = expected.end;
        let offsets = exchange(expected.clone().map(request).collect());
        assert_eq!(offsets, Vec::from_iter(expected));
    };
    let mut rounds = 0;
    wait_until("the connection has moved twice", || {
        // Each partition has a shard of its own, and the connection may begin on any.
        write(rounds / 60 % 3);
        rounds += 1;
        // A busy shard takes no guests.
        sleep(Duration::from_millis(40));
        moves() >= 2.0
    });
    write(0);
}

#[test]
fn a_connection_that_moves_keeps_its_order_and_its_login() {
    let settings = [
        WITH_HTTP,
        AUTHORIZER,
        "super.users=User:pat",
        "connections.max.reauth.ms=600000",
    ];
    let broker = Broker::with_logins(&settings);
    let mut client = broker.stranger();
    assert_eq!(client.log_in_by_plain("pat", "hush-pat").error_code, OK);
    client.create("t", 3, &[]);
    write_until_moved(&broker, |requests| {
        let sent = Vec::from_iter(requests.iter().map(|request| client.send(12, request)));
        let answers = sent.into_iter().map(|sent| client.receive(sent));
        Vec::from_iter(answers.map(|it| it.responses[0].partition_responses[0].base_offset))
    });
    assert_eq!(client.log_in_by_plain("pat", "hush-pat").error_code, OK);
}

#[test]
fn a_connection_that_moves_keeps_its_tls_session_and_its_certificate() {
    let authority = Authority::new();
    let mut broker = Broker::new(&[
        WITH_HTTP,
        AUTHORIZER,
        "super.users=User:CN=ann",
        "listeners=SSL://127.0.0.1:0",
        "ssl.client.auth=required",
    ]);
    for setting in authority.settings("broker", &["127.0.0.1"]) {
        broker.set(&setting);
    }
    broker.start();
    let ann = authority.write("ann", &authority.issue("ann", &[]));
    let mut client = authority.connect(&broker.address(), Some(&ann));
    client.call(7, &requests::create("t", 3, &[])).unwrap();
    write_until_moved(&broker, |requests| {
        for request in &requests {
            client.send(12, request).unwrap();
        }
        let answers = (requests.iter()).map(|_| client.receive::<ProduceRequest>(12).unwrap());
        Vec::from_iter(answers.map(|it| it.responses[0].partition_responses[0].base_offset))
    });
}
