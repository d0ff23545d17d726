//! The user's HTTP headers, which hold credentials. No message may show any part of them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use ureq::http::{HeaderMap, HeaderName, HeaderValue};

const MAX_LEN: u64 = 64 << 10;

/// The `Name: value` lines of an environment variable, then those of a file.
pub fn read(variable: &str, file: Option<&Path>) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    let text = std::env::var_os(variable).unwrap_or_default();
    add(&text.to_string_lossy(), &mut headers)
        .map_err(|problem| format!("{variable}: {problem}"))?;
    if let Some(path) = file {
        let mut text = String::new();
        let read = File::open(path).and_then(|file| file.take(MAX_LEN).read_to_string(&mut text));
        read.map_err(|error| error.to_string())
            .and_then(|_| add(&text, &mut headers))
            .map_err(|problem| format!("{}: {problem}", path.display()))?;
    }
    Ok(headers)
}

fn add(text: &str, headers: &mut HeaderMap) -> Result<(), String> {
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
    for (number, line) in lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
        let header = line.split_once(':').and_then(|(name, value)| {
            let mut value = HeaderValue::from_str(value.trim()).ok()?;
            value.set_sensitive(true);
            headers.try_insert(name.trim().parse::<HeaderName>().ok()?, value).ok()
        });
        header.ok_or_else(|| format!("line {number} is not of the form `Name: value`"))?;
    }
    Ok(())
}

/// A server's message, without whatever it repeats of the headers' values.
pub fn redact(message: &str, headers: &HeaderMap) -> String {
    let values: Vec<_> =
        headers.values().map(|it| String::from_utf8_lossy(it.as_bytes())).collect();
    let words = values.iter().flat_map(|value| value.split_whitespace());
    words.fold(message.into(), |message, word| message.replace(word, "*"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_reach_no_message() {
        let mut headers = HeaderMap::new();
        add("\u{feff}# Cloud\r\nAuthorization: Bearer s3cret \r\n\r\n", &mut headers).unwrap();
        assert_eq!(headers["authorization"], "Bearer s3cret");
        assert_eq!(redact("bad token \"s3cret\"", &headers), "bad token \"*\"");
        assert_eq!(
            add("\ns3cret", &mut headers).unwrap_err(),
            "line 2 is not of the form `Name: value`"
        );
    }
}
