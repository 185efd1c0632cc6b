//! Shuffle tokens: `SCOPE.EXPIRY.MAC`. One opens a single scope's blocks until it expires.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use aws_lc_rs::hmac;

/// The scope of the controller's own token, which gives orders and opens no blocks.
pub const CONTROLLER: &str = "controller";

pub const LIFETIME: Duration = Duration::from_secs(3600);

/// The key that the controller signs tokens with and the shuffle service checks them with.
#[derive(Clone)]
pub struct TokenKey(hmac::Key);

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

impl TokenKey {
    pub fn new(secret: &[u8]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, secret))
    }

    pub fn issue(&self, scope: &str, now: SystemTime) -> String {
        let claim = format!("{scope}.{}", seconds(now + LIFETIME));
        format!("{claim}.{}", hex::encode(hmac::sign(&self.0, claim.as_bytes())))
    }

    /// Checks that `token` is genuine, current, and for `scope`.
    pub fn check(&self, token: &str, scope: &str, now: SystemTime) -> Result<(), &'static str> {
        let genuine = || {
            let (claim, mac) = token.rsplit_once('.')?;
            hmac::verify(&self.0, claim.as_bytes(), &hex::decode(mac).ok()?).ok()?;
            let (scope, expiry) = claim.rsplit_once('.')?;
            Some((scope, expiry.parse::<u64>().ok()?))
        };
        match genuine() {
            None => Err("the token is not genuine"),
            Some((_, expiry)) if expiry <= seconds(now) => Err("the token has expired"),
            Some((held, _)) if held != scope => Err("the token is for another job"),
            Some(_) => Ok(()),
        }
    }
}
