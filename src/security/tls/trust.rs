//! Whose certificates are accepted: those that a trusted authority has issued and, as in Java, the trusted
//! ones themselves.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, Error, RootCertStore, SignatureScheme};
use x509_parser::prelude::{X509Certificate, X509Version, parse_x509_certificate};

use super::store::Certificate;
use crate::config::{ClientAuth, TlsSettings};

#[derive(Debug)]
pub struct Trust {
    certificates: Vec<Certificate>,
    roots: Arc<RootCertStore>,
    /// `None` if no authority is trusted.
    of_clients: Option<Arc<dyn ClientCertVerifier>>,
    /// Clients choose their certificate by these.
    issuers: Vec<DistinguishedName>,
    algorithms: WebPkiSupportedAlgorithms,
    checks_host: bool,
    requires_certificate: bool,
}

impl Trust {
    /// `None` if no certificate is usable.
    pub fn new(
        certificates: Vec<Certificate>,
        settings: &TlsSettings,
        provider: &Arc<CryptoProvider>,
    ) -> Option<Self> {
        let (mut roots, mut issuers) = (RootCertStore::empty(), Vec::new());
        for certificate in &certificates {
            let Ok((_, parsed)) = parse_x509_certificate(certificate) else {
                continue;
            };
            // rustls takes any root for an authority, so one user could certify any other.
            let is_root = is_authority(&parsed) && roots.add(certificate.clone()).is_ok();
            let issuer = if is_root {
                parsed.subject()
            } else {
                parsed.issuer()
            };
            issuers.push(issuer.as_raw().to_vec().into());
        }
        let roots = Arc::new(roots);
        let of_clients =
            WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone());
        (!issuers.is_empty()).then(|| Self {
            certificates,
            roots,
            issuers,
            of_clients: of_clients.build().ok(),
            algorithms: provider.signature_verification_algorithms,
            checks_host: settings.checks_host,
            requires_certificate: settings.client_auth == ClientAuth::Required,
        })
    }

    /// This accepts a self-signed certificate that calls itself an authority, as OpenSSL's do.
    fn has_itself(&self, certificate: &CertificateDer<'_>) -> bool {
        self.certificates.iter().any(|it| **it == **certificate)
            && parse_x509_certificate(certificate)
                .is_ok_and(|(_, parsed)| parsed.validity().is_valid())
    }
}

/// X.509 version 1 cannot mark an authority, so there a self-issued certificate counts as one.
fn is_authority(certificate: &X509Certificate<'_>) -> bool {
    let is_old = certificate.version() == X509Version::V1;
    certificate.is_ca() || is_old && certificate.subject() == certificate.issuer()
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let (parsed, algorithms) = (ParsedCertificate::try_from(own)?, self.algorithms.all);
        if !self.has_itself(own) {
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.roots,
                issuers,
                now,
                algorithms,
            )?;
        }
        if self.checks_host {
            verify_server_name(&parsed, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl ClientCertVerifier for Trust {
    fn client_auth_mandatory(&self) -> bool {
        self.requires_certificate
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.issuers
    }

    fn verify_client_cert(
        &self,
        own: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        match &self.of_clients {
            _ if self.has_itself(own) => Ok(ClientCertVerified::assertion()),
            Some(verifier) => verifier.verify_client_cert(own, issuers, now),
            None => Err(rustls::CertificateError::UnknownIssuer.into()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
