//! What the sender of a request may do.
//!
//! A handler is served only with the permit that its `authorize` gave, and only this module makes
//! permits. A [`Whole`] says that nothing is left to check. An [`Each`] is the check that is still
//! owed for every resource, and a [`Sifted`] the answers for those that were taken out of the
//! request. To leave either unused does not compile.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Call;
use crate::broker::{TopicEntry, Topics};
use crate::controller::Refusal;
use crate::metadata::{DELAY_TARGET, Operation, ResourceType, VIEW_SOURCE};
use crate::partition::PartitionError;
use crate::protocol::ErrorCode;
use crate::security::{Authorizer, Caller, Forbidden, Operations, Principal, Resource};
use crate::types::{TopicId, TopicName};

const REMEMBERED_TOPICS_MAX: usize = 256;

/// The checks of one request, against the metadata as it is at each of them.
#[derive(Clone, Copy)]
pub struct Access<'a>(pub(super) Call<'a>);

pub struct Whole(());

pub struct Each {
    operation: Operation,
    resource_type: ResourceType,
    /// A right to the cluster stands in for that to each resource.
    is_waived: bool,
}

pub struct Sifted<T>(Vec<T>);

/// What `authorize` can give.
pub trait Permit {}

impl Permit for Whole {}
impl Permit for Each {}
impl<T> Permit for Sifted<T> {}
impl<A: Permit, B: Permit> Permit for (A, B) {}
/// For a refusal that the handler reports in its own way.
impl<P: Permit> Permit for Result<P, Forbidden> {}

/// A connection's rights to the topics that it has used, so that most produce and fetch requests
/// cost one lookup for a topic, however many ACLs there are.
#[derive(Default)]
pub struct Remembered(RefCell<Rights>);

#[derive(Default)]
struct Rights {
    /// The version of the image, and the user, that they hold for.
    basis: Option<(u64, Principal)>,
    by_topic: FxHashMap<TopicId, Operations>,
}

impl Access<'_> {
    /// For a request that needs no right.
    pub fn anyone(self) -> Whole {
        Whole(())
    }

    /// A refusal goes to the audit log.
    pub fn require(self, operation: Operation, resource: Resource<'_>) -> Result<Whole, Forbidden> {
        let request = &self.0.key;
        let outcome = self.ask(|it, caller| it.require(caller, operation, resource, request));
        outcome.unwrap_or(Ok(())).map(Whole)
    }

    pub fn cluster(self, operation: Operation) -> Result<Whole, Forbidden> {
        self.require(operation, Resource::CLUSTER)
    }

    /// The right to create topics in the cluster will do too.
    pub fn require_creation(self, topic: &str) -> Result<Whole, Forbidden> {
        (self.if_allowed(Operation::Create, Resource::CLUSTER)).map_or_else(
            || self.require(Operation::Create, Resource::topic(topic)),
            Ok,
        )
    }

    /// For creating or changing a topic that has this setting. Its users will read or write the
    /// topic that the setting links it to, so whoever arranges that must be allowed to.
    pub fn require_link(self, setting: &str, value: &str) -> Result<(), Refusal> {
        let (operation, linked) = match (setting, value.trim()) {
            (_, "") => return Ok(()),
            (VIEW_SOURCE, source) => (Operation::Read, source),
            (DELAY_TARGET, target) => (Operation::Write, target),
            _ => return Ok(()),
        };
        let cause = format!("its user is not allowed {operation} on the topic in {setting}");
        let outcome = self.require(operation, Resource::topic(linked));
        outcome
            .map(drop)
            .map_err(|it| Refusal::new(it.into(), cause))
    }

    /// For a right that is one of several that would do, so its lack is no refusal yet.
    pub fn if_allowed(self, operation: Operation, resource: Resource<'_>) -> Option<Whole> {
        self.allows(operation, resource).then_some(Whole(()))
    }

    pub fn if_allowed_some(self, operation: Operation, of_type: ResourceType) -> Option<Whole> {
        let is_allowed = self.ask(|it, caller| it.allows_some(caller, operation, of_type));
        is_allowed.unwrap_or(true).then_some(Whole(()))
    }

    pub fn each(self, operation: Operation, resource_type: ResourceType) -> Each {
        Each {
            operation,
            resource_type,
            is_waived: !self.is_enforced(),
        }
    }

    /// Takes the items that `check` refuses out of `items`, and keeps its answers.
    pub fn sift<I, T>(
        self,
        items: &mut Vec<I>,
        mut check: impl FnMut(&I) -> Result<Whole, T>,
    ) -> Sifted<T> {
        let mut refusals = Vec::new();
        if self.is_enforced() {
            items.retain(|item| check(item).map_err(|it| refusals.push(it)).is_ok());
        }
        Sifted(refusals)
    }

    /// Nothing goes to the audit log.
    pub fn allows(self, operation: Operation, resource: Resource<'_>) -> bool {
        self.permitted(resource).contains(operation)
    }

    /// For an `authorized_operations` field.
    pub fn operations(self, resource: Resource<'_>) -> i32 {
        self.permitted(resource).0 & Operations::on(resource.resource_type).0
    }

    /// As in Kafka, none for whoever may not describe the cluster.
    pub fn cluster_operations(self) -> i32 {
        match self.allows(Operation::Describe, Resource::CLUSTER) {
            true => self.operations(Resource::CLUSTER),
            false => 0,
        }
    }

    pub fn topics(self) -> Rc<Topics> {
        self.0.broker.topics()
    }

    /// Of the request.
    pub fn version(self) -> i16 {
        self.0.version
    }

    pub fn is_enforced(self) -> bool {
        self.0.broker.config().authorization.is_enabled
    }

    fn permitted(self, resource: Resource<'_>) -> Operations {
        (self.ask(|it, caller| it.permitted(caller, resource))).unwrap_or(Operations::ALL)
    }

    /// `None` if there is no authorizer.
    fn ask<T>(self, question: impl FnOnce(Authorizer<'_>, &Caller) -> T) -> Option<T> {
        self.is_enforced().then(|| {
            let (broker, topics) = (self.0.broker, self.0.broker.topics());
            let authorizer = Authorizer::new(broker.config(), topics.image());
            question(authorizer, &self.0.session.caller())
        })
    }
}

