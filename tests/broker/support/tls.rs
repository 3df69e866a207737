//! Certificates, and a client that speaks TLS by rustls's own streams.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use tempfile::TempDir;

use super::{PATIENCE, frame};

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    directory: TempDir,
}

pub struct TlsClient(pub StreamOwned<ClientConnection, TcpStream>);

impl Authority {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let directory = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let this = Self { issuer, directory };
        this.write("authority", &this.issuer.pem());
        this
    }

    /// A new key and its certificate, as PEM.
    pub fn issue(&self, name: &str, hosts: &[&str]) -> String {
        let hosts = Vec::from_iter(hosts.iter().map(ToString::to_string));
        let (mut params, key) = (
            CertificateParams::new(hosts).unwrap(),
            KeyPair::generate().unwrap(),
        );
        params.distinguished_name.push(DnType::CommonName, name);
        key.serialize_pem() + &params.signed_by(&key, &self.issuer).unwrap().pem()
    }

    /// Replaces the file in one step.
    pub fn write(&self, name: &str, content: &str) -> PathBuf {
        std::fs::write(self.path("new"), content).unwrap();
        std::fs::rename(self.path("new"), self.path(name)).unwrap();
        self.path(name)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// The settings of one who trusts this authority, and has a new certificate in the file `name`.
    pub fn settings(&self, name: &str, hosts: &[&str]) -> [String; 2] {
        let key_store = self.write(name, &self.issue(name, hosts));
        [
            format!("ssl.keystore.location={}", key_store.display()),
            format!(
                "ssl.truststore.location={}",
                self.path("authority").display()
            ),
        ]
    }

    /// `identity` is a file with a key and its certificate. The handshake comes with the first use.
    pub fn connect(&self, address: &str, identity: Option<&Path>) -> TlsClient {
        let mut roots = RootCertStore::empty();
        roots.add(self.issuer.der().clone()).unwrap();
        #[allow(deprecated, reason = "the crate has only one provider")]
        let builder = ClientConfig::builder().with_root_certificates(roots);
        let config = match identity {
            None => builder.with_no_client_auth(),
            Some(file) => {
                let chain = vec![CertificateDer::from_pem_file(file).unwrap()];
                let key = PrivateKeyDer::from_pem_file(file).unwrap();
                builder.with_client_auth_cert(chain, key).unwrap()
            }
        };
        let socket = TcpStream::connect(address).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let host = socket.peer_addr().unwrap().ip().into();
        let connection = ClientConnection::new(Arc::new(config), host).unwrap();
        TlsClient(StreamOwned::new(connection, socket))
    }
}

impl TlsClient {
    pub fn encode<R: Request>(version: i16, request: &R) -> Vec<u8> {
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version);
        let mut bytes = Vec::new();
        (header.encode(&mut bytes, R::header_version(version))).unwrap();
        request.encode(&mut bytes, version).unwrap();
        frame(&[&bytes])
    }

    pub fn send<R: Request>(&mut self, version: i16, request: &R) -> io::Result<()> {
        self.0.write_all(&Self::encode(version, request))?;
        self.0.flush()
    }

    pub fn receive<R: Request>(&mut self, version: i16) -> io::Result<R::Response> {
        let mut length = [0; 4];
        self.0.read_exact(&mut length)?;
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        self.0.read_exact(&mut frame)?;
        let frame = &mut bytes::Bytes::from(frame);
        ResponseHeader::decode(frame, R::Response::header_version(version)).unwrap();
        Ok(R::Response::decode(frame, version).unwrap())
    }

    pub fn call<R: Request>(&mut self, version: i16, request: &R) -> io::Result<R::Response> {
        self.send(version, request)?;
        self.receive::<R>(version)
    }

    /// Whether the broker has shown the certificate in this PEM text.
    pub fn was_shown(mut self, pem: &str) -> bool {
        self.0.flush().unwrap();
        let expected = CertificateDer::from_pem_slice(pem.as_bytes()).unwrap();
        self.0.conn.peer_certificates().unwrap()[0] == expected
    }
}
