//! Sorting a store's errors into those that the user must mend and those that may pass.

use std::error::Error;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;

use policyjob_protocol::failure::Failure;

use super::is_local;

pub fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

pub fn failure(action: &str, address: &str, error: &(dyn Error + 'static)) -> Failure {
    use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
    let lasting = |cause: &dyn std::fmt::Display| Failure::Invalid(format!("cannot {action} {address}: {cause}"));
    match (
        error.downcast_ref(),
        causes(error).find_map(|cause| cause.downcast_ref::<std::io::Error>()),
    ) {
        // A store's own words can quote the request, with the key's id in it.
        (Some(PermissionDenied { .. } | Unauthenticated { .. }), _) => {
            lasting(&"access was denied; check the credentials")
        }
        (_, Some(io)) if matches!(io.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
            lasting(&"the disk is full")
        }
        (_, Some(io))
            if io.kind() == ErrorKind::PermissionDenied
                && let Ok(own) = std::fs::metadata("/proc/self") =>
        {
            lasting(&format_args!(
                "permission denied to user {}, as whom the job runs",
                own.uid()
            ))
        }
        (_, Some(io)) if is_local(address) && io.kind() != ErrorKind::NotFound && !may_pass(io) => lasting(io),
        (Some(NotFound { .. }), _) if !is_local(address) => lasting(&"the bucket or object does not exist"),
        _ => Failure::Fault(format!("cannot {action} {address}: {error}")),
    }
}

fn may_pass(error: &std::io::Error) -> bool {
    use ErrorKind::*;
    !matches!(
        error.kind(),
        PermissionDenied
            | ReadOnlyFilesystem
            | NotADirectory
            | IsADirectory
            | AlreadyExists
            | FileTooLarge
            | InvalidFilename
    )
}