impl Each {
    /// Asks for nothing more of a caller who is allowed `operation` on the cluster.
    pub fn unless_on_cluster(mut self, operation: Operation, access: Access<'_>) -> Self {
        self.is_waived |= access.allows(operation, Resource::CLUSTER);
        self
    }

    /// For a resource that the request names. A refusal goes to the audit log.
    pub fn require(&self, name: &str, call: Call<'_>) -> Result<Whole, Forbidden> {
        match self.is_waived {
            true => Ok(Whole(())),
            false => (call.access()).require(self.operation, self.resource(name)),
        }
    }

    /// For a resource in a listing, which is left out without a word.
    pub fn shows(&self, name: &str, call: Call<'_>) -> bool {
        self.is_waived || call.access().allows(self.operation, self.resource(name))
    }

    /// The refusal is the same whether or not the topic exists.
    pub fn topic_by_name<'t>(
        &self,
        topics: &'t Topics,
        name: &str,
        call: Call<'_>,
    ) -> Result<&'t TopicEntry, PartitionError> {
        // This may be called for each partition, and no longer name can be a topic's.
        let name = TopicName::clip(name);
        match topics.find_by_name(name) {
            Ok(entry) => self.admit(entry, call),
            Err(_) if self.require(name, call).is_err() => Err(PartitionError::Forbidden),
            unknown => unknown,
        }
    }

    /// An id that no topic has is unknown to everyone, since ACLs are about names.
    pub fn topic_by_id<'t>(
        &self,
        topics: &'t Topics,
        id: TopicId,
        call: Call<'_>,
    ) -> Result<&'t TopicEntry, PartitionError> {
        self.admit(topics.find_by_id(id)?, call)
    }

    fn admit<'t>(
        &self,
        entry: &'t TopicEntry,
        call: Call<'_>,
    ) -> Result<&'t TopicEntry, PartitionError> {
        let is_allowed = self.is_waived
            || (call.session.rights.to(entry, call)).contains(self.operation)
            || self.require(entry.topic.name.as_str(), call).is_ok();
        is_allowed.then_some(entry).ok_or(PartitionError::Forbidden)
    }

    fn resource<'n>(&self, name: &'n str) -> Resource<'n> {
        Resource::new(self.resource_type, name)
    }
}

impl<T> IntoIterator for Sifted<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl Remembered {
    pub fn forget(&self) {
        self.0.take();
    }

    fn to(&self, entry: &TopicEntry, call: Call<'_>) -> Operations {
        let rights = &mut *self.0.borrow_mut();
        let version = call.broker.topics().image().version();
        let principal = &*call.session.principal.borrow();
        let holds = (rights.basis.as_ref()).is_some_and(|it| it.0 == version && it.1 == *principal);
        if !holds || rights.by_topic.len() > REMEMBERED_TOPICS_MAX {
            rights.basis = Some((version, principal.clone()));
            rights.by_topic.clear();
        }
        let decide = || (call.access()).permitted(Resource::topic(entry.topic.name.as_str()));
        *rights.by_topic.entry(entry.topic.id).or_insert_with(decide)
    }
}

impl From<Forbidden> for ErrorCode {
    fn from(forbidden: Forbidden) -> Self {
        match forbidden.resource_type {
            ResourceType::Topic => Self::TOPIC_AUTHORIZATION_FAILED,
            ResourceType::Group => Self::GROUP_AUTHORIZATION_FAILED,
            ResourceType::Cluster => Self::CLUSTER_AUTHORIZATION_FAILED,
            ResourceType::TransactionalId => Self::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
            ResourceType::DelegationToken | ResourceType::User => {
                Self::DELEGATION_TOKEN_AUTHORIZATION_FAILED
            }
        }
    }
}

impl From<Forbidden> for Refusal {
    fn from(forbidden: Forbidden) -> Self {
        Self::new(forbidden.into(), forbidden)
    }
}
