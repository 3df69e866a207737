//! AlterClientQuotas: answered once the quotas are durable and in effect on every shard.

use super::{Access, Call, Handler, Reply, Whole, error};
use crate::controller::{self, AlterQuotas, QuotaChange, Refusal};
use crate::metadata::{Operation, QuotaEntity, QuotaName};
use crate::protocol::{
    AlterClientQuotasRequest, AlterClientQuotasResponse, AlteredQuotas, QuotaAlteration,
    QuotaEntityPart as Part, QuotaOperation, QuotaValue,
};

/// Deciding holds up every other change to the metadata, so a large request goes in parts.
const CHANGES_PER_COMMAND_MAX: usize = 1000;
/// Kafka has these. To store them would promise what no broker here keeps.
const NOT_ENFORCED: [&str; 3] = [
    "request_percentage",
    "controller_mutation_rate",
    "connection_creation_rate",
];

impl Handler for AlterClientQuotasRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        access
            .cluster(Operation::AlterConfigs)
            .map_err(|forbidden| {
                let refusals = std::iter::repeat(Err(Refusal::from(forbidden)));
                response(std::mem::take(&mut self.entries), refusals)
            })
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        let changes = Vec::from_iter(self.entries.iter().map(change_of));
        let repeated = controller::repeated(changes.iter().flatten().map(|it| &it.entity));
        let unless_repeated = |change: &Result<QuotaChange, Refusal>| match change {
            Ok(change) if repeated.contains(&change.entity) => {
                Err(Refusal::invalid("the request has this entity twice"))
            }
            change => change.clone(),
        };
        let mut outcomes = Vec::new();
        for changes in changes.chunks(CHANGES_PER_COMMAND_MAX) {
            let changes = changes.iter().map(unless_repeated).collect();
            outcomes.extend(submit(changes, self.validate_only, call).await);
        }
        call.answer::<Self>(&response(self.entries, outcomes))
    }
}

fn response(
    entries: Vec<QuotaAlteration>,
    outcomes: impl IntoIterator<Item = Result<(), Refusal>>,
) -> AlterClientQuotasResponse {
    let answer = |(entry, outcome): (QuotaAlteration, _)| {
        let (error_code, error_message) = error::fields(outcome);
        AlteredQuotas {
            error_code,
            error_message,
            entity: entry.entity,
        }
    };
    AlterClientQuotasResponse {
        entries: entries.into_iter().zip(outcomes).map(answer).collect(),
        ..Default::default()
    }
}

async fn submit(
    changes: Vec<Result<QuotaChange, Refusal>>,
    validate_only: bool,
    call: Call<'_>,
) -> Vec<Result<(), Refusal>> {
    let command = AlterQuotas {
        changes: changes.iter().flatten().cloned().collect(),
        validate_only,
    };
    let mut results = (call.broker.node.quorum.submit(command).await).map(Vec::into_iter);
    let finish = |change: Result<QuotaChange, Refusal>| {
        let entity = change?.entity;
        let results = results.as_mut().map_err(|cause| Refusal::from(*cause))?;
        results.next().expect("each change has a result")?;
        if !validate_only {
            let rates = call.broker.topics().image().quotas().get(&entity);
            tracing::info!("{entity:?} now has {rates:?}");
        }
        Ok(())
    };
    changes.into_iter().map(finish).collect()
}

fn change_of(entry: &QuotaAlteration) -> Result<QuotaChange, Refusal> {
    let mut change = QuotaChange {
        entity: entity_of(&entry.entity)?,
        ..QuotaChange::default()
    };
    if let Some(key) = controller::repeated(entry.ops.iter().map(|it| &it.key)).first() {
        return Err(Refusal::invalid(format!("{key:?} is given twice")));
    }
    for operation in &entry.ops {
        let cause = match operation.key.as_str() {
            QuotaValue::PRODUCE => {
                change.produce = rate_of(operation)?;
                continue;
            }
            QuotaValue::FETCH => {
                change.fetch = rate_of(operation)?;
                continue;
            }
            _ if operation.remove => continue,
            key if NOT_ENFORCED.contains(&key) => format!("Corelane does not enforce {key}"),
            key => format!("there is no quota {key:?}"),
        };
        let (produce, fetch) = (QuotaValue::PRODUCE, QuotaValue::FETCH);
        return Err(Refusal::invalid(format!(
            "{cause}; use {produce} or {fetch}"
        )));
    }
    Ok(change)
}

fn entity_of(parts: &[Part]) -> Result<QuotaEntity, Refusal> {
    let mut entity = QuotaEntity::default();
    for Part {
        entity_type: kind,
        entity_name: name,
    } in parts
    {
        let half = match kind.as_str() {
            Part::USER => &mut entity.user,
            Part::CLIENT_ID => &mut entity.client_id,
            Part::IP => {
                let cause = "Corelane does not enforce connection_creation_rate, the quota of an \
                             ip; use max.connections.per.ip";
                return Err(Refusal::invalid(cause));
            }
            _ => {
                return Err(Refusal::invalid(format!(
                    "there is no type of entity {kind:?}"
                )));
            }
        };
        if *half != QuotaName::Absent {
            return Err(Refusal::invalid(format!("the entity has {kind} twice")));
        }
        *half = name.clone().map_or(QuotaName::Default, QuotaName::Named);
    }
    Ok(entity)
}

fn rate_of(QuotaOperation { key, value, remove }: &QuotaOperation) -> Result<i64, Refusal> {
    match remove {
        true => Ok(0),
        false if (1.0..=i64::MAX as f64).contains(value) && value.fract() == 0.0 => {
            Ok(*value as i64)
        }
        false => Err(Refusal::invalid(format!(
            "{key} must be a whole number of bytes a second, from 1 to {}",
            i64::MAX
        ))),
    }
}
