//! DescribeClientQuotas: the quotas whose entities pass a filter.

use super::{Access, Call, Handler, Reply, Whole, cost};
use crate::controller::{self, Refusal};
use crate::metadata::{Operation, QuotaEntity, QuotaName, QuotaRates, Traffic};
use crate::protocol::{
    DescribeClientQuotasRequest, DescribeClientQuotasResponse, DescribedQuotas, ErrorCode,
    QuotaEntityPart as Part, QuotaFilter, QuotaValue,
};
use crate::runtime;

impl Handler for DescribeClientQuotasRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        (access.cluster(Operation::DescribeConfigs)).map_err(|it| refused(it.into()))
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        if let Err(refusal) = check(&self.components) {
            return call.answer::<Self>(&refused(refusal));
        }
        let (quotas, mut entries) = (call.broker.topics().image().quotas().clone(), Vec::new());
        let _memory = cost::reserve_listing(quotas.count(), call);
        for (entity, rates) in quotas.iter() {
            let entity = parts_of(entity);
            let is_met = |filter| entity.iter().any(|part| passes(part, filter));
            if self.components.iter().all(is_met)
                && (!self.strict || entity.len() == self.components.len())
            {
                let values = values_of(rates);
                entries.push(DescribedQuotas { entity, values });
            }
            runtime::yield_if_needed().await;
        }
        call.answer::<Self>(&DescribeClientQuotasResponse {
            error_message: None,
            entries: Some(entries),
            ..Default::default()
        })
    }
}

fn refused(refusal: Refusal) -> DescribeClientQuotasResponse {
    let (error_code, error_message) = refusal.into_fields();
    DescribeClientQuotasResponse {
        error_code,
        error_message,
        entries: None,
        ..Default::default()
    }
}

fn check(filters: &[QuotaFilter]) -> Result<(), Refusal> {
    for filter in filters {
        match filter.entity_type.as_str() {
            Part::IP if filters.len() > 1 => {
                return Err(Refusal::invalid("a filter for addresses has no other part"));
            }
            Part::USER | Part::CLIENT_ID | Part::IP => {}
            "" => return Err(Refusal::invalid("the type of an entity is empty")),
            other => {
                let cause = format!("there is no type of entity {other:?}");
                return Err(Refusal::new(ErrorCode::UNSUPPORTED_VERSION, cause));
            }
        }
        match (filter.match_type, filter._match.is_some()) {
            (QuotaFilter::EXACT, true) | (QuotaFilter::DEFAULT | QuotaFilter::SPECIFIED, false) => {
            }
            _ => {
                let cause = "a match is of type 0 with a name, or of type 1 or 2 without";
                return Err(Refusal::invalid(cause));
            }
        }
    }
    match controller::repeated(filters.iter().map(|it| &it.entity_type)).first() {
        Some(kind) => Err(Refusal::invalid(format!("the filter has {kind} twice"))),
        None => Ok(()),
    }
}

fn passes(part: &Part, filter: &QuotaFilter) -> bool {
    part.entity_type == filter.entity_type
        && (filter.match_type == QuotaFilter::SPECIFIED || part.entity_name == filter._match)
}

fn parts_of(entity: QuotaEntity) -> Vec<Part> {
    let part = |(kind, name): (&str, _)| {
        let entity_name = match name {
            QuotaName::Absent => return None,
            QuotaName::Default => None,
            QuotaName::Named(name) => Some(name),
        };
        Some(Part {
            entity_type: kind.into(),
            entity_name,
        })
    };
    let halves = [
        (Part::CLIENT_ID, entity.client_id),
        (Part::USER, entity.user),
    ];
    halves.into_iter().filter_map(part).collect()
}

fn values_of(rates: QuotaRates) -> Vec<QuotaValue> {
    let value = |(key, traffic): (&str, _)| {
        Some(QuotaValue {
            key: key.into(),
            value: rates.of(traffic)? as f64,
        })
    };
    let keys = [
        (QuotaValue::FETCH, Traffic::Fetch),
        (QuotaValue::PRODUCE, Traffic::Produce),
    ];
    keys.into_iter().filter_map(value).collect()
}
