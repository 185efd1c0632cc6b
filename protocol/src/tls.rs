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
use tokio_stream::wrappers::TcpListenerStream;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Server};

use crate::token::TokenKey;

/// The name in every server's certificate. Pods come and go, so their addresses cannot be in it.
pub(crate) const SERVER_NAME: &str = "policyjob.internal";

/// The names of an [`Identity`]'s parts, as files and as the keys of a Secret.
pub const CERTIFICATE: &str = "tls.crt";
pub const PRIVATE_KEY: &str = "tls.key";
pub const TOKEN_KEY: &str = "token.key";

const PING_INTERVAL: Duration = Duration::from_secs(5);
/// How long a client waits for the answer to a ping.
const CLIENT_PING_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a server waits for the answer to a ping.
const SERVER_PING_TIMEOUT: Duration = Duration::from_secs(20);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// How many handshakes a server has under way at one time, so that a slow one holds up no other.
const MAX_HANDSHAKES: usize = 256;

/// HTTP/2's flow control: the bytes that may be in flight on one stream, and on one connection.
const STREAM_WINDOW_BYTES: u32 = 4 << 20;
const CONNECTION_WINDOW_BYTES: u32 = 16 << 20;

/// What the controller and the shuffle service hold, and workers do not.
#[derive(Clone)]
pub struct Identity {
    acceptor: TlsAcceptor,
    pub token_key: TokenKey,
}

impl Identity {
    /// Makes an identity from a function that gives each part by name.
    pub fn new(part: impl Fn(&str) -> io::Result<Vec<u8>>) -> io::Result<Self> {
        let chain = CertificateDer::pem_slice_iter(&part(CERTIFICATE)?)
            .collect::<Result<_, _>>()
            .map_err(io::Error::other)?;
        let key = PrivateKeyDer::from_pem_slice(&part(PRIVATE_KEY)?).map_err(io::Error::other)?;

        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let mut config = rustls::ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .map_err(io::Error::other)?;
        config.alpn_protocols = vec![b"h2".to_vec()];

        Ok(Self {
            acceptor: Arc::new(config).into(),
            token_key: TokenKey::new(&part(TOKEN_KEY)?),
        })
    }

    /// Reads each part from the file of its name.
    pub fn read(folder: &Path) -> io::Result<Self> {
        Self::new(|name| std::fs::read(folder.join(name)))
    }
}

/// The listener's connections, each under the identity that is current when it arrives.
pub fn incoming(
    listener: TcpListener,
    identity: watch::Receiver<Identity>,
) -> impl Stream<Item = io::Result<TlsStream<TcpStream>>> {
    TcpListenerStream::new(listener)
        .map(move |connection| handshake(identity.borrow().acceptor.clone(), connection))
        .buffer_unordered(MAX_HANDSHAKES)
        .filter_map(async |connection| connection.map(Ok))
}

/// None if the connection fails, which is no reason for the server to stop.
async fn handshake(acceptor: TlsAcceptor, connection: io::Result<TcpStream>) -> Option<TlsStream<TcpStream>> {
    let connection = connection.ok()?;
    connection.set_nodelay(true).ok()?;
    let accepted = tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(connection)).await;
    accepted.ok()?.ok()
}

/// A server that drops the connections of peers that have gone silent.
pub fn server() -> Server {
    Server::builder()
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .http2_keepalive_timeout(Some(SERVER_PING_TIMEOUT))
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
}

/// A client's way to the server at `address`, given the authority's certificate in PEM.
pub fn endpoint(address: &str, authority: &str) -> Result<Endpoint, tonic::transport::Error> {
    let tls = ClientTlsConfig::new()
        .ca_certificate(Certificate::from_pem(authority))
        .domain_name(SERVER_NAME)
        .timeout(HANDSHAKE_TIMEOUT);
    Endpoint::from_shared(format!("https://{address}"))?
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(CLIENT_PING_TIMEOUT)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .tls_config(tls)
}
