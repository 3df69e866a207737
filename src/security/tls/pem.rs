//! PEM text. In a properties file it has lost its line ends, so no reader that counts on them will do.

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::PrivateKeyDer;

use super::store::{self, Certificate, StoreError};

pub const BEGIN: &str = "-----BEGIN ";
const DASHES: &str = "-----";

pub fn certificates(text: &str) -> Result<Vec<Certificate>, StoreError> {
    let blocks = blocks(text)?.into_iter();
    let blocks = blocks.filter(|(label, _)| matches!(*label, "CERTIFICATE" | "X509 CERTIFICATE"));
    blocks.map(|(_, body)| Ok(decode(body)?.into())).collect()
}

pub fn key(text: &str, password: Option<&str>) -> Result<PrivateKeyDer<'static>, StoreError> {
    let mut blocks = blocks(text)?.into_iter();
    let found = blocks.find(|(label, _)| label.ends_with("PRIVATE KEY"));
    let (label, body) = found.ok_or(StoreError::NoKey)?;
    // OpenSSL's own old way, which derives the key with one round of MD5.
    if body.contains("Proc-Type:") {
        return Err(StoreError::KeyEncryption);
    }
    let bytes = decode(body)?;
    match label {
        "ENCRYPTED PRIVATE KEY" => {
            store::decrypt_key(&bytes, password.ok_or(StoreError::KeyPassword)?)
        }
        "RSA PRIVATE KEY" => Ok(PrivateKeyDer::Pkcs1(bytes.into())),
        "EC PRIVATE KEY" => Ok(PrivateKeyDer::Sec1(bytes.into())),
        _ => Ok(PrivateKeyDer::Pkcs8(bytes.into())),
    }
}

/// Each label with its body. A block without its end is a file that is still being written.
fn blocks(text: &str) -> Result<Vec<(&str, &str)>, StoreError> {
    let blocks = text.split(BEGIN).skip(1).map(|block| {
        let (label, rest) = block.split_once(DASHES)?;
        Some((label, rest.split_once("-----END ")?.0))
    });
    Option::from_iter(blocks).ok_or(StoreError::Damaged)
}

fn decode(body: &str) -> Result<Vec<u8>, StoreError> {
    let digits = String::from_iter(body.split_whitespace());
    BASE64_STANDARD.decode(digits).or(Err(StoreError::Damaged))
}
