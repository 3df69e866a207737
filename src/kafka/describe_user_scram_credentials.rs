//! DescribeUserScramCredentials: the users in the metadata, without their salts and keys.

use std::collections::BTreeMap;

use super::{Access, Call, Handler, Reply, Whole, cost, error};
use crate::controller::Refusal;
use crate::metadata::{Operation, User};
use crate::protocol::{
    CredentialInfo, DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse,
    DescribedUser, ErrorCode,
};
use crate::runtime;

impl Handler for DescribeUserScramCredentialsRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        access.cluster(Operation::Describe).map_err(|forbidden| {
            let asked = self.users.take().into_iter().flatten();
            let results = asked.map(|_| described(String::new(), Err(forbidden.into())));
            DescribeUserScramCredentialsResponse {
                error_code: forbidden.into(),
                error_message: Some(forbidden.to_string()),
                results: results.collect(),
                ..Default::default()
            }
        })
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        let users = call.broker.topics().image().users().clone();
        let _memory = cost::reserve_listing(users.iter().len(), call);
        let mut mentions = BTreeMap::<_, usize>::new();
        for user in self.users.into_iter().flatten() {
            *mentions.entry(user.name).or_default() += 1;
            runtime::yield_if_needed().await;
        }
        if mentions.is_empty() {
            mentions = users.iter().map(|user| (user.name.clone(), 1)).collect();
        }
        let mut results = Vec::new();
        for (name, count) in mentions {
            let unknown = || Refusal::new(ErrorCode::RESOURCE_NOT_FOUND, "there is no such user");
            let user = match count {
                1 => users.get(&name).ok_or_else(unknown),
                _ => Err(Refusal::repeated_user()),
            };
            results.push(described(name, user));
            runtime::yield_if_needed().await;
        }
        call.answer::<Self>(&DescribeUserScramCredentialsResponse {
            results,
            ..Default::default()
        })
    }
}

fn described(name: String, user: Result<&User, Refusal>) -> DescribedUser {
    let credentials = user.iter().flat_map(|user| &user.credentials);
    let credential_infos = Vec::from_iter(credentials.map(|(&hash, credential)| CredentialInfo {
        mechanism: hash as i8,
        iterations: credential.iterations as i32,
    }));
    let (error_code, error_message) = error::fields(user);
    DescribedUser {
        user: name,
        error_code,
        error_message,
        credential_infos,
    }
}
