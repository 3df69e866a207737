//! The settings that place a node in a network and a cluster.
//!
//! A node that was meant as one of several must not quietly become a cluster of its own, so whatever
//! leaves that in doubt stops the start.

use super::ConfigError;
use super::given::Given;
use super::listener::{
    self, Address, Listener, NamedAddress, SecurityProtocol, parse_mapping, parse_name,
};
use super::syntax::{List, NODE_ID, OneOf, Optional, Parsed, Required, Syntax};
use super::table::settings;
use crate::types::NodeId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Job {
    Broker,
    Controller,
}

/// What a node does in its cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Role {
    pub is_broker: bool,
    pub is_controller: bool,
    /// Never empty. A node that lists none is its own only voter.
    pub voters: Vec<Voter>,
    pub controller_listener: Option<Listener>,
    /// The name of the listener that other brokers use.
    pub peer_listener: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Voter {
    pub id: NodeId,
    /// The host is empty for a node that has no controller listener, and so is alone.
    pub address: Address,
}

const JOBS: OneOf<Job> = OneOf(&[("broker", Job::Broker), ("controller", Job::Controller)]);
const LISTENERS: List<Parsed<NamedAddress>> = List(Parsed(NamedAddress::parse, "NAME://HOST:PORT"));
const PEER_LISTENER: &str = "inter.broker.listener.name";
const PEER_PROTOCOL: &str = "security.inter.broker.protocol";
const VOTERS: &str = "controller.quorum.voters";

settings! {
    pub struct Node from SETTINGS {
        /// The addresses to listen on. An empty host means every IPv4 interface, and with port 0
        /// the kernel picks a port. Without `NAME://` the name is `PLAINTEXT`.
        listeners: Vec<NamedAddress> = "listeners",
            default "PLAINTEXT://127.0.0.1:9092", Required(LISTENERS);

        /// The address that the clients of each listener are told to connect to. A listener that
        /// is not named here tells them its own address, or the host's name if it listens on every
        /// interface.
        advertised_listeners: Vec<NamedAddress> = "advertised.listeners", default "", LISTENERS;

        /// The protocol of each listener whose name is not itself a protocol. That is
        /// `PLAINTEXT`, `SSL`, `SASL_PLAINTEXT` or `SASL_SSL`; for a controller listener the first,
        /// unless it is given.
        protocols: Vec<(String, SecurityProtocol)> = "listener.security.protocol.map",
            default "", List(Parsed(parse_mapping, "NAME:PROTOCOL"));

        /// The listener that brokers replicate through. If it is not set, the first that serves
        /// clients.
        peer_listener: Option<String> = "inter.broker.listener.name",
            default "", Optional(Parsed(parse_name, "a listener's name"));

        /// Another way to choose that listener: the one that has this protocol's name.
        peer_protocol: Option<SecurityProtocol> = "security.inter.broker.protocol",
            default "", Optional(Parsed(SecurityProtocol::parse, SecurityProtocol::EXPECTED));

        /// The listeners meant for the quorum. A controller opens the first that it has.
        controller_listener_names: Vec<String> = "controller.listener.names",
            default "", List(Parsed(parse_name, "a listener's name"));

        /// What this node does: a broker holds partitions, and a controller votes in the quorum.
        jobs: Vec<Job> = "process.roles", default "broker,controller", List(JOBS);

        /// The controllers: one, three or five. If it is not set, this node alone. See
        /// [Cluster](cluster.md).
        voters: Vec<Voter> = "controller.quorum.voters",
            default "", List(Parsed(parse_voter, "ID@HOST:PORT"));

        /// Without `controller.quorum.voters`, it may name only this node's own controller
        /// listener. It has no other effect.
        bootstrap_servers: Vec<Address> = "controller.quorum.bootstrap.servers",
            default "", List(Parsed(Address::parse, "HOST:PORT"));
    }
}

fn parse_voter(text: &str) -> Option<Voter> {
    let (id, address) = text.split_once('@')?;
    Some(Voter {
        id: NODE_ID.parse(id)?,
        address: Address::parse(address).filter(|it| !it.host.is_empty() && it.port != 0)?,
    })
}

impl Role {
    /// Where the others reach the node `id`, if it is a controller that they can reach.
    pub fn controller_address(&self, id: NodeId) -> Option<&Address> {
        let address = &self.voters.iter().find(|voter| voter.id == id)?.address;
        (!address.host.is_empty()).then_some(address)
    }

    /// Whether no other node can be in its cluster.
    pub fn is_alone(&self) -> bool {
        self.is_own_quorum() && self.controller_listener.is_none()
    }

    /// Whether the node may found a quorum without hearing from another.
    pub fn is_own_quorum(&self) -> bool {
        self.is_controller && self.voters.len() == 1
    }
}

impl Node {
    pub fn protocol_of(&self, listener: &str) -> Option<SecurityProtocol> {
        let mapped = self.protocols.iter().rfind(|(name, _)| name == listener);
        let is_for_quorum = (self.controller_listener_names.iter()).any(|name| name == listener);
        (mapped.map(|(_, protocol)| *protocol))
            .or(SecurityProtocol::parse(listener))
            .or(is_for_quorum.then_some(SecurityProtocol::Plaintext))
    }

