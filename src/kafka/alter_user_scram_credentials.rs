//! AlterUserScramCredentials: sets or removes one credential of each user named.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use super::{Access, Call, Handler, Reply, Whole, error};
use crate::config::{Mechanism, ScramHash};
use crate::controller::{AlterUsers, Refusal, UserChange};
use crate::metadata::Operation;
use crate::protocol::{
    AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse, AlteredUser, ErrorCode,
    ScramCredentialUpsertion,
};
use crate::runtime;
use crate::security::sasl::scram::{self, Keys};

/// As in Kafka.
const USERS_PER_REQUEST_MAX: usize = 10_000;

type Plan = BTreeMap<String, Result<UserChange, Refusal>>;

impl Handler for AlterUserScramCredentialsRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        access.cluster(Operation::Alter).map_err(|forbidden| {
            let deleted = self.deletions.drain(..).map(|it| it.name);
            let users = deleted.chain(self.upsertions.drain(..).map(|it| it.name));
            let refuse = |user| altered(user, Err(forbidden.into()));
            AlterUserScramCredentialsResponse {
                results: BTreeSet::from_iter(users).into_iter().map(refuse).collect(),
                ..Default::default()
            }
        })
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        let is_too_long = self.deletions.len() + self.upsertions.len() > USERS_PER_REQUEST_MAX;
        let too_long = || {
            let cause = format!("a request changes at most {USERS_PER_REQUEST_MAX} users");
            Err(Refusal::new(ErrorCode::POLICY_VIOLATION, cause))
        };
        let removals = self.deletions.iter().map(|deletion| {
            let change = hash_of(deletion.mechanism).map(UserChange::Remove);
            (&deletion.name, change)
        });
        let upsertions = self.upsertions.iter().map(|it| (&it.name, setting(it)));
        let mut plan = Plan::new();
        for (name, change) in removals.chain(upsertions) {
            match plan.entry(name.clone()) {
                Entry::Vacant(place) if is_too_long => drop(place.insert(too_long())),
                Entry::Vacant(place) => drop(place.insert(change)),
                Entry::Occupied(mut earlier) if earlier.get().is_ok() => {
                    drop(earlier.insert(Err(Refusal::repeated_user())));
                }
                Entry::Occupied(_) => {}
            }
            runtime::yield_if_needed().await;
        }
        call.answer::<Self>(&AlterUserScramCredentialsResponse {
            results: carry_out(plan, call).await,
            ..Default::default()
        })
    }
}

async fn carry_out(plan: Plan, call: Call<'_>) -> Vec<AlteredUser> {
    let valid = plan.iter();
    let valid = valid.filter_map(|(name, it)| Some((name.clone(), it.as_ref().ok()?.clone())));
    let command = AlterUsers {
        changes: valid.collect(),
        decoy_key: scram::random_key(),
    };
    let decided = call.broker.node.quorum.submit(command).await;
    let mut decided = decided.map(Vec::into_iter);
    let mut results = Vec::new();
    for (user, change) in plan {
        let outcome = change.and_then(|change| {
            let outcomes = decided.as_mut().map_err(|error| *error)?;
            outcomes.next().expect("each change has a result")?;
            log(&user, &change, call);
            Ok(())
        });
        results.push(altered(user, outcome));
        runtime::yield_if_needed().await;
    }
    results
}

fn altered(user: String, outcome: Result<(), Refusal>) -> AlteredUser {
    let (error_code, error_message) = error::fields(outcome);
    AlteredUser {
        user,
        error_code,
        error_message,
    }
}

fn log(user: &str, change: &UserChange, call: Call<'_>) {
    let (verb, hash) = match change {
        UserChange::Set((hash, _)) => ("set", hash),
        UserChange::Remove(hash) => ("removed", hash),
    };
    let (actor, mechanism) = (call.session.principal(), Mechanism::Scram(*hash));
    tracing::info!(
        "{:?} {verb} the {mechanism} password of {user:?}",
        actor.name()
    );
}

fn hash_of(mechanism: i8) -> Result<ScramHash, Refusal> {
    ScramHash::of_number(mechanism).ok_or_else(|| {
        let cause = "the mechanism must be SCRAM-SHA-256 or SCRAM-SHA-512";
        Refusal::new(ErrorCode::UNSUPPORTED_SASL_MECHANISM, cause)
    })
}

/// The salted password would let its holder log in, so it goes no further than this.
fn setting(upsertion: &ScramCredentialUpsertion) -> Result<UserChange, Refusal> {
    let hash = hash_of(upsertion.mechanism)?;
    if !(1..=scram::key_bytes(ScramHash::Sha512)).contains(&upsertion.salted_password.len()) {
        let cause = "the salted password is empty, or longer than any mechanism's";
        return Err(Refusal::new(ErrorCode::UNACCEPTABLE_CREDENTIAL, cause));
    }
    let iterations = u32::try_from(upsertion.iterations).unwrap_or_default();
    let keys = Keys::of(hash, &upsertion.salted_password);
    let credential = keys.credential(upsertion.salt.to_vec(), iterations);
    Ok(UserChange::Set((hash, credential)))
}
