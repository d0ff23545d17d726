//! Text from a target, made safe for markup.

/// `text` as it can stand in HTML or XML.
pub fn escape(text: &str) -> String {
    let text = crate::model::printable(text).replace(['\u{fffe}', '\u{ffff}'], "?");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
