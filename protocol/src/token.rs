//! Shuffle tokens: `SCOPE.EXPIRY.MAC`. One opens a single scope's shards until it expires.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use aws_lc_rs::hmac;

/// The scope of the controller's own token, which gives orders and opens no shards.
pub const CONTROLLER: &str = "controller";

pub const LIFETIME: Duration = Duration::from_secs(3600);

/// The key that the controller signs tokens with and the shuffle service checks them with.
#[derive(Clone)]
pub struct TokenKey(hmac::Key);

/// What a genuine token says.
struct TokenClaim<'a> {
    scope: &'a str,
    /// In seconds of Unix time.
    expiry: u64,
}

fn unix_seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

impl TokenKey {
    pub fn new(secret: &[u8]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, secret))
    }

    pub fn issue(&self, scope: &str, now: SystemTime) -> String {
        let expiry = unix_seconds(now + LIFETIME);
        let claim = format!("{scope}.{expiry}");
        let mac = hex::encode(hmac::sign(&self.0, claim.as_bytes()));
        format!("{claim}.{mac}")
    }

    /// Checks that `token` is genuine, current, and for `scope`.
    pub fn check(&self, token: &str, scope: &str, now: SystemTime) -> Result<(), &'static str> {
        let Some(claim) = self.verify(token) else {
            return Err("the token is not genuine");
        };
        if claim.expiry <= unix_seconds(now) {
            return Err("the token has expired");
        }
        if claim.scope != scope {
            return Err("the token is for another job");
        }
        Ok(())
    }

    /// The token's claim, if this key signed it.
    fn verify<'a>(&self, token: &'a str) -> Option<TokenClaim<'a>> {
        let (claim, mac) = token.rsplit_once('.')?;
        let mac = hex::decode(mac).ok()?;
        hmac::verify(&self.0, claim.as_bytes(), &mac).ok()?;

        let (scope, expiry) = claim.rsplit_once('.')?;
        let expiry = expiry.parse().ok()?;
        Some(TokenClaim { scope, expiry })
    }
}
