//! The settings that place a node in a network and a cluster.
//!
//! A node that was set up as one of several must not quietly become a cluster of its own, so
//! anything but a single node in both roles stops the start.

use super::ConfigError;
use super::given::Given;
use super::listener::{Address, NamedAddress, parse_mapping, parse_name};
use super::syntax::{List, NODE_ID, OneOf, Parsed, Required, Syntax};
use super::table::settings;
use crate::types::NodeId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Broker,
    Controller,
}

const ROLES: OneOf<Role> = OneOf(&[("broker", Role::Broker), ("controller", Role::Controller)]);
const LISTENERS: List<Parsed<NamedAddress>> = List(Parsed(NamedAddress::parse, "NAME://HOST:PORT"));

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

        /// The protocol of each listener whose name is not itself a protocol. A listener that
        /// serves clients must use `PLAINTEXT`.
        protocols: Vec<(String, String)> = "listener.security.protocol.map",
            default "", List(Parsed(parse_mapping, "NAME:PROTOCOL"));

        /// The listeners meant for the quorum. A single node does not open them.
        controller_listener_names: Vec<String> = "controller.listener.names",
            default "", List(Parsed(parse_name, "a listener's name"));

        /// What this node does. It must do both.
        roles: Vec<Role> = "process.roles", default "broker,controller", List(ROLES);

        /// The members of the quorum. Only this node can be one.
        voters: Vec<NodeId> = "controller.quorum.voters",
            default "", List(Parsed(parse_voter, "ID@HOST:PORT"));

        /// Where to find the quorum. Only this node's own controller listener can be named.
        bootstrap_servers: Vec<Address> = "controller.quorum.bootstrap.servers",
            default "", List(Parsed(Address::parse, "HOST:PORT"));
    }
}

fn parse_voter(text: &str) -> Option<NodeId> {
    let (id, address) = text.split_once('@')?;
    Address::parse(address).and(NODE_ID.parse(id))
}

impl Node {
    pub fn check_is_alone(
        &self,
        id: NodeId,
        host_name: &str,
        given: &Given,
    ) -> Result<(), ConfigError> {
        let refuse = |name, need: &str| {
            let problem = format!("Corelane runs only as a single node so far, so {need}");
            Err(given.bad_value(name, problem))
        };
        if given
            .get("broker.id")
            .is_some_and(|text| NODE_ID.parse(text) != Some(id))
        {
            return Err(given.bad_value("broker.id", format!("must equal node.id, which is {id}")));
        }
        if self.roles.len() == 1 {
            return refuse("process.roles", "it must be broker,controller");
        }
        if self.voters.iter().any(|&voter| voter != id) {
            return refuse(
                "controller.quorum.voters",
                &format!("the only voter must be node {id}"),
            );
        }
        if !(self.bootstrap_servers.iter()).all(|server| self.is_own_controller(server, host_name))
        {
            let need = "it must name only this node's controller listener";
            return refuse("controller.quorum.bootstrap.servers", need);
        }
        Ok(())
    }

    fn is_own_controller(&self, server: &Address, host_name: &str) -> bool {
        let all = self.listeners.iter().chain(&self.advertised_listeners);
        let is_this_host = server.host == "localhost"
            || server.ip().is_some_and(|ip| ip.is_loopback())
            || server.host.eq_ignore_ascii_case(host_name)
            || all
                .clone()
                .any(|listener| listener.address.host == server.host);
        let mut ports = all
            .filter(|listener| self.controller_listener_names.contains(&listener.name))
            .map(|listener| listener.address.port);
        is_this_host && ports.any(|port| port == server.port)
    }
}
