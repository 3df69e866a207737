//! The listening sockets, whose connections are dealt to the shards in turn.
//!
//! One socket for each listener, instead of one for each shard with `SO_REUSEPORT`, spreads few
//! connections evenly, and makes a second broker on the same port fail instead of sharing it.

use std::fmt;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_channel::oneshot;
use futures_lite::future::or;
use futures_util::future::join_all;

use super::admission::Admission;
use super::{ServeError, connection};
use crate::broker::Node;
use crate::client::Dialer;
use crate::config::{Address, ClientAuth, Config, HttpListener, Listener};
use crate::metadata::Endpoint;
use crate::quorum::{Gate, Network};
use crate::runtime::net::{self, Acceptor};
use crate::runtime::{self, Executor, time};
use crate::security::tls::Keyring;
use crate::security::{FailureLog, sasl};

/// A killed process keeps its port until the kernel has torn down its rings.
const BIND_PATIENCE: Duration = Duration::from_secs(3);
const BIND_RETRY: Duration = Duration::from_millis(20);
const REFUSAL_WARNING_INTERVAL: Duration = Duration::from_secs(60);
const ACCEPT_RETRY: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot listen on {host}:{port}: {source}; {} in {setting}",
    advice(source)
)]
pub struct ListenError {
    setting: &'static str,
    host: String,
    port: u16,
    source: io::Error,
}

pub struct Listeners(Vec<Bound>);

struct Bound {
    socket: TcpListener,
    address: SocketAddr,
    endpoint: Endpoint,
}

/// Closes the listeners when it is dropped.
pub struct Accepting {
    _stop: oneshot::Sender<()>,
}

impl Listeners {
    /// Clients that connect from now on wait in the kernel's queue until [`Listeners::accept`].
    pub fn bind(config: &Config) -> Result<Self, ListenError> {
        let bound = config.listeners.iter().map(|it| bind(it, config));
        Result::from_iter(bound).map(Self)
    }

    pub fn endpoints(&self) -> Vec<Endpoint> {
        self.0.iter().map(|bound| bound.endpoint.clone()).collect()
    }

    pub fn accept(self, control: &Executor, node: &Arc<Node>, connections_max: usize) -> Accepting {
        let (stop, stopped) = oneshot::channel();
        let (node, places) = (node.clone(), Admission::new(connections_max));
        control.submit(move || {
            runtime::spawn(async move {
                let all = async {
                    drop(
                        join_all(self.0.into_iter().map(|bound| deal(bound, &node, &places))).await,
                    )
                };
                or(async { stopped.await.unwrap_or_default() }, all).await;
            });
        });
        Accepting { _stop: stop }
    }
}

impl fmt::Display for Listeners {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return formatter.write_str("the controller listener");
        }
        let each = self
            .0
            .iter()
            .map(|bound| format!("{}://{}", bound.endpoint.listener, bound.address));
        formatter.write_str(&each.collect::<Vec<_>>().join(", "))
    }
}

/// Opens the listener for the quorum, if the node has one.
pub fn for_quorum(config: &Config, keyring: &Keyring) -> Result<Network, ServeError> {
    let open = |listener: &Listener| {
        let Bound { socket, .. } = bind(listener, config)?;
        let Listener {
            name, host, port, ..
        } = listener;
        tracing::info!("the quorum's listener is {name}://{host}:{port}");
        let logins = config.logins.get(name).map(|it| sasl::Gate::open(name, it));
        let gate = Gate {
            tls: keyring.get(name).cloned(),
            logins: logins.transpose()?,
            authorization: config.authorization.clone(),
            failures: FailureLog::default(),
        };
        Ok::<_, ServeError>((socket, gate))
    };
    Ok(Network {
        dialer: Dialer::along(&config.transport.to_controllers, keyring),
        listener: (config.role.controller_listener.as_ref().map(open)).transpose()?,
    })
}

/// Opens `http.listener`, unless that is turned off.
pub fn bind_http(config: &Config) -> Result<Option<TcpListener>, ListenError> {
    let Some(HttpListener { address, has_tls }) = &config.http_listener else {
        return Ok(None);
    };
    let Address { host, port } = address;
    let host = if host.is_empty() { "0.0.0.0" } else { host };
    let socket = open(host, *port, config).and_then(|socket| {
        let address = socket.local_addr()?;
        let scheme = if *has_tls { "https" } else { "http" };
        tracing::info!("the console, the API and the metrics are at {scheme}://{address}");
        match (
            address.ip().to_canonical().is_loopback(),
            config.requires_login(),
        ) {
            (false, false) => tracing::warn!(
                "http.listener is open beyond loopback, and lets anyone read and change topics \
                 without a login; it asks for one once a listener does"
            ),
            (false, true) if !has_tls => tracing::warn!(
                "http.listener is open beyond loopback, and takes passwords in the clear; put \
                 https:// before its address"
            ),
            _ => {}
        }
        Ok(Some(socket))
    });
    socket.map_err(|source| ListenError {
        setting: "http.listener",
        host: host.into(),
        port: *port,
        source,
    })
}

