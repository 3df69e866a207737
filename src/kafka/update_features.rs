//! UpdateFeatures: raises the cluster's format. All features of a request change, or none.

use super::api_versions::FIXED_FEATURES;
use super::{Access, Call, Handler, Reply, Whole, error};
use crate::controller::{self, Refusal, Upgrade};
use crate::metadata::Operation;
use crate::protocol::{
    ErrorCode, FORMAT_FEATURE, FeatureUpdateResult, UpdateFeaturesRequest, UpdateFeaturesResponse,
};
use crate::security::Forbidden;

impl Handler for UpdateFeaturesRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        let refuse = |forbidden: Forbidden| UpdateFeaturesResponse {
            error_code: forbidden.into(),
            error_message: Some(forbidden.to_string()),
            ..Default::default()
        };
        access.cluster(Operation::Alter).map_err(refuse)
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        let (error_code, error_message) = error::fields(update(&self, call).await);
        let updates = self.feature_updates.into_iter();
        let updated = updates.filter(|_| error_code == ErrorCode::NONE);
        let results = updated.map(|update| FeatureUpdateResult {
            feature: update.feature,
            error_code,
            error_message: None,
        });
        call.answer::<Self>(&UpdateFeaturesResponse {
            error_code,
            error_message,
            results: results.collect(),
            ..Default::default()
        })
    }
}

async fn update(request: &UpdateFeaturesRequest, call: Call<'_>) -> Result<(), Refusal> {
    let updates = &request.feature_updates;
    if !controller::repeated(updates.iter().map(|update| &update.feature)).is_empty() {
        return Err(Refusal::invalid("a feature is named twice"));
    }
    let mut format = None;
    for update in updates {
        let (name, level) = (update.feature.as_str(), update.max_version_level);
        let cause = match FIXED_FEATURES.iter().find(|fixed| fixed.0 == name) {
            Some(&(_, fixed)) if fixed == level => continue,
            Some((_, fixed)) => format!("{name} is always {fixed}"),
            None if name == FORMAT_FEATURE => {
                format = Some(level);
                continue;
            }
            None => format!("the only feature that can change is {FORMAT_FEATURE}"),
        };
        return Err(Refusal::new(ErrorCode::INVALID_UPDATE_VERSION, cause));
    }
    let Some(format) = format else {
        return Ok(());
    };
    let command = Upgrade {
        format,
        validate_only: request.validate_only,
    };
    call.broker.node.quorum.submit(command).await?
}
