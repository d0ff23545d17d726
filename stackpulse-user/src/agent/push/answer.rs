//! What a backend's answer means for the payload.
//!
//! The OTLP specification has a client give up after any status but 429, 502, 503 and 504:
//! <https://opentelemetry.io/docs/specs/otlp/#retryable-response-codes>. That would cost a whole
//! backlog for an expired token or a mistyped URL, so we give up only where the payload is blamed.

use opentelemetry_proto::tonic::collector::profiles::v1development::ExportProfilesServiceResponse;
use prost::Message;

use super::Protocol;

/// How servers say so with another status than 413: Pyroscope's three limits, Go's and Connect's.
const TOO_LARGE: [&str; 5] = [
    "payload size exceeds limit",
    "max_profile_size_byte",
    "max_profile_stacktrace_samples",
    "request body too large",
    "larger than configured max",
];
/// Over OTLP, some versions of Pyroscope answer 500 both when the storage fails and when they refuse a profile:
/// <https://github.com/grafana/pyroscope/blob/02558a845e1b9683a16ea0c4e784f04a3df57889/pkg/ingester/otlp/ingest_handler.go>.
const INVALID: [&str; 2] = ["invalid_argument", "outside of ingestion window"];
const RATE_LIMIT: &str = "push rate limit";
/// These come with 400, and blame no profile: Go's answer to a URL that should begin with `https`,
/// and the Collector's to a version of the protocol that it does not speak.
const MISMATCH: [&str; 2] =
    ["HTTP request to an HTTPS server", "otlp-profiles-development-version"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Accepted,
    /// To send it again would count the rest twice.
    PartlyAccepted,
    Invalid,
    TooLarge,
    TooOld,
    /// Beyond the rate limit for now, or for good if it is larger than the limiter's burst.
    Throttled,
    /// The fault is the server's, the network's or the options'.
    Failed,
}

/// The verdict, and the server's reason.
pub fn judge(protocol: Protocol, status: u16, body: &[u8]) -> (Verdict, String) {
    if (200..300).contains(&status) {
        return judge_success(protocol, body);
    }
    let text = message(body);
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    // A page comes from a proxy or another kind of server, which has not looked at the profile.
    let is_page = text.trim_start().starts_with('<');
    let verdict = match status {
        413 => Verdict::TooLarge,
        _ if is_page || says(&MISMATCH) => Verdict::Failed,
        400 | 422 | 429 | 500 if says(&TOO_LARGE) => Verdict::TooLarge,
        429 if says(&[RATE_LIMIT]) => Verdict::Throttled,
        400 | 422 | 500 if is_too_old(&text) => Verdict::TooOld,
        400 | 422 => Verdict::Invalid,
        500 if says(&INVALID) => Verdict::Invalid,
        _ => Verdict::Failed,
    };
    (verdict, text)
}

/// An error is a `Status` over OTLP, JSON from Connect, or plain text:
/// <https://opentelemetry.io/docs/specs/otlp/#failures-1>,
/// <https://connectrpc.com/docs/protocol/#error-end-stream>.
fn message(body: &[u8]) -> String {
    let of_status = || Status::decode(body).ok().map(|it| it.message).filter(|it| !it.is_empty());
    let of_json = || {
        let error: serde_json::Value = serde_json::from_slice(body).ok()?;
        let code = error["code"].as_str().map(|code| format!("{code}: ")).unwrap_or_default();
        Some(code + error["message"].as_str()?)
    };
    of_json().or_else(of_status).unwrap_or_else(|| String::from_utf8_lossy(body).into())
}

/// `google.rpc.Status`, without its code and details.
#[derive(Message)]
struct Status {
    #[prost(string, tag = "2")]
    message: String,
}

