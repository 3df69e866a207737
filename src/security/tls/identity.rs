//! A private key with its certificates, checked to belong together.

use std::collections::BTreeSet;
use std::sync::Arc;

use pkcs8::PrivateKeyInfoRef;
use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::CertifiedKey;
use x509_parser::prelude::{ASN1Time, X509Certificate, parse_x509_certificate};

use super::store::KeyEntry;
use super::{der, subject};
use crate::config::TlsSettings;

#[derive(Debug, thiserror::Error)]
pub enum IdentityError {
    #[error("its certificate is malformed")]
    Malformed,
    #[error("its key must be RSA of 2,048 to 4,096 bits, ECDSA on P-256 or P-384, or Ed25519")]
    KeyType,
    #[error("its key does not belong to its first certificate")]
    Mismatch,
    #[error("its certificate is valid only from {0} to {1}")]
    NotValidNow(ASN1Time, ASN1Time),
    #[error("its subject is {new:?} and no longer {old:?}; restart, or set ssl.allow.dn.changes")]
    OtherSubject { old: String, new: String },
    #[error("its certificate no longer has {0:?}; restart, or set ssl.allow.san.changes")]
    LostName(String),
}

pub struct Identity {
    pub key: Arc<CertifiedKey>,
    pub subject: String,
    pub expiry: ASN1Time,
    start: ASN1Time,
    names: BTreeSet<String>,
}

impl Identity {
    pub fn new((key, chain): KeyEntry) -> Result<Self, IdentityError> {
        let (_, own) = parse_x509_certificate(&chain[0]).or(Err(IdentityError::Malformed))?;
        let signer = match (any_supported_type(&key), with_public_part(&key, &own)) {
            (Ok(signer), _) => signer,
            (_, Some(whole)) => any_supported_type(&whole).or(Err(IdentityError::Mismatch))?,
            (_, None) => return Err(IdentityError::KeyType),
        };
        if (signer.public_key()).is_some_and(|public| *public != *own.public_key().raw) {
            return Err(IdentityError::Mismatch);
        }
        let names = own.subject_alternative_name().ok().flatten().into_iter();
        let names = names.flat_map(|it| &it.value.general_names);
        Ok(Self {
            subject: subject::format(own.subject()),
            expiry: own.validity().not_after,
            start: own.validity().not_before,
            names: names.map(ToString::to_string).collect(),
            key: Arc::new(CertifiedKey::new(chain.clone(), signer)),
        })
    }

    pub fn check_dates(&self) -> Result<(), IdentityError> {
        match (self.start..=self.expiry).contains(&ASN1Time::now()) {
            true => Ok(()),
            false => Err(IdentityError::NotValidNow(self.start, self.expiry)),
        }
    }

    /// Whether those who accept `old` can be expected to accept this.
    pub fn check_can_replace(
        &self,
        old: &Self,
        settings: &TlsSettings,
    ) -> Result<(), IdentityError> {
        if self.key.cert == old.key.cert {
            return Ok(());
        } else if self.subject != old.subject && !settings.allows_other_subject {
            let (old, new) = (old.subject.clone(), self.subject.clone());
            return Err(IdentityError::OtherSubject { old, new });
        }
        match old.names.difference(&self.names).next() {
            Some(name) if !settings.allows_fewer_names => Err(IdentityError::LostName(name.into())),
            _ => self.check_dates(),
        }
    }
}

/// Java writes a key on a curve without its public part, which ring insists on. The certificate has it.
fn with_public_part(
    key: &PrivateKeyDer<'_>,
    certificate: &X509Certificate<'_>,
) -> Option<PrivateKeyDer<'static>> {
    let info = PrivateKeyInfoRef::try_from(key.secret_der()).ok()?;
    let (_, fields) = x509_parser::der_parser::parse_der(info.private_key.as_bytes()).ok()?;
    let secret = fields.as_sequence().ok()?.get(1)?.as_slice().ok();
    let secret = secret.filter(|secret| matches!(secret.len(), 32 | 48))?;
    let point = &certificate.public_key().subject_public_key.data;
    let fields = [
        der::element(der::INTEGER, &[&[1]]),
        der::element(der::OCTET_STRING, &[secret]),
        der::element(
            der::EXPLICIT_1,
            &[&der::element(der::BIT_STRING, &[&[0], point])],
        ),
    ];
    let whole = der::element(der::SEQUENCE, &[&fields.concat()]);
    Some(PrivateKeyDer::Sec1(whole.into()))
}
