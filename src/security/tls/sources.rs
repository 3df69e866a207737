//! The settings of TLS together with what their files held at one moment.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::identity::Identity;
use super::store::{self, Certificate, Passwords, StoreError};
use super::{TlsError, pem};
use crate::config::{Secret, TlsSettings};
use crate::types::MIB;

const FILE_BYTES_MAX: u64 = 4 * MIB as u64;

/// Where distributions keep the authorities that the host trusts.
const HOST_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// Contents are compared, since times of change miss a swapped link and a quick second write.
#[derive(PartialEq)]
pub struct Sources {
    pub settings: TlsSettings,
    key_store: Option<StoreFile>,
    trust_store: Option<StoreFile>,
}

#[derive(PartialEq)]
struct StoreFile {
    path: PathBuf,
    content: Result<Vec<u8>, String>,
}

impl Sources {
    /// This blocks.
    pub fn read(settings: TlsSettings) -> Self {
        Self {
            key_store: settings.key_store.as_deref().map(StoreFile::read),
            trust_store: settings.trust_store.as_deref().map(StoreFile::read),
            settings,
        }
    }

    pub fn identity(&self) -> Result<Option<Identity>, TlsError> {
        let settings = &self.settings;
        let passwords = Passwords {
            store: settings.key_store_password.as_ref().map(Secret::expose),
            key: settings.key_password.as_ref().map(Secret::expose),
        };
        let entry = match (&self.key_store, &settings.key, &settings.chain) {
            (None, None, None) => return Ok(None),
            (Some(file), None, None) => file.parse(|bytes| store::key_entry(bytes, passwords)),
            (None, Some(key), Some(chain)) => {
                let text = [key.expose(), chain.expose()].join("\n");
                store::key_entry(text.as_bytes(), passwords).map_err(|it| it.to_string())
            }
            _ => {
                return Err(TlsError::Settings(
                    "give either ssl.keystore.location, or both ssl.keystore.key and \
                     ssl.keystore.certificate.chain",
                ));
            }
        };
        let entry = entry.map_err(|cause| self.key_store_fault(cause))?;
        let identity = Identity::new(entry).map_err(|cause| self.key_store_fault(cause))?;
        Ok(Some(identity))
    }

    pub fn key_store_fault(&self, cause: impl ToString) -> TlsError {
        fault("key", self.key_store.as_ref(), cause)
    }

    pub fn trust_store_fault(&self, cause: impl ToString) -> TlsError {
        fault("trust", self.trust_store.as_ref(), cause)
    }

    pub fn trusted(&self) -> Result<Option<Vec<Certificate>>, TlsError> {
        let password = self.settings.trust_store_password.as_ref();
        let parse = |bytes: &[u8]| store::trusted(bytes, password.map(Secret::expose));
        let trusted = match (&self.trust_store, &self.settings.trusted) {
            (None, None) => return Ok(None),
            (Some(file), None) => file.parse(parse),
            (None, Some(text)) => parse(text.expose().as_bytes()).map_err(|it| it.to_string()),
            (Some(_), Some(_)) => {
                let problem = "give either ssl.truststore.location or ssl.truststore.certificates";
                return Err(TlsError::Settings(problem));
            }
        };
        (trusted.map(Some)).map_err(|cause| self.trust_store_fault(cause))
    }
}

/// The authorities that the host trusts; none if it has no such file.
pub fn trusted_by_host() -> Vec<Certificate> {
    let named = std::env::var_os("SSL_CERT_FILE").map(PathBuf::from);
    let paths = named.map_or(Vec::from(HOST_BUNDLES.map(PathBuf::from)), |it| vec![it]);
    let bundle = paths.iter().find_map(|path| read(path).ok());
    pem::certificates(&String::from_utf8_lossy(&bundle.unwrap_or_default())).unwrap_or_default()
}

impl StoreFile {
    fn read(path: &Path) -> Self {
        Self {
            path: path.into(),
            content: read(path).map_err(|error| error.to_string()),
        }
    }

    fn parse<T>(&self, parse: impl FnOnce(&[u8]) -> Result<T, StoreError>) -> Result<T, String> {
        parse(self.content.as_ref()?).map_err(|error| error.to_string())
    }
}

fn fault(kind: &'static str, file: Option<&StoreFile>, cause: impl ToString) -> TlsError {
    TlsError::Store {
        kind,
        place: file.map_or("in the settings".into(), |it| format!("{:?}", it.path)),
        cause: cause.to_string(),
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe would wait for ever.
    let facts = path.metadata()?;
    if !facts.is_file() || facts.len() > FILE_BYTES_MAX {
        let cause = format!("it is not a file of at most {FILE_BYTES_MAX} bytes");
        return Err(io::Error::other(cause));
    }
    let mut bytes = Vec::new();
    File::open(path)?
        .take(FILE_BYTES_MAX)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}