    /// The node's role, and the listeners that serve clients.
    pub fn role(
        &self,
        id: NodeId,
        host_name: &str,
        given: &Given,
    ) -> Result<(Role, Vec<Listener>), ConfigError> {
        let refuse = |name, problem: &str| Err(given.bad_value(name, problem.to_owned()));
        if (given.get("broker.id")).is_some_and(|text| NODE_ID.parse(text) != Some(id)) {
            return refuse("broker.id", &format!("must equal node.id, which is {id}"));
        }
        let does = |job| self.jobs.is_empty() || self.jobs.contains(&job);
        let (is_broker, is_controller) = (does(Job::Broker), does(Job::Controller));
        let is_for_quorum = |name: &String| self.controller_listener_names.contains(name);
        if is_broker && self.listeners.iter().all(|it| is_for_quorum(&it.name)) {
            let problem = "every one is in controller.listener.names, so none serves clients";
            return refuse("listeners", problem);
        }
        let (for_quorum, for_clients): (Vec<_>, Vec<_>) =
            listener::resolve(self, host_name, given)?
                .into_iter()
                .partition(|it| is_for_quorum(&it.name));
        let controller_listener = for_quorum.into_iter().next();
        if let Some(problem) = self.check_voters(id, is_controller) {
            return refuse(VOTERS, &problem);
        }
        let is_own = |server: &Address| self.is_own_controller(server, host_name);
        if self.voters.is_empty() && !self.bootstrap_servers.iter().all(is_own) {
            let problem = format!("it names another node; list the controllers in {VOTERS}");
            return refuse("controller.quorum.bootstrap.servers", &problem);
        }
        if !is_broker && !for_clients.is_empty() {
            let problem = "a node that is no broker has only those in controller.listener.names";
            return refuse("listeners", problem);
        } else if !is_controller && controller_listener.is_some() {
            let problem = "a node that is no controller has none of controller.listener.names";
            return refuse("listeners", problem);
        } else if is_controller && self.voters.len() > 1 && controller_listener.is_none() {
            let problem = "a controller needs one that controller.listener.names names";
            return refuse("listeners", problem);
        }
        let peer_listener = self.choose_peer_listener(&for_clients, is_broker, given)?;
        let voters = match self.voters.is_empty() {
            true => vec![alone(id, controller_listener.as_ref())],
            false => self.voters.clone(),
        };
        let role = Role {
            is_broker,
            is_controller,
            voters,
            controller_listener,
            peer_listener,
        };
        Ok((role, for_clients))
    }

    /// The name of the listener that other brokers use.
    fn choose_peer_listener(
        &self,
        for_clients: &[Listener],
        is_broker: bool,
        given: &Given,
    ) -> Result<String, ConfigError> {
        let (setting, name) = match (&self.peer_listener, self.peer_protocol) {
            (None, None) => {
                return Ok(for_clients
                    .first()
                    .map_or(String::new(), |it| it.name.clone()));
            }
            (None, Some(protocol)) => (PEER_PROTOCOL, protocol.name()),
            (Some(name), Some(protocol)) if self.protocol_of(name) != Some(protocol) => {
                let problem = format!("{PEER_LISTENER} has another protocol");
                return Err(given.bad_value(PEER_PROTOCOL, problem));
            }
            (Some(name), _) => (PEER_LISTENER, name.as_str()),
        };
        if is_broker && !for_clients.iter().any(|listener| listener.name == name) {
            let problem = "listeners has none of that name that serves clients";
            return Err(given.bad_value(setting, problem));
        }
        Ok(name.into())
    }

    /// What is wrong with `controller.quorum.voters`, if anything.
    fn check_voters(&self, id: NodeId, is_controller: bool) -> Option<String> {
        let count = self.voters.len();
        let is_listed = self.voters.iter().any(|voter| voter.id == id);
        let twins = self.voters.iter().enumerate().find_map(|(index, voter)| {
            let is_twin = |it: &&Voter| it.id == voter.id || it.address == voter.address;
            Some((self.voters[..index].iter().find(is_twin)?.id, voter.id))
        });
        Some(match twins {
            Some((first, second)) if first == second => format!("it names node {first} twice"),
            Some((first, second)) => format!("nodes {first} and {second} have the same address"),
            None if count == 0 && is_controller => return None,
            None if count == 0 => "a node that is no controller must be told of them".into(),
            None if ![1, 3, 5].contains(&count) => format!(
                "it names {count} nodes, and must name 1, 3 or 5: an even number survives no more \
                 failures than one node fewer"
            ),
            None if is_controller && !is_listed => {
                format!(
                    "node {id} is a controller, so it must be among them; or set process.roles=broker"
                )
            }
            None if !is_controller && is_listed => {
                format!("it names node {id}, whose process.roles lacks controller")
            }
            None => return None,
        })
    }

    fn is_own_controller(&self, server: &Address, host_name: &str) -> bool {
        let all = self.listeners.iter().chain(&self.advertised_listeners);
        let is_this_host = server.host == "localhost"
            || server.ip().is_some_and(|ip| ip.is_loopback())
            || server.host.eq_ignore_ascii_case(host_name)
            || (all.clone()).any(|listener| listener.address.host == server.host);
        let mut ports = all
            .filter(|listener| self.controller_listener_names.contains(&listener.name))
            .map(|listener| listener.address.port);
        is_this_host && ports.any(|port| port == server.port)
    }
}

fn alone(id: NodeId, listener: Option<&Listener>) -> Voter {
    let address = Address {
        host: listener.map_or(String::new(), |it| it.advertised_host.clone()),
        port: listener.map_or(0, |it| it.advertised_port.unwrap_or(it.port)),
    };
    Voter { id, address }
}
