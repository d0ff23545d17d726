//! What PHP's tests need besides conda-forge's builds.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use anyhow::Result;
use stackpulse_tests::Runtime;

use crate::shell::{Run, apt, command, once, unpack_debs};

/// FPM, nginx, two libraries for a site, Excimer and the headers. They are only unpacked, since to
/// install them would start both servers.
pub fn site() -> Result<()> {
    const PACKAGES: &str = "nginx php8.2-dev php8.2-fpm php8.2-mbstring php-excimer php-twig \
        php-league-commonmark php-league-config php-dflydev-dot-access-data php-nette-schema \
        php-nette-utils php-psr-event-dispatcher php-symfony-deprecation-contracts";
    apt("libacl1 libapparmor1 libonig5 libsystemd0")?;
    once("php-site", |folder| unpack_debs(folder, PACKAGES)).map(drop)
}

/// It comes with its own C library, and an apt state of its own leaves the system's as it is.
pub fn of_debian_13() -> Result<()> {
    const UNPACK: &str = r#"mkdir -p apt/lists/partial apt/archives/partial; : >apt/status
        echo 'deb http://deb.debian.org/debian trixie main' >apt/sources.list
        set -- -qq -o Dir::State="$PWD/apt" -o Dir::State::status="$PWD/apt/status" \
            -o Dir::Cache="$PWD/apt" -o Dir::Etc::sourcelist="$PWD/apt/sources.list" \
            -o Dir::Etc::sourceparts=- -o APT::Sandbox::User="$(id -un)"
        apt-get "$@" update
        apt-get "$@" download php8.4-cli php8.4-dev php8.4-opcache libargon2-1 libc6 libcapstone5 \
            liblzma5 libpcre2-8-0 libsodium23 libssl3t64 libxml2 libzstd1 zlib1g
        for deb in *.deb; do dpkg-deb -x "$deb" .; done
        rm -r apt ./*.deb"#;
    const LAUNCHER: &str = r#"#!/bin/sh
usr=${0%/bin/php}/usr
libraries=$usr/lib/x86_64-linux-gnu
exec "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "$usr/bin/php8.4" \
    -d extension_dir="$usr/lib/php/20240924" "$@"
"#;
    once(&Runtime::Php.folder_name("8.4"), |prefix| {
        fs::create_dir_all(prefix.join("bin"))?;
        command("sh -ec").arg(UNPACK).current_dir(prefix).run()?;
        symlink("usr/include", prefix.join("include"))?;
        fs::write(prefix.join("bin/php"), LAUNCHER)?;
        Ok(fs::set_permissions(prefix.join("bin/php"), fs::Permissions::from_mode(0o755))?)
    })
    .map(drop)
}
