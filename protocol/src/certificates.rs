//! The operator's own certificate authority, the servers' certificate, and the key for shuffle tokens.
//!
//! The authority and the token key last; the servers' certificate is renewed under them, so running pods notice nothing.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};

use crate::id::random_name;
use crate::tls::{CERTIFICATE, Identity, PRIVATE_KEY, SERVER_NAME, TOKEN_KEY};

pub const AUTHORITY: &str = "ca.crt";
const AUTHORITY_KEY: &str = "ca.key";
const AUTHORITY_ISSUED: &str = "ca.issued";
const ISSUED: &str = "tls.issued";

const DAY: SignedDuration = SignedDuration::from_hours(24);
const AUTHORITY_DAYS: i32 = 3650;
const SERVER_DAYS: i32 = 90;

/// The parts by name, as a Secret holds them.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Credentials(pub BTreeMap<String, String>);

fn valid_for(mut params: CertificateParams, now: Timestamp, days: i32) -> CertificateParams {
    let date = |time: Timestamp| {
        let date = time.to_zoned(jiff::tz::TimeZone::UTC).date();
        rcgen::date_time_ymd(date.year().into(), date.month() as u8, date.day() as u8)
    };
    // A day's margin covers nodes whose clocks are behind.
    (params.not_before, params.not_after) = (date(now - DAY), date(now + DAY * days));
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

impl Credentials {
    fn part(&self, name: &str) -> Result<&str> {
        self.0
            .get(name)
            .map(String::as_str)
            .with_context(|| format!("the credentials have no {name}"))
    }

    /// Whether a certificate is missing, or has used two thirds of its days.
    fn is_due(&self, issued: &str, days: i32, now: Timestamp) -> bool {
        self.part(issued)
            .ok()
            .and_then(|time| time.parse::<Timestamp>().ok())
            .is_none_or(|issued| now >= issued + DAY * (days * 2 / 3))
    }

    /// These credentials, with whatever is missing, unusable or due made anew.
    pub fn renewed(&self, now: Timestamp) -> Result<Self> {
        let mut next = self.clone();
        let kept = self
            .part(AUTHORITY)
            .and(self.part(TOKEN_KEY))
            .and(self.part(AUTHORITY_KEY))
            .ok()
            .and_then(|key| KeyPair::from_pem(key).ok());
        let authority_key = match kept.filter(|_| !self.is_due(AUTHORITY_ISSUED, AUTHORITY_DAYS, now)) {
            Some(key) => key,
            None => {
                let key = KeyPair::generate()?;
                let certificate = valid_for(authority_params(), now, AUTHORITY_DAYS)
                    .self_signed(&key)?
                    .pem();
                let token_key = random_name() + &random_name();
                let parts = [
                    (AUTHORITY, certificate),
                    (AUTHORITY_KEY, key.serialize_pem()),
                    (AUTHORITY_ISSUED, now.to_string()),
                    (TOKEN_KEY, token_key),
                ];
                next = Self(parts.map(|(name, part)| (name.into(), part)).into());
                key
            }
        };
        if next.is_due(ISSUED, SERVER_DAYS, now) || next.identity().is_err() {
            let (key, mut params) = (KeyPair::generate()?, CertificateParams::new([SERVER_NAME.into()])?);
            params.distinguished_name.push(DnType::CommonName, SERVER_NAME);
            params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
            let certificate = valid_for(params, now, SERVER_DAYS)
                .signed_by(&key, &Issuer::new(authority_params(), authority_key))?
                .pem();
            next.0.extend(
                [
                    (CERTIFICATE, certificate),
                    (PRIVATE_KEY, key.serialize_pem()),
                    (ISSUED, now.to_string()),
                ]
                .map(|(name, part)| (name.into(), part)),
            );
        }
        Ok(next)
    }

    pub fn authority(&self) -> Result<String> {
        Ok(self.part(AUTHORITY)?.into())
    }

    pub fn identity(&self) -> Result<Identity> {
        Ok(Identity::new(|name| {
            Ok(self.part(name).map_err(std::io::Error::other)?.into())
        })?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_servers_certificate_is_renewed_under_the_same_authority() {
        let now = Timestamp::now();
        let first = Credentials::default().renewed(now).unwrap();
        assert!(first.renewed(now + DAY * 59).unwrap() == first);
        let same = |days: i32| {
            [AUTHORITY, TOKEN_KEY, CERTIFICATE]
                .map(|part| first.renewed(now + DAY * days).unwrap().0[part] == first.0[part])
        };
        assert_eq!(same(61), [true, true, false]);
        assert_eq!(same(3000), [false, false, false]);
    }
}
