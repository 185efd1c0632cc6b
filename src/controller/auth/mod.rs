//! How the controller and the workers know each other: it has a certificate ([`secret`]), and they have tokens
//! ([`authenticator`]).

mod authenticator;
pub(crate) mod secret;
