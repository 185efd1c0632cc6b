//! Taking an address apart into its store and the path inside that.

use object_store::path::{self, Path};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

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

/// A folder's address as a URL, percent-encoded and with a slash at its end.
pub(crate) fn folder_url(address: &str) -> Option<Url> {
    let AddressParts { root, path } = AddressParts::of(address);
    let mut url = Url::parse(if root.is_empty() { "file:///" } else { root }).ok()?;
    let names = path.split('/').filter(|name| !name.is_empty());
    url.path_segments_mut().ok()?.pop_if_empty().extend(names).push("");
    Some(url)
}

pub(crate) fn address_of_url(url: &Url) -> Option<String> {
    let root = if url.scheme() == "file" {
        ""
    } else {
        &url[..Position::BeforePath]
    };
    Some(format!("{root}{}", percent_decode_str(url.path()).decode_utf8().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_comes_back_from_its_url() {
        for folder in [
            "/data/a b#%20?é",
            "s3://crm/a b#%20?é",
            "s3://crm",
            "abfss://crm@shop.dfs.core.windows.net/a",
        ] {
            let file = folder_url(folder).unwrap().join("x%3D1/part.parquet").unwrap();
            assert_eq!(address_of_url(&file).unwrap(), format!("{folder}/x=1/part.parquet"));
        }
    }
}
