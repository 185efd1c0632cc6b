//! TLS for gRPC and Flight. Clients trust the operator's own authority alone, and every server has one name.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Server};

use crate::token::TokenKey;

/// The name in every server's certificate. Pods come and go, so their addresses cannot be in it.
pub const SERVER_NAME: &str = "policyjob.internal";

/// The names of an [`Identity`]'s parts, as files and as the keys of a Secret.
pub const CERTIFICATE: &str = "tls.crt";
pub const PRIVATE_KEY: &str = "tls.key";
pub const TOKEN_KEY: &str = "token.key";

const PING: Duration = Duration::from_secs(5);
const RETRY_POLICY: Duration = Duration::from_secs(10);

/// What the controller and the shuffle service hold, and workers do not.
#[derive(Clone)]
pub struct Identity {
    tls: TlsAcceptor,
    pub token_key: TokenKey,
}

impl Identity {
    /// Makes an identity from a function that gives each part by name.
    pub fn new(part: impl Fn(&str) -> io::Result<Vec<u8>>) -> io::Result<Self> {
        let chain = CertificateDer::pem_slice_iter(&part(CERTIFICATE)?)
            .collect::<Result<_, _>>()
            .map_err(io::Error::other)?;
        let key = PrivateKeyDer::from_pem_slice(&part(PRIVATE_KEY)?).map_err(io::Error::other)?;
        let builder = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let builder = builder
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?;
        let mut config = builder
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .map_err(io::Error::other)?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Self {
            tls: Arc::new(config).into(),
            token_key: TokenKey::new(&part(TOKEN_KEY)?),
        })
    }

    pub fn read(folder: &Path) -> io::Result<Self> {
        Self::new(|name| std::fs::read(folder.join(name)))
    }
}

/// The listener's connections, each under the identity that is current when it arrives.
pub fn incoming(
    listener: TcpListener,
    identity: watch::Receiver<Identity>,
) -> impl Stream<Item = io::Result<TlsStream<TcpStream>>> {
    let handshake = move |connection: io::Result<TcpStream>| {
        let acceptor = identity.borrow().tls.clone();
        async move {
            let connection = connection.ok()?;
            connection.set_nodelay(true).ok()?;
            tokio::time::timeout(RETRY_POLICY, acceptor.accept(connection))
                .await
                .ok()?
                .ok()
        }
    };
    tokio_stream::wrappers::TcpListenerStream::new(listener)
        .map(handshake)
        .buffer_unordered(256)
        .filter_map(async |connection| connection.map(Ok))
}

/// A server that drops the connections of peers that have gone silent.
pub fn server() -> Server {
    Server::builder()
        .http2_keepalive_interval(Some(PING))
        .http2_keepalive_timeout(Some(2 * RETRY_POLICY))
        .initial_stream_window_size(4 << 20)
        .initial_connection_window_size(16 << 20)
}

/// A client's way to the server at `address`, given the authority's certificate in PEM.
pub fn endpoint(address: &str, authority: &str) -> Result<Endpoint, tonic::transport::Error> {
    Endpoint::from_shared(format!("https://{address}"))?
        .connect_timeout(Duration::from_secs(3))
        .http2_keep_alive_interval(PING)
        .keep_alive_timeout(RETRY_POLICY)
        .initial_stream_window_size(4 << 20)
        .initial_connection_window_size(16 << 20)
        .tls_config(
            ClientTlsConfig::new()
                .ca_certificate(Certificate::from_pem(authority))
                .domain_name(SERVER_NAME)
                .timeout(RETRY_POLICY),
        )
}