fn open(host: &str, port: u16, config: &Config) -> io::Result<TcpListener> {
    let mut addresses = (host, port).to_socket_addrs()?.collect::<Vec<_>>();
    // As Java does, for a name such as localhost that has both kinds.
    addresses.sort_by_key(SocketAddr::is_ipv6);
    let address = *addresses.first().ok_or(ErrorKind::AddrNotAvailable)?;
    let deadline = Instant::now() + BIND_PATIENCE;
    loop {
        match net::listen(
            address,
            config.socket_send_buffer_bytes,
            config.socket_receive_buffer_bytes,
        ) {
            Err(error) if error.kind() == ErrorKind::AddrInUse && Instant::now() < deadline => {
                std::thread::sleep(BIND_RETRY);
            }
            result => return result,
        }
    }
}

fn bind(listener: &Listener, config: &Config) -> Result<Bound, ListenError> {
    let socket = open(&listener.host, listener.port, config);
    let bound = socket.and_then(|socket| Ok((socket.local_addr()?, socket)));
    let (address, socket) = bound.map_err(|source| ListenError {
        setting: "listeners",
        host: listener.host.clone(),
        port: listener.port,
        source,
    })?;
    if is_open_to_all(listener, address, config) {
        tracing::warn!(
            "the listener {} is open beyond loopback, on {address}, and lets in anyone without a \
             login; give it SASL, or TLS with ssl.client.auth=required",
            listener.name
        );
    }
    let endpoint = Endpoint {
        listener: listener.name.clone(),
        host: listener.advertised_host.clone(),
        port: listener.advertised_port.unwrap_or(address.port()),
    };
    Ok(Bound {
        socket,
        address,
        endpoint,
    })
}

fn is_open_to_all(listener: &Listener, address: SocketAddr, config: &Config) -> bool {
    let tls = (config.transport.tls.iter()).find(|tls| tls.listener == listener.name);
    let needs_certificate = tls.is_some_and(|it| it.given().client_auth == ClientAuth::Required);
    !(address.ip().to_canonical().is_loopback()
        || listener.protocol.has_sasl()
        || needs_certificate)
}

fn advice(error: &io::Error) -> &'static str {
    match error.kind() {
        ErrorKind::AddrInUse => "stop the process that has this port, or choose another",
        ErrorKind::PermissionDenied => "choose a port above 1023",
        _ => "name an address of this host",
    }
}

async fn deal(bound: Bound, node: &Node, places: &Admission) {
    let mut quiet_until = Instant::now();
    let listener: Arc<str> = bound.endpoint.listener.into();
    let role = &node.config.role;
    let serves_peers = *listener == role.peer_listener && !role.is_alone();
    let acceptor = Acceptor::new(bound.socket).unwrap_or_else(|error| runtime::halt(error));
    for shard in node.shards.iter().cycle() {
        match acceptor.accept().await {
            Ok((stream, peer)) => {
                let listener = listener.clone();
                let place = places.admit(peer.ip(), &node.live_config().connections);
                if let Err(limit) = place
                    && Instant::now() >= quiet_until
                {
                    quiet_until = Instant::now() + REFUSAL_WARNING_INTERVAL;
                    tracing::warn!("refusing connections, first from {peer}: raise {limit}");
                }
                let on_trial = || serves_peers.then(|| places.admit_on_trial()).flatten();
                if let Some(place) = place.ok().or_else(on_trial) {
                    shard.submit(move || connection::start(stream, peer, listener, place));
                }
            }
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::warn!("cannot accept a connection on {}: {error}", bound.address);
                time::sleep(ACCEPT_RETRY).await;
            }
        }
        runtime::yield_if_needed().await;
    }
}

#[test]
fn a_listener_is_open_to_all_beyond_loopback_unless_it_asks_who_is_there() {
    for (protocol, client_auth, address, is_open) in [
        ("PLAINTEXT", "required", "0.0.0.0:1", true),
        ("PLAINTEXT", "none", "127.0.0.2:1", false),
        ("PLAINTEXT", "none", "[::1]:1", false),
        ("SSL", "requested", "192.0.2.1:1", true),
        ("SSL", "required", "192.0.2.1:1", false),
        ("SASL_PLAINTEXT", "none", "[::]:1", false),
    ] {
        let settings = [
            format!("listeners={protocol}://{address}"),
            format!("ssl.client.auth={client_auth}"),
            "sasl.enabled.mechanisms=SCRAM-SHA-256".into(),
        ];
        let (config, _) = Config::load(None, &settings).unwrap();
        let found = is_open_to_all(&config.listeners[0], address.parse().unwrap(), &config);
        assert_eq!(found, is_open, "{settings:?}");
    }
}