/// Pyroscope has one message for too early and too late. Its times are in UTC, and sort as text:
/// <https://github.com/grafana/pyroscope/blob/v2.2.1/pkg/validation/validate.go>.
fn is_too_old(text: &str) -> bool {
    let time_after = |words: &str| text.rsplit_once(words)?.1.get(.."2026-03-14 03:00:00".len());
    let times = time_after("(profile timestamp: ").zip(time_after("window starts at "));
    times.is_some_and(|(own, earliest)| own <= earliest)
}

fn judge_success(protocol: Protocol, body: &[u8]) -> (Verdict, String) {
    let partial = match protocol {
        Protocol::Pyroscope => <()>::decode(body).map(|()| None),
        Protocol::Otlp => ExportProfilesServiceResponse::decode(body).map(|it| it.partial_success),
    };
    match partial {
        Ok(Some(partial)) if partial.rejected_profiles > 0 => {
            let (count, reason) = (partial.rejected_profiles, partial.error_message);
            (Verdict::PartlyAccepted, format!("but refuses {count} profiles: {reason}"))
        }
        // A relay may answer in words or JSON, but a page is that of a login or another program.
        Err(_) if body.trim_ascii_start().starts_with(b"<") => {
            (Verdict::Failed, format!("but not as {} does", protocol.name()))
        }
        _ => (Verdict::Accepted, String::new()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_answer_that_blames_the_payload_costs_it() {
        let verdict = |status, body: &str| judge(Protocol::Otlp, status, body.as_bytes()).0;
        for status in (300..600).filter(|status| ![400, 413, 422].contains(status)) {
            assert_eq!(verdict(status, "no"), Verdict::Failed, "{status}");
        }
        let outside = |time: &str| {
            format!(
                "profile with labels '{{}}' is outside of ingestion window (profile timestamp: \
                 2026-03-14 {time} +0000 UTC, the ingestion window starts at 2026-03-14 03:00:00 \
                 +0000 UTC and ends at 2026-03-14 04:10:00 +0000 UTC)"
            )
        };
        for (status, body, expected) in [
            (204, "", Verdict::Accepted),
            (200, "{}", Verdict::Accepted),
            (200, "OK", Verdict::Accepted),
            (200, "<!doctype html>", Verdict::Failed),
            (400, "failed to convert otel profile", Verdict::Invalid),
            (400, "<html>The plain HTTP request was sent to HTTPS port", Verdict::Failed),
            (400, "Client sent an HTTP request to an HTTPS server.", Verdict::Failed),
            (400, "http: request body too large", Verdict::TooLarge),
            (400, "uncompressed profile payload size exceeds limit of 1.0 MB", Verdict::TooLarge),
            (400, "invalid or unsupported otlp-profiles-development-version", Verdict::Failed),
            (400, &outside("02:59:59.9"), Verdict::TooOld),
            (500, &outside("02:00:00"), Verdict::TooOld),
            (400, &outside("04:30:00"), Verdict::Invalid),
            (429, "push rate limit (4.0 MiB) exceeded while adding 3.0 MiB", Verdict::Throttled),
            (413, "<html>", Verdict::TooLarge),
            (
                500,
                "invalid_argument: exceeds the size limit (max_profile_size_byte",
                Verdict::TooLarge,
            ),
            (500, "profile with labels '{}' is outside of ingestion window", Verdict::Invalid),
        ] {
            assert_eq!(verdict(status, body), expected, "{status} {body}");
        }
    }

    #[test]
    fn an_error_is_shown_without_its_encoding() {
        for (body, expected) in [
            (&b"\x08\x0e\x12\x04full\x1a\x02\x0a\x00"[..], "full"),
            (br#"{"code":"unavailable","message":"\"a\" is full"}"#, "unavailable: \"a\" is full"),
            (br#"{"code":14,"message":"full"}"#, "full"),
            (br#"{"error":"full"}"#, r#"{"error":"full"}"#),
            (b"hi", "hi"),
        ] {
            assert_eq!(judge(Protocol::Otlp, 503, body).1, expected);
        }
    }
}
