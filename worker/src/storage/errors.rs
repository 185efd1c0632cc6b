//! Sorting a store's errors into those that the user must mend and those that may pass.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;

use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
use policyjob_protocol::failure::Failure;

use super::address::is_local;

/// What comes before the status and the body of a store's answer. `object_store` shows those only in its text.
const STATUS_PREFIX: &str = "Server returned non-2xx status code: ";
/// The statuses from 400 to 499 after which another attempt may succeed.
const PASSING_STATUSES: [u16; 3] = [408, 409, 429];

/// An error and its causes, from the outside in.
fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

fn io_causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a io::Error> {
    causes(error).filter_map(|cause| cause.downcast_ref())
}

/// Whether there is no such file, which is also so if its path leads through another file.
pub(crate) fn is_missing(error: &object_store::Error) -> bool {
    matches!(error, NotFound { .. }) || io_causes(error).any(|cause| cause.kind() == ErrorKind::NotADirectory)
}

/// Whether a disk may have failed for want of hard links, which mounted buckets and Azure Files lack.
pub(super) fn may_lack_links(error: &object_store::Error) -> bool {
    io_causes(error).any(|cause| matches!(cause.kind(), ErrorKind::Unsupported | ErrorKind::PermissionDenied))
}

/// A store's answer without its body, which can quote the request with a key's id or a token in it.
#[derive(Debug, PartialEq, Eq)]
struct StoreAnswer {
    status: u16,
    /// Such as `ExpiredToken`.
    code: Option<String>,
}

impl StoreAnswer {
    fn in_message(message: &str) -> Option<Self> {
        let (_, answer) = message.split_once(STATUS_PREFIX)?;
        let code = answer.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<'));
        let code = code.filter(|(code, _)| code.bytes().all(|byte| byte.is_ascii_alphanumeric()));
        Some(Self {
            status: answer.split(' ').next()?.parse().ok()?,
            code: code.map(|(code, _)| code.into()),
        })
    }

    fn is_permanent(&self) -> bool {
        let is_slow_upload = self.code.as_deref() == Some("RequestTimeout");
        (400..500).contains(&self.status) && !PASSING_STATUSES.contains(&self.status) && !is_slow_upload
    }

    fn describe(&self) -> String {
        let code = self.code.as_ref().map(|code| format!(" {code}")).unwrap_or_default();
        let answer = format!("the store answered {}{code}", self.status);
        match (self.status, self.code.as_deref()) {
            (401 | 403, _) => format!("access was denied; check the credentials ({answer})"),
            (404, _) => "the bucket or object does not exist".into(),
            (_, Some("ExpiredToken")) => format!("{answer}; renew the credentials"),
            (_, Some("AuthorizationHeaderMalformed")) => format!("{answer}; set AWS_REGION to the bucket's"),
            _ => answer,
        }
    }
}

/// The failure of a call. `action` is the verb for its message.
pub fn failure(action: &str, address: &str, error: &(dyn Error + 'static)) -> Failure {
    let explain = |cause: String| format!("cannot {action} {address}: {cause}");
    let message = causes(error).map(ToString::to_string).collect::<Vec<_>>().join(": ");
    if let Some(cause) = wrong_setting(address, &message) {
        return Failure::Invalid(explain(cause.into()));
    }
    match StoreAnswer::in_message(&message) {
        Some(answer) if answer.is_permanent() => Failure::Invalid(explain(answer.describe())),
        Some(answer) => Failure::Outage(explain(answer.describe())),
        None => match permanent_cause(address, error) {
            Some(cause) => Failure::Invalid(explain(cause)),
            None => Failure::Outage(explain(error.to_string())),
        },
    }
}

/// The variable to set, if a store's error follows from one.
fn wrong_setting(address: &str, message: &str) -> Option<&'static str> {
    let is_set = |variable: &str| std::env::var_os(variable).is_some();
    if is_local(address) {
        None
    } else if message.contains("Received redirect without LOCATION") {
        Some("the bucket is in another region; set AWS_REGION to the bucket's")
    } else if message.contains("URL scheme is not allowed") {
        Some("the endpoint is plain http; allow that with AWS_ALLOW_HTTP=true or AZURE_ALLOW_HTTP=true")
    } else if address.starts_with("s3") && is_set("AWS_PROFILE") && message.contains("/latest/api/token") {
        Some("AWS_PROFILE is not read; set the variables that `aws configure export-credentials --format env` prints")
    } else {
        None
    }
}

/// What the user must mend, if another attempt would not help.
fn permanent_cause(address: &str, error: &(dyn Error + 'static)) -> Option<String> {
    let store_error = error.downcast_ref::<object_store::Error>();
    if let Some(PermissionDenied { .. } | Unauthenticated { .. }) = store_error {
        return Some("access was denied; check the credentials".into());
    }

    if let Some(io_error) = io_causes(error).next() {
        match io_error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => return Some("the disk is full".into()),
            ErrorKind::PermissionDenied if let Some(user) = own_user_id() => {
                return Some(format!("permission denied to user {user}, as whom the job runs"));
            }
            kind if is_local(address) && is_permanent(kind) => return Some(io_error.to_string()),
            _ => {}
        }
    }

    match store_error {
        Some(NotFound { .. }) if !is_local(address) => Some("the bucket or object does not exist".into()),
        _ => None,
    }
}

fn own_user_id() -> Option<u32> {
    let process = std::fs::metadata("/proc/self").ok()?;
    Some(process.uid())
}

fn is_permanent(kind: ErrorKind) -> bool {
    matches!(
        kind,
        ErrorKind::PermissionDenied
            | ErrorKind::ReadOnlyFilesystem
            | ErrorKind::NotADirectory
            | ErrorKind::IsADirectory
            | ErrorKind::AlreadyExists
            | ErrorKind::FileTooLarge
            | ErrorKind::InvalidFilename
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answered(answer: &str) -> Failure {
        let error = io::Error::other(format!("Error performing GET in 1ms - {STATUS_PREFIX}{answer}"));
        failure("list", "s3://crm/spring", &error)
    }

    #[test]
    fn a_stores_refusal_is_final_and_its_body_is_never_quoted() {
        let expired = "400 Bad Request: <Error><Code>ExpiredToken</Code><Token-0>secret</Token-0></Error>";
        assert_eq!(
            answered(expired),
            Failure::Invalid(
                "cannot list s3://crm/spring: the store answered 400 ExpiredToken; renew the credentials".into()
            )
        );
        assert!(matches!(answered("403 Forbidden: secret"), Failure::Invalid(text) if !text.contains("secret")));
        for passing in [
            "503 Slow Down: secret",
            "429 Too Many",
            "400 Bad: <Code>RequestTimeout</Code>",
        ] {
            assert!(matches!(answered(passing), Failure::Outage(text) if !text.contains("secret")));
        }
    }

    #[test]
    fn a_bucket_in_another_region_names_the_variable() {
        let error = io::Error::other("Received redirect without LOCATION, this normally indicates");
        assert!(
            failure("read", "s3://crm/a", &error)
                .to_string()
                .ends_with("set AWS_REGION to the bucket's")
        );
    }
}
