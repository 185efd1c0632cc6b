//! The operator's own certificate authority, the servers' certificate, and the key for shuffle tokens.
//!
//! The authority and the token key last; the servers' certificate is renewed under them, so running pods notice nothing.

use std::collections::BTreeMap;
use std::time::SystemTime;

use anyhow::{Context, Result};
use chrono::{DateTime, Datelike, SecondsFormat, TimeDelta, Utc};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};

use crate::id::random_name;
use crate::tls::{CERTIFICATE, Identity, PRIVATE_KEY, SERVER_NAME, TOKEN_KEY};

pub(crate) const AUTHORITY: &str = "ca.crt";
const AUTHORITY_KEY: &str = "ca.key";
const AUTHORITY_ISSUED: &str = "ca.issued";
const SERVER_ISSUED: &str = "tls.issued";

const AUTHORITY_LIFETIME: TimeDelta = TimeDelta::days(3650);
const SERVER_LIFETIME: TimeDelta = TimeDelta::days(90);

/// How long before its issue a certificate is valid. It covers nodes whose clocks are behind.
const CLOCK_MARGIN: TimeDelta = TimeDelta::days(1);

/// The parts by name, as a Secret holds them.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Credentials(pub BTreeMap<String, String>);

impl Credentials {
    /// These credentials, with whatever is missing, unusable or due made anew.
    pub fn renewed(&self, now: impl Into<SystemTime>) -> Result<Self> {
        let now = DateTime::<Utc>::from(now.into());

        let mut renewed = self.clone();
        let authority_key = match self.current_authority_key(now) {
            Some(key) => key,
            None => renewed.replace_authority(now)?,
        };
        if renewed.is_due(SERVER_ISSUED, SERVER_LIFETIME, now) || renewed.identity().is_err() {
            renewed.issue_server_certificate(authority_key, now)?;
        }
        Ok(renewed)
    }

    /// The authority's certificate, in PEM.
    pub fn authority(&self) -> Result<String> {
        Ok(self.part(AUTHORITY)?.into())
    }

    pub fn identity(&self) -> Result<Identity> {
        let identity = Identity::new(|name| self.part(name).map(Vec::from).map_err(std::io::Error::other))?;
        Ok(identity)
    }

    fn part(&self, name: &str) -> Result<&str> {
        self.0
            .get(name)
            .map(String::as_str)
            .with_context(|| format!("the credentials have no {name}"))
    }

    fn set_part(&mut self, name: &str, part: String) {
        self.0.insert(name.into(), part);
    }

    /// Whether a certificate is missing, or has used two thirds of its lifetime, in whole days.
    fn is_due(&self, issued_part: &str, lifetime: TimeDelta, now: DateTime<Utc>) -> bool {
        let Ok(issued) = self.part(issued_part) else {
            return true;
        };
        let Ok(issued) = DateTime::parse_from_rfc3339(issued) else {
            return true;
        };
        now >= issued + TimeDelta::days(lifetime.num_days() * 2 / 3)
    }

    /// The authority's key, unless the authority is incomplete, unreadable or due.
    fn current_authority_key(&self, now: DateTime<Utc>) -> Option<KeyPair> {
        let is_complete = self.0.contains_key(AUTHORITY) && self.0.contains_key(TOKEN_KEY);
        if !is_complete || self.is_due(AUTHORITY_ISSUED, AUTHORITY_LIFETIME, now) {
            return None;
        }
        KeyPair::from_pem(self.part(AUTHORITY_KEY).ok()?).ok()
    }

    /// Drops every part for a new authority and token key, and returns the authority's key.
    fn replace_authority(&mut self, now: DateTime<Utc>) -> Result<KeyPair> {
        let key = KeyPair::generate()?;
        let certificate = valid_for(authority_params(), now, AUTHORITY_LIFETIME).self_signed(&key)?;

        self.0.clear();
        self.set_part(AUTHORITY, certificate.pem());
        self.set_part(AUTHORITY_KEY, key.serialize_pem());
        self.set_part(AUTHORITY_ISSUED, timestamp(now));
        self.set_part(TOKEN_KEY, random_name() + &random_name());
        Ok(key)
    }

    fn issue_server_certificate(&mut self, authority_key: KeyPair, now: DateTime<Utc>) -> Result<()> {
        let key = KeyPair::generate()?;
        let issuer = Issuer::new(authority_params(), authority_key);
        let certificate = valid_for(server_params()?, now, SERVER_LIFETIME).signed_by(&key, &issuer)?;

        self.set_part(CERTIFICATE, certificate.pem());
        self.set_part(PRIVATE_KEY, key.serialize_pem());
        self.set_part(SERVER_ISSUED, timestamp(now));
        Ok(())
    }
}

fn timestamp(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::AutoSi, true)
}

fn valid_for(mut params: CertificateParams, now: DateTime<Utc>, lifetime: TimeDelta) -> CertificateParams {
    let midnight = |time: DateTime<Utc>| rcgen::date_time_ymd(time.year(), time.month() as u8, time.day() as u8);
    params.not_before = midnight(now - CLOCK_MARGIN);
    params.not_after = midnight(now + lifetime);
    params
}

fn authority_params() -> CertificateParams {
    let mut params = CertificateParams::default();
    params
        .distinguished_name
        .push(DnType::CommonName, "policyjob authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

fn server_params() -> Result<CertificateParams> {
    let mut params = CertificateParams::new([SERVER_NAME.into()])?;
    params.distinguished_name.push(DnType::CommonName, SERVER_NAME);
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    Ok(params)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const DAY: Duration = Duration::from_hours(24);

    #[test]
    fn the_servers_certificate_is_renewed_under_the_same_authority() {
        let now = SystemTime::now();
        let first = Credentials::default().renewed(now).unwrap();
        assert!(first.renewed(now + DAY * 59).unwrap() == first);

        let same_after = |days: u32| {
            let renewed = first.renewed(now + DAY * days).unwrap();
            [AUTHORITY, TOKEN_KEY, CERTIFICATE].map(|part| renewed.0[part] == first.0[part])
        };
        assert_eq!(same_after(61), [true, true, false]);
        assert_eq!(same_after(3000), [false, false, false]);
    }

    #[test]
    fn a_time_of_issue_may_have_any_number_of_decimals() {
        for issued in ["1970-01-02T00:00:00Z", "1970-01-02T00:00:00.1234567Z"] {
            let mut credentials = Credentials::default();
            credentials.set_part(SERVER_ISSUED, issued.into());
            let is_due_on = |day| {
                let now = DateTime::UNIX_EPOCH + TimeDelta::days(day);
                credentials.is_due(SERVER_ISSUED, SERVER_LIFETIME, now)
            };
            assert!(!is_due_on(60), "{issued}");
            assert!(is_due_on(62), "{issued}");
        }
    }
}
