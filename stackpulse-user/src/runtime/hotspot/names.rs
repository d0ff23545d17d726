//! From the names in a class file to those that Java programmers write.

/// Text in the JVM's variant of UTF-8, which encodes each UTF-16 unit apart:
/// <https://docs.oracle.com/javase/specs/jvms/se21/html/jvms-4.html#jvms-4.4.7>.
pub fn decode(mut bytes: &[u8]) -> Option<String> {
    let mut units = Vec::with_capacity(bytes.len());
    while let Some(&first) = bytes.split_off_first() {
        let (bits, more) = match first {
            1..0x80 => (first, 0),
            0xc0..0xe0 => (first & 0x1f, 1),
            0xe0..0xf0 => (first & 0x0f, 2),
            _ => return None,
        };
        let add =
            |unit: u16, &byte: &u8| (byte >> 6 == 2).then(|| unit << 6 | u16::from(byte & 63));
        units.push(bytes.split_off(..more)?.iter().try_fold(bits.into(), add)?);
    }
    Some(String::from_utf16_lossy(&units))
}

/// `com.shop.Cart.total`, without what differs from run to run: the address of a hidden class, and
/// the serial number of a lambda's.
pub fn function(class: &str, method: &str) -> String {
    format!("{}.{method}", plain_class(class))
}

/// The same for a class, which may be an array's: `byte[]` for `[B`.
/// <https://docs.oracle.com/javase/specs/jvms/se21/html/jvms-4.html#jvms-4.3.2>
pub fn class(name: &str) -> String {
    let element = name.trim_start_matches('[');
    let dimensions = name.len() - element.len();
    let element = match element {
        _ if dimensions == 0 => element,
        "B" => "byte",
        "C" => "char",
        "D" => "double",
        "F" => "float",
        "I" => "int",
        "J" => "long",
        "S" => "short",
        "Z" => "boolean",
        _ => element.strip_prefix('L').unwrap_or(element).trim_end_matches(';'),
    };
    plain_class(element) + &"[]".repeat(dimensions)
}

fn plain_class(class: &str) -> String {
    let is_address = |text: &str| text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let hidden = class.rsplit_once("+0x").filter(|(_, address)| is_address(address));
    let mut class = hidden.map_or(class, |(name, _)| name);
    if let Some((name, serial)) = class.rsplit_once('$')
        && name.ends_with("$$Lambda")
        && serial.bytes().all(|byte| byte.is_ascii_digit())
    {
        class = name;
    }
    class.replace('/', ".")
}

/// A class file has only its source's name. By convention the package gives the folder.
pub fn path(class: &str, file: &str) -> String {
    match class.rsplit_once('/') {
        Some((package, _)) if !file.contains('/') => format!("{package}/{file}"),
        _ => file.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_the_same_in_each_run_and_release() {
        for (class, expected) in [
            ("com/shop/Cart$1", "com.shop.Cart$1.run"),
            ("a/W$$Lambda$14", "a.W$$Lambda.run"),
            ("a/W$$Lambda$14+0x0000000800c01234", "a.W$$Lambda.run"),
            ("a/W$$Lambda+0x00007f3a1c001000", "a.W$$Lambda.run"),
            ("java/lang/invoke/LambdaForm$MH+0x00007f", "java.lang.invoke.LambdaForm$MH.run"),
        ] {
            assert_eq!(function(class, "run"), expected);
        }
        assert_eq!(path("com/shop/CartKt$total$1", "Cart.kt"), "com/shop/Cart.kt");
    }

    #[test]
    fn arrays_are_named_as_in_source() {
        let names = ["[B", "[[J", "[Ljava/lang/String;", "B", "List"].map(class);
        assert_eq!(names, ["byte[]", "long[][]", "java.lang.String[]", "B", "List"]);
    }

    #[test]
    fn surrogates_are_joined_and_other_bytes_refused() {
        assert_eq!(decode(b"gr\xc3\xb6\xed\xa0\xb5\xed\xb1\xa5").as_deref(), Some("grö𝑥"));
        for bytes in [&b"a\0"[..], b"\xc3", b"\xc3a", b"\x80"] {
            assert_eq!(decode(bytes), None);
        }
    }
}
