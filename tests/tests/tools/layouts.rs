//! Each table of offsets is what its runtime's headers say.

use stackpulse_tests::{Runtime, installed, layouts};

const TABLES: [(&str, Runtime); 3] =
    [("php", Runtime::Php), ("python", Runtime::Python), ("ruby", Runtime::Ruby)];

fn check(versions: fn(Runtime) -> &'static [&'static str]) {
    for (name, runtime) in TABLES {
        layouts::check(name, versions(runtime).iter().map(|version| runtime.prefix(version)));
    }
}

#[test]
fn the_usual_versions_have_their_headers_offsets() {
    check(Runtime::usual_versions);
}

#[test]
fn debians_php_has_its_headers_offsets() {
    layouts::check("php", [installed("php-site/usr")]);
}

mod full {
    #[test]
    fn the_other_versions_have_their_headers_offsets() {
        super::check(super::Runtime::other_versions);
    }
}
