//! The real shuffle server over TLS on loopback: what a token opens, and what it does not.

use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use policyjob_protocol::certificates::Credentials;
use policyjob_protocol::id::AttemptId;
use policyjob_protocol::tls::Identity;
use policyjob_protocol::token::{CONTROLLER, LIFETIME, TokenKey};
use policyjob_shuffle::client::Client;
use policyjob_shuffle::store::{Limits, Store};
use policyjob_shuffle::{Order, ShardId, ShuffleError, server};
use tokio::sync::watch;

use crate::support::Lab;

const SHARD: ShardId = ShardId {
    attempt: AttemptId(1),
    index: 0,
};

const JOB_BYTES: u64 = 16 << 20;

struct TestService {
    lab: Lab,
    address: String,
    credentials: Credentials,
    identity: watch::Sender<Identity>,
    client: Client,
}

fn credentials_from(days_ago: i64) -> Credentials {
    Credentials::default()
        .renewed(jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24 * days_ago))
        .unwrap()
}

impl TestService {
    /// A service that keeps every shard in a file.
    async fn start(credentials: Credentials) -> Self {
        let lab = Lab::new();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        std::fs::create_dir_all(lab.path("a/b")).unwrap();
        let limits = Limits {
            memory_bytes: 0,
            node_bytes: 64 << 20,
            namespace_bytes: u64::MAX,
            job_bytes: JOB_BYTES,
        };
        let store = Store::open(lab.path("a/b"), limits).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let identity = watch::Sender::new(credentials.identity().unwrap());
        tokio::spawn(server::serve(listener, identity.subscribe(), Arc::new(store)));
        Self {
            lab,
            address,
            identity,
            client: Client::new(credentials.authority().unwrap()),
            credentials,
        }
    }

    fn key(&self) -> TokenKey {
        self.identity.borrow().token_key.clone()
    }

    async fn put(&self, scope: &str, shards: Vec<Bytes>) -> Result<(), ShuffleError> {
        let token = self.key().issue(scope, SystemTime::now());
        self.client
            .put(&self.address, &token, scope, SHARD.attempt, shards)
            .await
    }
}

#[tokio::test]
async fn shards_of_any_size_come_back_as_they_went_in_up_to_the_jobs_limit() {
    let service = TestService::start(credentials_from(0)).await;
    let shards: Vec<Bytes> = [9 << 20, 0, 5]
        .map(|size| (0..size).map(|index: u32| (index % 251) as u8).collect())
        .into();
    service.put("a", shards.clone()).await.unwrap();
    let token = service.key().issue("a", SystemTime::now());
    let wanted = [2, 1, 0].map(|index| ShardId { index, ..SHARD });
    let mut fetched = service
        .client
        .get(&service.address, &token, "a", &wanted)
        .await
        .unwrap();
    fetched.reverse();
    assert!(fetched == shards);

    assert_eq!(
        service.put("a", shards.clone()).await,
        Err(ShuffleError::JobFull(JOB_BYTES))
    );
    assert_eq!(service.put("b", shards).await, Ok(()));
}

#[tokio::test]
async fn a_token_opens_its_own_jobs_shards_and_nothing_else() {
    let service = TestService::start(credentials_from(0)).await;
    let TestService { client, address, .. } = &service;
    let key = service.key();
    let now = SystemTime::now();
    service.put("a", vec!["secret".into()]).await.unwrap();
    let refused = |cause: &str| Some(ShuffleError::Refused(cause.into()));
    let tokens = [
        (String::new(), "the call has no token"),
        (key.issue("a", now - LIFETIME), "the token has expired"),
        (key.issue("b", now), "the token is for another job"),
        (key.issue(CONTROLLER, now), "the token is for another job"),
        (key.issue("b", now).replacen('b', "a", 1), "the token is not genuine"),
        (TokenKey::new(b"guess").issue("a", now), "the token is not genuine"),
    ];
    for (token, cause) in tokens {
        assert_eq!(client.get(address, &token, "a", &[SHARD]).await.err(), refused(cause));
        assert_eq!(
            client
                .put(address, &token, "a", SHARD.attempt, vec!["forged".into()])
                .await
                .err(),
            refused(cause)
        );
    }
    assert_eq!(
        client.get(address, &key.issue("b", now), "b", &[SHARD]).await,
        Err(ShuffleError::Missing(SHARD.attempt))
    );
    assert_eq!(
        client
            .order(address, &key.issue("a", now), &Order::Retain(Vec::new()))
            .await
            .err(),
        refused("the token is for another job")
    );
    assert_eq!(
        client.get(address, &key.issue("a", now), "a", &[SHARD]).await,
        Ok(vec!["secret".into()])
    );
}

#[tokio::test]
async fn no_name_leads_out_of_the_services_folder() {
    let service = TestService::start(credentials_from(0)).await;
    for scope in [
        "../escaped",
        "../../escaped",
        service.lab.path("escaped").to_str().unwrap(),
    ] {
        service.put(scope, vec!["data".into()]).await.unwrap();
    }
    assert_eq!(
        ["", "a", "a/b"].map(|folder| std::fs::read_dir(service.lab.path(folder)).unwrap().count()),
        [1, 1, 3]
    );
}

#[tokio::test]
async fn only_a_current_certificate_of_the_operators_authority_is_trusted() {
    let mut service = TestService::start(credentials_from(100)).await;
    assert!(matches!(
        service.put("a", vec!["data".into()]).await,
        Err(ShuffleError::Unavailable(_))
    ));
    let renewed = service.credentials.renewed(jiff::Timestamp::now()).unwrap();
    service.identity.send_replace(renewed.identity().unwrap());
    assert_eq!(service.put("a", vec!["data".into()]).await, Ok(()));
    service.client = Client::new(credentials_from(0).authority().unwrap());
    assert!(matches!(
        service.put("a", vec!["data".into()]).await,
        Err(ShuffleError::Unavailable(_))
    ));
}
