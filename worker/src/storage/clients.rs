//! Making the client of a store, from its address and the environment.

use std::sync::Arc;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::http::HttpBuilder;
use object_store::local::LocalFileSystem;
use object_store::{ClientConfigKey, ClientOptions, ObjectStore, Result};

use super::{Durability, memory};

/// How long one file's upload may take. The clients' own 30 s suit a read, and not a large file on a slow line.
const WRITE_TIMEOUT: &str = "10m";

/// What a client is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum ClientUse {
    Read,
    Write(Durability),
}

/// A client for the store at `root`.
pub(super) fn connect(root: &str, purpose: ClientUse) -> Result<Arc<dyn ObjectStore>> {
    let waits_longer = |setting: &str| purpose != ClientUse::Read && std::env::var_os(setting).is_none();
    let timeout = ClientConfigKey::Timeout;

    Ok(match root.split_once("://").map(|(scheme, _)| scheme) {
        None => Arc::new(LocalFileSystem::new().with_fsync(purpose == ClientUse::Write(Durability::Lasting))),
        Some(memory::SCHEME) => memory::store(root),
        Some("s3" | "s3a") => {
            let mut builder = AmazonS3Builder::from_env().with_url(root);
            if waits_longer("AWS_TIMEOUT") {
                builder = builder.with_config(AmazonS3ConfigKey::Client(timeout), WRITE_TIMEOUT);
            }
            Arc::new(builder.build()?)
        }
        Some("gs") => {
            let mut builder = GoogleCloudStorageBuilder::from_env().with_url(root);
            if waits_longer("GOOGLE_TIMEOUT") {
                builder = builder.with_config(GoogleConfigKey::Client(timeout), WRITE_TIMEOUT);
            }
            Arc::new(builder.build()?)
        }
        Some("az" | "abfs" | "abfss") => {
            let mut builder = MicrosoftAzureBuilder::from_env().with_url(root);
            if waits_longer("AZURE_TIMEOUT") {
                builder = builder.with_config(AzureConfigKey::Client(timeout), WRITE_TIMEOUT);
            }
            Arc::new(builder.build()?)
        }
        Some(_) => {
            let options = ClientOptions::new().with_allow_http(true);
            Arc::new(HttpBuilder::new().with_url(root).with_client_options(options).build()?)
        }
    })
}
