//! Checks a download against the signature that its distribution made for the kernel's Integrity
//! Measurement Architecture. The form is `signature_v2_hdr` in
//! <https://github.com/torvalds/linux/blob/v6.12/security/integrity/integrity.h>.

use std::fs::{self, File};
use std::path::Path;
use std::{env, io};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, SubjectPublicKeyInfoDer};
use webpki::RawPublicKeyEntity;
use webpki::ring::{ECDSA_P256_SHA256, ECDSA_P384_SHA256, RSA_PKCS1_2048_8192_SHA256};

use crate::sys::shared::Shared;

/// A digital signature, of version 2, over a SHA-256 hash.
const KIND: [u8; 3] = [3, 2, 4];
/// The kind, the key's id and the signature's length.
const HEADER_LEN: usize = 9;

type Key = SubjectPublicKeyInfoDer<'static>;

/// `signature` is in hex, as a server sends it. Nobody else may have `file` open.
pub fn verify(file: &File, signature: Option<&str>) -> io::Result<()> {
    let refusal = |why: &str| io::Error::other(format!("ima:enforcing is set, and {why}"));
    let signature = signature.ok_or_else(|| refusal("the file came without a signature"))?;
    let signature = from_hex(signature)
        .filter(|bytes| bytes.len() > HEADER_LEN && bytes.starts_with(&KIND))
        .ok_or_else(|| refusal("the signature is not one of version 2 with SHA-256"))?;
    // A kernel's file has a gigabyte, which the page cache can hold in our place.
    let len = file.metadata()?.len() as usize;
    let mapped = Shared::map(file, len)?;
    // SAFETY: only the caller could write the file, and it waits for us.
    let contents = unsafe { mapped.bytes(0, len) };
    let has_signed = |key: &Key| {
        let algorithms = [RSA_PKCS1_2048_8192_SHA256, ECDSA_P256_SHA256, ECDSA_P384_SHA256];
        RawPublicKeyEntity::try_from(key).is_ok_and(|key| {
            let verify = |it| key.verify_signature(it, contents, &signature[HEADER_LEN..]).is_ok();
            algorithms.into_iter().any(verify)
        })
    };
    let is_signed = trusted_keys().iter().any(has_signed);
    is_signed.then_some(()).ok_or_else(|| refusal("no key in DEBUGINFOD_IMA_CERT_PATH signed it"))
}

fn trusted_keys() -> Vec<Key> {
    let folders = env::var_os("DEBUGINFOD_IMA_CERT_PATH").unwrap_or_default();
    let entries = env::split_paths(&folders).flat_map(fs::read_dir).flatten().flatten();
    entries.filter_map(|entry| key_in(&entry.path())).collect()
}

/// A certificate in DER or PEM, or a bare key in PEM.
fn key_in(path: &Path) -> Option<Key> {
    path.extension()
        .filter(|own| ["der", "pem", "crt", "cer", "cert"].iter().any(|it| own == it))?;
    let bytes = fs::read(path).ok()?;
    Key::from_pem_slice(&bytes).ok().or_else(|| {
        let certificate = CertificateDer::from_pem_slice(&bytes).unwrap_or_else(|_| bytes.into());
        Some(webpki::spki_for_anchor(&webpki::anchor_from_trusted_cert(&certificate).ok()?))
    })
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    (0..text.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok())
        .collect()
}
