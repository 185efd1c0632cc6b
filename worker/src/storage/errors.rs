//! Sorting a store's errors into those that the user must mend and those that may pass.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;

use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
use policyjob_protocol::failure::Failure;

use super::address::is_local;

/// The I/O errors among an error and its causes, from the outside in.
fn io_causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a io::Error> {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.filter_map(|cause| cause.downcast_ref())
}

/// Whether there is no such file, which is also so if its path leads through another file.
pub(crate) fn is_missing(error: &object_store::Error) -> bool {
    matches!(error, NotFound { .. }) || io_causes(error).any(|cause| cause.kind() == ErrorKind::NotADirectory)
}

/// The failure of a call. `action` is the verb for its message.
pub fn failure(action: &str, address: &str, error: &(dyn Error + 'static)) -> Failure {
    match permanent_cause(address, error) {
        Some(cause) => Failure::Invalid(format!("cannot {action} {address}: {cause}")),
        None => Failure::Fault(format!("cannot {action} {address}: {error}")),
    }
}

/// What the user must mend, if another attempt would not help.
fn permanent_cause(address: &str, error: &(dyn Error + 'static)) -> Option<String> {
    let store_error = error.downcast_ref::<object_store::Error>();
    if let Some(PermissionDenied { .. } | Unauthenticated { .. }) = store_error {
        // A store's own words can quote the request, with the key's id in it.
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
