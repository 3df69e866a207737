//! Sets and removes the quotas of users and client ids.

use super::{Command, Context, Decision, Refusal};
use crate::metadata::{QuotaEntity, QuotaName, QuotaRates, Record};
use crate::protocol::{ErrorCode, message};

/// Quotas never expire, so these bound their part of the metadata.
const ENTITIES_MAX: usize = 50_000;
const NAME_BYTES_MAX: usize = 1024;

message! {
    pub struct AlterQuotas {
        /// No entity twice.
        changes: Vec<QuotaChange>,
        validate_only: bool,
    }

    pub struct QuotaChange {
        entity: QuotaEntity,
        /// In bytes a second. 0 removes a rate, and a negative number keeps it as it is.
        produce: i64 = QuotaChange::KEPT,
        fetch: i64 = QuotaChange::KEPT,
    }
}

impl QuotaChange {
    const KEPT: i64 = -1;

    fn applied_to(&self, old: QuotaRates) -> QuotaRates {
        QuotaRates {
            produce: self.produce.try_into().unwrap_or(old.produce),
            fetch: self.fetch.try_into().unwrap_or(old.fetch),
        }
    }
}

impl Command for AlterQuotas {
    /// For each change, in order.
    type Reply = Vec<Result<(), Refusal>>;

    fn decide(self, context: Context<'_>) -> Decision<Self::Reply> {
        let quotas = context.image.quotas();
        let (mut records, mut count) = (Vec::new(), quotas.count());
        let decide = |change: QuotaChange| {
            check(&change.entity)?;
            let old = quotas.get(&change.entity);
            let new = change.applied_to(old);
            if old.is_empty() && !new.is_empty() {
                if count >= ENTITIES_MAX {
                    let cause = format!("at most {ENTITIES_MAX} entities can have quotas");
                    return Err(Refusal::new(ErrorCode::POLICY_VIOLATION, cause));
                }
                count += 1;
            }
            if new != old && !self.validate_only {
                records.push(Record::Quota((change.entity, new)));
            }
            Ok(())
        };
        let reply = self.changes.into_iter().map(decide).collect();
        Decision { records, reply }
    }
}

fn check(entity: &QuotaEntity) -> Result<(), Refusal> {
    if *entity == QuotaEntity::default() {
        return Err(Refusal::invalid("name a user, a client id or both"));
    }
    for name in [&entity.user, &entity.client_id] {
        if let QuotaName::Named(name) = name
            && !(1..=NAME_BYTES_MAX).contains(&name.len())
        {
            let cause = format!("a name in a quota has 1 to {NAME_BYTES_MAX} bytes");
            return Err(Refusal::invalid(cause));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;
    use crate::controller::Attendance;
    use crate::metadata::Image;

    fn alter(image: &mut Image, users: std::ops::Range<usize>, fetch: i64) -> Vec<ErrorCode> {
        let change = |user: usize| QuotaChange {
            entity: QuotaEntity {
                user: QuotaName::Named(user.to_string()),
                client_id: QuotaName::Absent,
            },
            fetch,
            ..QuotaChange::default()
        };
        let command = AlterQuotas {
            changes: users.map(change).collect(),
            validate_only: false,
        };
        let Decision { records, reply } = command.decide(Context {
            image,
            config: &Config::default(),
            attendance: &Attendance::default(),
            rng: &mut fastrand::Rng::with_seed(0),
        });
        image.replay(1, &records).unwrap();
        reply
            .into_iter()
            .filter_map(|it| Some(it.err()?.code))
            .collect()
    }

    #[test]
    fn at_the_limit_quotas_can_change_and_go_but_not_come() {
        let (image, full) = (&mut Image::default(), [ErrorCode::POLICY_VIOLATION]);
        assert_eq!(alter(image, 0..ENTITIES_MAX + 1, 5), full);
        assert_eq!(alter(image, 0..1, 6), []);
        assert_eq!(alter(image, ENTITIES_MAX..ENTITIES_MAX + 1, 5), full);
        assert_eq!(alter(image, 0..1, 0), []);
        assert_eq!(alter(image, ENTITIES_MAX..ENTITIES_MAX + 1, 5), []);
    }
}
