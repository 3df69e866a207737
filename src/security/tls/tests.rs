//! Subjects, trust, and stores that are damaged. `tests/interop/test_tls.py` has the stores of real tools.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::UnixTime;
use rustls::server::danger::ClientCertVerifier;
use x509_parser::prelude::{FromDer, X509Name};

use super::identity::Identity;
use super::store::{self, Passwords, StoreError};
use super::trust::Trust;
use super::{der, jks, subject};
use crate::config::Config;

const SET: u8 = 0x31;
const UTF8: u8 = 0x0c;
const CN: &[u8] = &[0x55, 4, 3];
const O: &[u8] = &[0x55, 4, 10];
const EMAIL: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x09\x01";

/// A type, and the tag and bytes of its value.
type Attribute = (&'static [u8], u8, &'static [u8]);

fn subject_of(parts: &[&[Attribute]]) -> String {
    let pair = |&(oid, tag, value): &Attribute| {
        let (oid, value) = (der::element(der::OID, &[oid]), der::element(tag, &[value]));
        der::element(der::SEQUENCE, &[&oid, &value])
    };
    let set = |part: &&[_]| der::element(SET, &[&Vec::from_iter(part.iter().flat_map(pair))]);
    let name = der::element(
        der::SEQUENCE,
        &[&Vec::from_iter(parts.iter().flat_map(set))],
    );
    subject::format(&X509Name::from_der(&name).unwrap().1)
}

#[test]
fn a_subject_is_written_as_java_writes_it() {
    let cases: [(&[&[Attribute]], &str); _] = [
        (&[&[(O, UTF8, b"b")], &[(CN, UTF8, b"a")]], "CN=a,O=b"),
        (&[&[(CN, UTF8, b"a"), (O, UTF8, b"b")]], "CN=a+O=b"),
        (&[&[(CN, UTF8, b"a,O=b")]], r"CN=a\,O\=b"),
        (
            &[&[(CN, UTF8, b"#+<>;\"\\/\0")]],
            r#"CN=\#\+\<\>\;\"\\/\00"#,
        ),
        (&[&[(CN, UTF8, b"  a b ")]], r"CN=\ \ a b\ "),
        (&[&[(CN, UTF8, b"Zo\xc3\xab")]], "CN=Zoë"),
        (&[&[(CN, der::INTEGER, &[7])]], "CN=#020107"),
        (
            &[&[(EMAIL, 0x16, b"a@b")]],
            "1.2.840.113549.1.9.1=#1603614062",
        ),
        (&[], ""),
    ];
    for (parts, expected) in cases {
        assert_eq!(subject_of(parts), expected);
    }
    // Java 17 reads all of these as UTF-8, with replacement characters that other subjects share.
    assert_eq!(subject_of(&[&[(CN, 0x1e, b"\0Z\0o\0\xeb")]]), "CN=Zoë");
    assert_eq!(subject_of(&[&[(CN, 0x14, b"Zo\xeb")]]), "CN=Zoë");
    assert_eq!(subject_of(&[&[(CN, UTF8, b"\xff")]]), "CN=#0c01ff");
}

#[test]
fn a_damaged_store_is_an_error_whatever_it_claims() {
    let own = rcgen::generate_simple_self_signed(["host".to_owned()]).unwrap();
    let pem = own.signing_key.serialize_pem() + &own.cert.pem();
    let field = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
    let protected = [
        der::element(der::SEQUENCE, &[]),
        der::element(der::OCTET_STRING, &[&[0; 50]]),
    ];
    let jks = [
        &jks::MAGIC[..],
        b"\0\0\0\x02\0\0\0\x01\0\0\0\x01\0\x01a",
        &[0; 8],
        &field(&der::element(der::SEQUENCE, &[&protected.concat()])),
        b"\0\0\0\x01\0\x05X.509",
        &field(own.cert.der()),
        &[0; 20],
    ]
    .concat();
    let (store, key) = (None, Some("secret"));
    let identity_of =
        |bytes: &[u8]| store::key_entry(bytes, Passwords { store, key }).map(Identity::new);
    assert!(matches!(
        identity_of(pem.replace('\n', " ").as_bytes()),
        Ok(Ok(_))
    ));
    assert!(matches!(identity_of(&jks), Err(StoreError::KeyPassword)));
    assert_eq!(
        store::trusted(&jks, None).unwrap(),
        [own.cert.der().clone()]
    );
    assert!(matches!(
        store::trusted(&jks, key),
        Err(StoreError::Password)
    ));

    for whole in [&jks, pem.trim_end_matches(|c| c != ' ').as_bytes()] {
        for index in 0..whole.len() {
            assert!(!matches!(identity_of(&whole[..index]), Ok(Ok(_))));
            let mut changed = whole.to_vec();
            changed[index] = 0xff;
            assert!(!matches!(identity_of(&changed), Ok(Ok(_))));
        }
    }
    assert!((0..jks.len()).all(|length| store::trusted(&jks[..length], None).is_err()));
}

#[test]
fn a_trusted_certificate_vouches_for_others_only_if_it_is_an_authority() {
    let (config, _) = Config::load(None, &["listeners=SSL://127.0.0.1:0".into()]).unwrap();
    #[allow(deprecated, reason = "the crate has only one provider")]
    let provider = rustls::crypto::ring::default_provider().into();
    let (key, now) = (|| KeyPair::generate().unwrap(), UnixTime::now());
    let params = || CertificateParams::new(["host".to_owned()]).unwrap();
    let host = "host".try_into().unwrap();
    for is_ca in [
        IsCa::NoCa,
        IsCa::ExplicitNoCa,
        IsCa::Ca(BasicConstraints::Unconstrained),
    ] {
        let (mut own, vouches) = (params(), matches!(is_ca, IsCa::Ca(_)));
        own.is_ca = is_ca;
        let trusted = CertifiedIssuer::self_signed(own, key()).unwrap();
        let mut expired = params();
        expired.not_after = rcgen::date_time_ymd(2000, 1, 1);
        let [other, expired] =
            [params(), expired].map(|it| it.signed_by(&key(), &trusted).unwrap());
        let store = vec![trusted.der().clone(), expired.der().clone()];
        let trust = Trust::new(store, &config.transport.tls[0].given(), &provider).unwrap();
        for (shown, passes) in [
            (trusted.der(), true),
            (other.der(), vouches),
            (expired.der(), false),
        ] {
            assert_eq!(trust.verify_client_cert(shown, &[], now).is_ok(), passes);
            assert_eq!(
                trust
                    .verify_server_cert(shown, &[], &host, &[], now)
                    .is_ok(),
                passes
            );
        }
    }
}
