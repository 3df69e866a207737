//! SaslHandshake and SaslAuthenticate where no login is due. A login itself is in `login`.

use super::{Access, Call, Handler, Reply, Whole};
use crate::protocol::{
    ErrorCode, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest,
    SaslHandshakeResponse,
};

impl Handler for SaslHandshakeRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        Ok(access.anyone())
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        call.answer::<Self>(&SaslHandshakeResponse {
            error_code: ErrorCode::ILLEGAL_SASL_STATE,
            mechanisms: Vec::new(),
        })
    }
}

impl Handler for SaslAuthenticateRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        Ok(access.anyone())
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        let cause = match call.session.protocol().has_sasl() {
            true => "the connection has logged in already",
            false => "this listener does not use SASL",
        };
        call.answer::<Self>(&SaslAuthenticateResponse {
            error_code: ErrorCode::ILLEGAL_SASL_STATE,
            error_message: Some(cause.into()),
            ..Default::default()
        })
    }
}
