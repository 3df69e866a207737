//! DescribeAcls, CreateAcls and DeleteAcls. A change is answered once it is durable, and in effect
//! on every shard of this broker.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Access, Call, Handler, Reply, Whole, cost, error};
use crate::config::ACLS_PER_REQUEST_MAX;
use crate::controller::{Command, CreateAcls, DeleteAcls, Refusal};
use crate::metadata::{Acl, AclFilter, Operation};
use crate::protocol::{
    AclCreationResult, AclDescription, CreateAclsRequest, CreateAclsResponse, DeleteAclsFilter,
    DeleteAclsFilterResult, DeleteAclsRequest, DeleteAclsResponse, DeletedAcl, DescribeAclsRequest,
    DescribeAclsResource, DescribeAclsResponse, ErrorCode,
};
use crate::runtime;
use crate::security::audit;

impl Handler for DescribeAclsRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        require(Operation::Describe, access).map_err(|refusal| described(Err(refusal)))
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        let resources = match AclFilter::try_from(DeleteAclsFilter::from(self)) {
            Ok(filter) => Ok(list(&filter, call).await),
            Err(cause) => Err(Refusal::invalid(cause)),
        };
        call.answer::<Self>(&described(resources))
    }
}

impl Handler for CreateAclsRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        let count = self.creations.len();
        require(Operation::Alter, access).map_err(|refusal| created(vec![Err(refusal); count]))
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        let parsed = self.creations.into_iter().map(Acl::try_from);
        let acls = Vec::from_iter(parsed.map(|it| it.map(Arc::new).map_err(Refusal::invalid)));
        let outcomes = submit(&acls, |acls| CreateAcls { acls }, call).await;
        let new = (acls.into_iter().zip(&outcomes)).filter(|(_, outcome)| **outcome == Ok(true));
        let new = new.filter_map(|(acl, _)| acl.ok());
        audit::change(&call.session.caller(), "created", new.collect());
        call.answer::<Self>(&created(outcomes))
    }
}

impl Handler for DeleteAclsRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        let count = self.filters.len();
        require(Operation::Alter, access).map_err(|refusal| deleted(vec![Err(refusal); count]))
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        let parsed = self.filters.into_iter().map(AclFilter::try_from);
        let filters = Vec::from_iter(parsed.map(|it| it.map_err(Refusal::invalid)));
        let outcomes = submit(&filters, |filters| DeleteAcls { filters }, call).await;
        let gone = BTreeSet::from_iter(outcomes.iter().flatten().flatten().cloned());
        audit::change(&call.session.caller(), "deleted", Vec::from_iter(gone));
        call.answer::<Self>(&deleted(outcomes))
    }
}

fn require(operation: Operation, access: Access<'_>) -> Result<Whole, Refusal> {
    if !access.is_enforced() {
        let cause = "the broker has no authorizer";
        return Err(Refusal::new(ErrorCode::SECURITY_DISABLED, cause));
    }
    Ok(access.cluster(operation)?)
}

/// Has the controller decide the items that are not refused yet, and gives an outcome for all.
async fn submit<I: Clone, T: Clone, C: Command<Reply = Vec<Result<T, Refusal>>>>(
    items: &[Result<I, Refusal>],
    command: impl FnOnce(Vec<I>) -> C,
    call: Call<'_>,
) -> Vec<Result<T, Refusal>> {
    if items.len() > ACLS_PER_REQUEST_MAX {
        let cause = format!("a request may have {ACLS_PER_REQUEST_MAX} items");
        return vec![Err(Refusal::new(ErrorCode::POLICY_VIOLATION, cause)); items.len()];
    }
    let command = command(items.iter().flatten().cloned().collect());
    let mut outcomes = (call.broker.node.quorum.submit(command).await).map(Vec::into_iter);
    let outcome = |item: &Result<I, Refusal>| match (item, &mut outcomes) {
        (Err(refusal), _) => Err(refusal.clone()),
        (_, Err(error)) => Err((*error).into()),
        (_, Ok(outcomes)) => outcomes.next().expect("each item has an outcome"),
    };
    items.iter().map(outcome).collect()
}

async fn list(filter: &AclFilter, call: Call<'_>) -> Vec<DescribeAclsResource> {
    let (acls, mut by_pattern) = (call.broker.topics().image().acls().clone(), BTreeMap::new());
    let _memory = cost::reserve_listing(acls.count(), call);
    for acl in acls.candidates(filter) {
        if filter.selects(acl) {
            let pattern = (acl.resource_type, &acl.name, acl.pattern_type);
            let resource = by_pattern
                .entry(pattern)
                .or_insert_with(|| DescribeAclsResource {
                    resource_type: acl.resource_type.number(),
                    resource_name: acl.name.clone(),
                    pattern_type: acl.pattern_type.number(),
                    acls: Vec::new(),
                });
            resource.acls.push(AclDescription {
                principal: acl.principal.clone(),
                host: acl.host.clone(),
                operation: acl.operation.number(),
                permission_type: acl.permission.number(),
            });
        }
        runtime::yield_if_needed().await;
    }
    by_pattern.into_values().collect()
}

fn described(outcome: Result<Vec<DescribeAclsResource>, Refusal>) -> DescribeAclsResponse {
    let mut response = DescribeAclsResponse::default();
    match outcome {
        Ok(resources) => response.resources = resources,
        Err(refusal) => (response.error_code, response.error_message) = refusal.into_fields(),
    }
    response
}

fn created(outcomes: Vec<Result<bool, Refusal>>) -> CreateAclsResponse {
    let result = |outcome: Result<bool, Refusal>| {
        let (error_code, error_message) = error::fields(outcome);
        AclCreationResult {
            error_code,
            error_message,
        }
    };
    CreateAclsResponse {
        results: outcomes.into_iter().map(result).collect(),
        ..Default::default()
    }
}

fn deleted(outcomes: Vec<Result<Vec<Arc<Acl>>, Refusal>>) -> DeleteAclsResponse {
    let describe = |acl: &Arc<Acl>| DeletedAcl {
        error_code: ErrorCode::NONE,
        error_message: None,
        resource_type: acl.resource_type.number(),
        resource_name: acl.name.clone(),
        pattern_type: acl.pattern_type.number(),
        principal: acl.principal.clone(),
        host: acl.host.clone(),
        operation: acl.operation.number(),
        permission_type: acl.permission.number(),
    };
    let result = |outcome: Result<Vec<Arc<Acl>>, Refusal>| {
        let matching_acls = outcome.iter().flatten().map(describe).collect();
        let (error_code, error_message) = error::fields(outcome);
        DeleteAclsFilterResult {
            error_code,
            error_message,
            matching_acls,
        }
    };
    DeleteAclsResponse {
        filter_results: outcomes.into_iter().map(result).collect(),
        ..Default::default()
    }
}
