//! Kafka's way to renew certificates: a change of a listener's stores in one broker's settings, be
//! it to the values that they have.

use crate::broker::Broker;
use crate::config::{Stores, is_changeable_tls_setting};
use crate::controller::{self, NewSettings, Refusal, Resource};
use crate::metadata::Scope;
use crate::runtime;

pub fn are_concerned(new: &NewSettings) -> bool {
    let mut names = new.edits.iter().map(|(name, _)| name);
    matches!(new.resource, Resource::Other(Scope::Broker(_)))
        && (new.replaces_all || names.any(|name| is_changeable_tls_setting(name)))
}

/// Only this broker can read its files, so it tries them before the controller decides.
pub async fn check(new: &NewSettings, broker: &Broker) -> Result<(), Refusal> {
    let (image, config) = (broker.newest_image(), broker.config());
    let trial = controller::alter_settings(&image, config, std::slice::from_ref(new), true);
    let settings = (trial.reply.into_iter().next()).expect("each resource has a result")?;
    let mut names = new.edits.iter().map(|(name, _)| name);
    let is_idle = |name: &&String| {
        is_changeable_tls_setting(name) && settings.contains_key(*name) && !config.has(name)
    };
    if let Some(name) = names.find(is_idle) {
        let problem = format!("{name:?} is for no listener of this broker that has TLS");
        return Err(Refusal::invalid(problem));
    }
    let keyring = broker.node.keyring.clone();
    let outcome = runtime::offload(move || keyring.check(&Stores::among(&settings))).await;
    outcome.map_err(|cause| Refusal::invalid(cause.to_string()))
}

/// When this returns, new connections get what the metadata now names.
pub async fn take_up(broker: &Broker) {
    let node = broker.node.clone();
    runtime::offload(move || node.refresh_certificates()).await;
}
