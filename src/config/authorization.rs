//! The settings of the authorizer.

use std::collections::BTreeSet;

use super::ConfigError;
use super::given::Given;
use super::syntax::{Flag, Parsed};
use super::table::settings;

pub const STANDARD_AUTHORIZER: &str = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";

const CLASS: Parsed<bool> = Parsed(
    |text| (text.is_empty() || text == STANDARD_AUTHORIZER).then_some(!text.is_empty()),
    STANDARD_AUTHORIZER,
);
const USERS: Parsed<BTreeSet<String>> =
    Parsed(parse_users, "a list with semicolons, each User:NAME");

settings! {
    #[derive(Clone, Debug, PartialEq)]
    pub struct Authorization from SETTINGS {
        /// Makes every request subject to the ACLs. If it is not set, everyone may do everything.
        is_enabled: bool = "authorizer.class.name", default "", CLASS;

        /// The users who may do everything, whatever the ACLs say.
        super_users: BTreeSet<String> = "super.users", default "", USERS;

        /// Whether everyone may do everything to a resource that no ACL applies to.
        allows_without_acl: bool = "allow.everyone.if.no.acl.found", default "false", Flag;

        /// Ours. Lets a node without an authorizer start although the cluster has ACLs.
        may_ignore_acls: bool = "acls.ignore", default "false", Flag;
    }
}

/// Gives the names without their type.
fn parse_users(text: &str) -> Option<BTreeSet<String>> {
    let items = text.split(';').map(str::trim).filter(|it| !it.is_empty());
    (items.map(|item| item.strip_prefix("User:").map(String::from))).collect()
}

impl Authorization {
    /// Refuses settings that would seem to keep somebody out, and do not.
    pub(super) fn load(given: &Given) -> Result<Self, ConfigError> {
        let read = Self::read(|setting| given.text_of(setting));
        let closing = [
            ("super.users", !read.super_users.is_empty()),
            ("allow.everyone.if.no.acl.found", !read.allows_without_acl),
        ];
        for (name, closes) in closing {
            if closes && !read.is_enabled && given.get(name).is_some() {
                let problem = format!(
                    "everyone may do everything unless authorizer.class.name is \
                     {STANDARD_AUTHORIZER}"
                );
                return Err(given.bad_value(name, problem));
            }
        }
        Ok(read)
    }
}
