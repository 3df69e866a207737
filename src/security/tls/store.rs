//! What a key store or a trust store holds, whichever of the three formats it has.

use p12_keystore::error::Error as Pkcs12Error;
use p12_keystore::{CertificateBag, Pkcs12Archive};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::{der, jks, pem};

pub type Certificate = CertificateDer<'static>;

/// A private key, and its certificates with its own first.
pub type KeyEntry = (PrivateKeyDer<'static>, Vec<Certificate>);

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("it is neither JKS, PKCS#12 nor PEM")]
    Unknown,
    #[error("it is damaged or cut short")]
    Damaged,
    #[error("its password is wrong or missing, or it is damaged")]
    Password,
    #[error("its key is encrypted, and ssl.key.password does not open it")]
    KeyPassword,
    #[error(
        "its key is encrypted in a way that Corelane cannot read; \
         `openssl pkcs8 -topk8 -v2 aes-256-cbc` converts it"
    )]
    KeyEncryption,
    #[error("it cannot be read as PKCS#12: {0}")]
    Pkcs12(Pkcs12Error),
    #[error("it has no private key")]
    NoKey,
    #[error("it has no certificate")]
    NoCertificate,
}

#[derive(Clone, Copy, Default)]
pub struct Passwords<'a> {
    pub store: Option<&'a str>,
    pub key: Option<&'a str>,
}

/// The first, if there are several.
pub fn key_entry(bytes: &[u8], passwords: Passwords<'_>) -> Result<KeyEntry, StoreError> {
    let (key, chain) = match Format::of(bytes)? {
        Format::Jks => jks::key_entry(bytes, passwords)?,
        Format::Pkcs12 => pkcs12_key_entry(&open_pkcs12(bytes, passwords.store)?)?,
        Format::Pem(text) => (pem::key(text, passwords.key)?, pem::certificates(text)?),
    };
    Ok((key, required(chain)?))
}

/// As in Java, the certificate of a key in the store is trusted too, and its issuers are not.
pub fn trusted(bytes: &[u8], password: Option<&str>) -> Result<Vec<Certificate>, StoreError> {
    required(match Format::of(bytes)? {
        Format::Jks => jks::trusted(bytes, password)?,
        Format::Pem(text) => pem::certificates(text)?,
        Format::Pkcs12 => {
            let Pkcs12Archive { keys, certs, .. } = open_pkcs12(bytes, password)?;
            let counts =
                |it: &&CertificateBag| it.trusted || it.local_key_id.is_some() || keys.is_empty();
            certs.iter().filter(counts).map(certificate_of).collect()
        }
    })
}

/// Decrypts an `EncryptedPrivateKeyInfo`. The reader of PKCS#12 knows the older schemes that Java
/// needs as well as the current ones, so the key is put in an archive of its own.
pub fn decrypt_key(encrypted: &[u8], password: &str) -> Result<PrivateKeyDer<'static>, StoreError> {
    const DATA: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01";
    const SHROUDED_KEY: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01\x02";
    let labelled = |oid, content: &[u8]| {
        let (oid, content) = (der::element(der::OID, &[oid]), [content]);
        der::element(
            der::SEQUENCE,
            &[&oid, &der::element(der::EXPLICIT_0, &content)],
        )
    };
    let data_of = |item: Vec<u8>| {
        let list = der::element(der::SEQUENCE, &[&item]);
        labelled(DATA, &der::element(der::OCTET_STRING, &[&list]))
    };
    let safes = data_of(data_of(labelled(SHROUDED_KEY, encrypted)));
    let version = der::element(der::INTEGER, &[&[3]]);
    match Pkcs12Archive::from_pkcs12(&der::element(der::SEQUENCE, &[&version, &safes]), password) {
        Ok(archive) => Ok(pkcs12_key_entry(&archive)?.0),
        Err(Pkcs12Error::UnsupportedEncryptionScheme) => Err(StoreError::KeyEncryption),
        Err(_) => Err(StoreError::KeyPassword),
    }
}

enum Format<'a> {
    Jks,
    Pkcs12,
    Pem(&'a str),
}

impl<'a> Format<'a> {
    fn of(bytes: &'a [u8]) -> Result<Self, StoreError> {
        match (str::from_utf8(bytes), bytes) {
            (Ok(text), _) if text.contains(pem::BEGIN) => Ok(Self::Pem(text)),
            (_, [der::SEQUENCE, 0x80..=0x84, ..]) => Ok(Self::Pkcs12),
            _ if bytes.starts_with(&jks::MAGIC) => Ok(Self::Jks),
            _ => Err(StoreError::Unknown),
        }
    }
}

fn required(certificates: Vec<Certificate>) -> Result<Vec<Certificate>, StoreError> {
    match certificates.is_empty() {
        true => Err(StoreError::NoCertificate),
        false => Ok(certificates),
    }
}

fn open_pkcs12(bytes: &[u8], password: Option<&str>) -> Result<Pkcs12Archive, StoreError> {
    Pkcs12Archive::from_pkcs12(bytes, password.unwrap_or_default()).map_err(|error| match error {
        Pkcs12Error::MacError(_) => StoreError::Password,
        error => StoreError::Pkcs12(error),
    })
}

/// An archive's certificates have no order, so the chain is found by their issuers.
fn pkcs12_key_entry(archive: &Pkcs12Archive) -> Result<KeyEntry, StoreError> {
    let key = archive.keys.first().ok_or(StoreError::NoKey)?;
    let id: Option<&[u8]> = key.local_key_id.as_ref().map(AsRef::as_ref);
    let mut others = Vec::from_iter(&archive.certs);
    let mut next = (others.iter()).position(|it| it.local_key_id.as_deref() == id);
    let mut chain = Vec::new();
    while let Some(bag) = next.map(|index| others.remove(index)) {
        chain.push(certificate_of(bag));
        let (subject, issuer) = (bag.cert.subject(), bag.cert.issuer());
        next = (others.iter()).position(|it| it.cert.subject() == issuer && subject != issuer);
    }
    Ok((
        PrivateKeyDer::Pkcs8(key.key.as_der().to_vec().into()),
        chain,
    ))
}

fn certificate_of(bag: &CertificateBag) -> Certificate {
    bag.cert.as_der().to_vec().into()
}
