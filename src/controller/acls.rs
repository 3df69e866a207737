//! Creates and deletes ACLs.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Command, Context, Decision, Refusal};
use crate::config::{ACLS_MAX, ACLS_PER_REQUEST_MAX, ACLS_TEXT_BYTES_MAX};
use crate::metadata::{Acl, AclFilter, Acls, Record};
use crate::protocol::{ErrorCode, message};

/// Deciding holds up every other change to the metadata, so this bounds how many ACLs the filters
/// of one command are compared with.
const COMPARISONS_MAX: usize = 20 * ACLS_MAX;

message! {
    /// Each succeeds or fails alone. One that exists already succeeds.
    pub struct CreateAcls {
        acls: Vec<Arc<Acl>>,
    }

    /// Each filter deletes all that it selects, or nothing.
    pub struct DeleteAcls {
        filters: Vec<AclFilter>,
    }
}

impl Command for CreateAcls {
    /// Whether each ACL is new.
    type Reply = Vec<Result<bool, Refusal>>;

    fn decide(self, context: Context<'_>) -> Decision<Self::Reply> {
        let (mut acls, mut records) = (context.image.acls().clone(), Vec::new());
        let create = |acl: Arc<Acl>| {
            let is_new = admit(&mut acls, &acl)?;
            records.extend(is_new.then_some(Record::Acl(acl)));
            Ok(is_new)
        };
        let reply = self.acls.into_iter().map(create).collect();
        Decision { records, reply }
    }
}

/// Adds `acl` if it is valid and there is room. Gives whether it is new.
pub fn admit(acls: &mut Acls, acl: &Arc<Acl>) -> Result<bool, Refusal> {
    acl.check().map_err(Refusal::invalid)?;
    if acls.contains(acl) {
        return Ok(false);
    } else if !acls.has_room_for(acl) {
        let cause = format!(
            "a cluster may have {ACLS_MAX} ACLs, with {ACLS_TEXT_BYTES_MAX} bytes of text in all"
        );
        return Err(Refusal::new(ErrorCode::POLICY_VIOLATION, cause));
    }
    acls.insert(acl);
    Ok(true)
}

impl Command for DeleteAcls {
    /// What each filter has selected, even if an earlier one did too.
    type Reply = Vec<Result<Vec<Arc<Acl>>, Refusal>>;

    fn decide(self, context: Context<'_>) -> Decision<Self::Reply> {
        let (mut comparisons, mut room) = (0..COMPARISONS_MAX, ACLS_PER_REQUEST_MAX);
        let select = |filter: &AclFilter| {
            let mut selected = Vec::new();
            for acl in context.image.acls().candidates(filter) {
                if comparisons.next().is_none() {
                    let cause = "the request has too many wide filters; send this one again";
                    return Err(Refusal::new(ErrorCode::POLICY_VIOLATION, cause));
                }
                selected.extend(filter.selects(acl).then(|| acl.clone()));
            }
            room = room.checked_sub(selected.len()).ok_or_else(|| {
                Refusal::invalid(format!(
                    "one request may delete {ACLS_PER_REQUEST_MAX} ACLs; use narrower filters"
                ))
            })?;
            Ok(selected)
        };
        let reply: Self::Reply = self.filters.iter().map(select).collect();
        let doomed = BTreeSet::from_iter(reply.iter().flatten().flatten().cloned());
        let records = doomed.into_iter().map(Record::RemoveAcl).collect();
        Decision { records, reply }
    }
}
