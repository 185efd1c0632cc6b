//! Taking an address apart into its store and the path inside that.

use object_store::path::{self, Path};

const SCHEME_SEPARATOR: &str = "://";

pub(super) struct AddressParts<'a> {
    /// The scheme with the bucket or host. Empty for the local disk.
    pub root: &'a str,
    path: &'a str,
}

impl<'a> AddressParts<'a> {
    pub fn of(address: &'a str) -> Self {
        let root_length = match address.find(SCHEME_SEPARATOR) {
            Some(scheme_length) if !address.starts_with('/') => {
                let host_start = scheme_length + SCHEME_SEPARATOR.len();
                match address[host_start..].find('/') {
                    Some(host_length) => host_start + host_length,
                    None => address.len(),
                }
            }
            _ => 0,
        };
        let (root, path) = address.split_at(root_length);
        Self { root, path }
    }

    /// The path inside the store. Only a web address has it percent-encoded.
    pub(crate) fn object_path(&self) -> Result<Path, path::Error> {
        if self.root.starts_with("http") {
            Path::from_url_path(self.path)
        } else {
            Path::parse(self.path)
        }
    }
}

pub fn is_local(address: &str) -> bool {
    AddressParts::of(address).root.is_empty()
}
