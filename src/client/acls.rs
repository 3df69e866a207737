//! Lists, creates and deletes ACLs.

use super::{Client, ClientError};
use crate::metadata::Acl;
use crate::protocol::{
    ACL_ANY, AclCreation, CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest,
};

/// Well below what a broker takes.
const ACLS_PER_REQUEST: usize = 1000;

/// All of them, sorted.
pub fn list(client: &mut Client) -> Result<Vec<Acl>, ClientError> {
    let response = client.call_any(&DescribeAclsRequest {
        resource_type_filter: ACL_ANY,
        resource_name_filter: None,
        pattern_type_filter: ACL_ANY,
        principal_filter: None,
        host_filter: None,
        operation: ACL_ANY,
        permission_type: ACL_ANY,
    })?;
    let subject = || "listing the ACLs".into();
    ClientError::check(
        response.error_code,
        response.error_message.as_deref(),
        subject,
    )?;
    let mut acls = Vec::new();
    for resource in response.resources {
        for entry in resource.acls {
            let acl = Acl::try_from(AclCreation {
                resource_type: resource.resource_type,
                resource_name: resource.resource_name.clone(),
                resource_pattern_type: resource.pattern_type,
                principal: entry.principal,
                host: entry.host,
                operation: entry.operation,
                permission_type: entry.permission_type,
            });
            let incomplete = |cause| ClientError::Incomplete(format!("what an ACL means: {cause}"));
            acls.push(acl.map_err(incomplete)?);
        }
    }
    acls.sort();
    Ok(acls)
}

/// Stops at the first that fails. Others may have been created by then.
pub fn create(client: &mut Client, acls: &[Acl]) -> Result<(), ClientError> {
    for acls in acls.chunks(ACLS_PER_REQUEST) {
        let creations = acls.iter().map(Into::into).collect();
        let response = client.call_controller(&CreateAclsRequest { creations })?;
        let mut results = response.results.into_iter();
        for acl in acls {
            let subject = || format!("creating the ACL {acl}");
            let result = (results.next()).ok_or_else(|| ClientError::Incomplete(subject()))?;
            ClientError::check(result.error_code, result.error_message.as_deref(), subject)?;
        }
    }
    Ok(())
}

/// Deletes exactly these. Stops like [`create`].
pub fn delete(client: &mut Client, acls: &[Acl]) -> Result<(), ClientError> {
    for acls in acls.chunks(ACLS_PER_REQUEST) {
        let filters = acls.iter().map(Into::into).collect();
        let response = client.call_controller(&DeleteAclsRequest { filters })?;
        let mut results = response.filter_results.into_iter();
        for acl in acls {
            let subject = || format!("deleting the ACL {acl}");
            let result = (results.next()).ok_or_else(|| ClientError::Incomplete(subject()))?;
            ClientError::check(result.error_code, result.error_message.as_deref(), subject)?;
        }
    }
    Ok(())
}
