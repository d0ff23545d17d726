//! A function, from the texts that BPF copied.

use std::borrow::Cow;

use stackpulse_common::runtime::interpreter::Link;

use crate::model::{Language, Symbol, until_nul};
use crate::runtime::interpreter::{Description, Text};

/// It has no line.
pub struct Function(Symbol);

impl Function {
    pub fn new(link: &Link, texts: [Text<'_>; 3]) -> Self {
        let [name, class, file] = texts.map(string);
        // Before 8.4 the name of a closure has its namespace, and since then where it was declared.
        let is_closure = name.ends_with("{closure}") || name.starts_with("{closure:");
        let name = match &*name {
            "" => "{main}".into(),
            _ if is_closure => format!("{{closure:{}}}", link.first_line),
            name => name.into(),
        };
        let name = if class.is_empty() { name } else { format!("{class}::{name}") };
        let file = (!file.is_empty()).then(|| file.into());
        Self(Symbol { file, start_line: link.first_line, ..Symbol::named(name) })
    }
}

impl Description for Function {
    const IMAGE: &str = Language::Php.image();

    fn symbol(&self, line: i32) -> Symbol {
        Symbol { line: line.try_into().unwrap_or(0), ..self.0.clone() }
    }

    fn bytes(&self) -> usize {
        self.0.function.len() + self.0.file.as_ref().map_or(0, |file| file.len())
    }
}

/// PHP's own messages also end the name of an anonymous class at its NUL.
fn string(text: Text<'_>) -> Cow<'_, str> {
    if text.unit == 0 { "{unknown}".into() } else { String::from_utf8_lossy(until_nul(text.bytes)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_has_the_same_name_in_all_versions() {
        for (name, class, expected) in [
            (&b"Shop\\total"[..], &b""[..], "Shop\\total"),
            (b"add", b"Shop\\Cart", "Shop\\Cart::add"),
            (b"", b"", "{main}"),
            (b"Shop\\{closure}", b"Shop\\Cart", "Shop\\Cart::{closure:7}"),
            (b"{closure:Shop\\Cart::add():7}", b"Shop\\Cart", "Shop\\Cart::{closure:7}"),
            (b"run", b"class@anonymous\0/srv/a.php:3$0", "class@anonymous::run"),
            (b"gr\xf6\xdfe", b"", "gr\u{fffd}\u{fffd}e"),
        ] {
            let texts = [name, class, b"/srv/a.php"].map(|bytes| Text { unit: 1, bytes });
            let symbol = Function::new(&Link { first_line: 7, ..Link::default() }, texts).symbol(9);
            assert_eq!((&*symbol.function, symbol.start_line, symbol.line), (expected, 7, 9));
        }
    }

    #[test]
    fn a_name_that_could_not_be_read_is_not_taken_for_none() {
        let [unread, empty] = [0, 1].map(|unit| Text { unit, bytes: b"" });
        let symbol = Function::new(&Link::default(), [unread, empty, empty]).symbol(0);
        assert_eq!(symbol, Symbol::named("{unknown}"));
    }
}
