//! D: `_D4shop6Basket5totalMFdZv` is `shop.Basket.total(double)`. The grammar is that of
//! <https://dlang.org/spec/abi.html#name_mangling>, and the spelling is gdb's, without
//! the attributes of function types and the suffixes of numbers.

/// References to earlier parts let a short name stand for a long one, or for itself.
const MAX_STEPS: u32 = 4096;
const MAX_DEPTH: u32 = 64;
const MAX_COPIED: usize = 1 << 16;

/// By their letters, from `a` on.
const BASIC_TYPES: &str = "char bool creal double real float byte ubyte int ireal uint long ulong \
    typeof(null) ifloat idouble cfloat cdouble short ushort wchar void dchar";
/// The letters that start a function's type.
const CONVENTIONS: [char; 5] = ['F', 'U', 'W', 'R', 'Y'];

/// `None` also for a template with an argument that is a floating-point number or an aggregate.
pub fn demangle(name: &str) -> Option<String> {
    if name == "_Dmain" {
        return Some("D main".into());
    }
    let rest = name.strip_prefix("_D")?;
    let mut parser = Parser { whole: name, rest, steps: 0, depth: 0, copied: 0 };
    let plain = parser.symbol()?;
    (parser.rest.is_empty() || parser.rest.starts_with('.')).then(|| plain + parser.rest)
}

struct Parser<'a> {
    whole: &'a str,
    /// A suffix of `whole`.
    rest: &'a str,
    steps: u32,
    depth: u32,
    copied: usize,
}

type Rule<'a> = fn(&mut Parser<'a>) -> Option<String>;

impl<'a> Parser<'a> {
    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn take(&mut self, len: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(len)?;
        (self.rest, self.copied) = (rest, self.copied + len);
        (self.copied < MAX_COPIED).then_some(taken)
    }

    fn number(&mut self) -> Option<usize> {
        self.take(self.rest.bytes().take_while(u8::is_ascii_digit).count())?.parse().ok()
    }

    /// Every recursion goes through here.
    fn nested(&mut self, rule: Rule<'a>) -> Option<String> {
        if self.steps >= MAX_STEPS || self.depth >= MAX_DEPTH {
            return None;
        }
        (self.steps, self.depth) = (self.steps + 1, self.depth + 1);
        let text = rule(self);
        self.depth -= 1;
        text
    }

    /// If a reference is next, the text that it points to and its own length. It is `Q` and a
    /// distance in base 26, whose last digit is in lower case.
    fn reference(&self) -> Option<(&'a str, usize)> {
        let mut distance = 0;
        for (index, digit) in self.rest.strip_prefix('Q')?.bytes().take(4).enumerate() {
            distance = distance * 26 + char::from(digit).to_digit(36)?.checked_sub(10)? as usize;
            if digit.is_ascii_lowercase() {
                let start = (self.whole.len() - self.rest.len()).checked_sub(distance)?;
                return Some((self.whole.get(start..)?, index + 2));
            }
        }
        None
    }

    /// Applies `rule` here, or to the text that is referred to here.
    fn resolved(&mut self, rule: Rule<'a>) -> Option<String> {
        let Some((earlier, len)) = self.reference() else { return self.nested(rule) };
        let after = &std::mem::replace(&mut self.rest, earlier)[len..];
        let text = self.nested(rule);
        self.rest = after;
        text
    }

    fn is_at_name(&self) -> bool {
        let text = self.reference().map_or(self.rest, |(earlier, _)| earlier);
        text.starts_with(|first: char| first.is_ascii_digit()) || text.starts_with("__T")
    }

    /// A qualified name and its type, of which only a function's parameters are shown.
    fn symbol(&mut self) -> Option<String> {
        let name = self.qualified_name()?;
        (self.eat("Z") || self.any_type().is_some()).then_some(name)
    }

    fn qualified_name(&mut self) -> Option<String> {
        let mut parts = Vec::new();
        while self.is_at_name() {
            // An anonymous scope.
            if self.eat("0") {
                continue;
            }
            let (name, before) = (self.resolved(Self::name)?, self.rest);
            // What follows a type's name can look like the start of a signature.
            let signature = self.signature().filter(|_| !self.rest.is_empty());
            if signature.is_none() {
                self.rest = before;
            }
            parts.push(name + &signature.unwrap_or_default());
        }
        (!parts.is_empty()).then(|| parts.join("."))
    }

    fn name(&mut self) -> Option<String> {
        if !self.rest.starts_with("__T") {
            let len = self.number()?;
            if !self.rest.starts_with("__T") {
                return self.take(len).map(|name| match name {
                    "__ctor" => "this".into(),
                    "__dtor" => "~this".into(),
                    name => name.into(),
                });
            }
        }
        self.take(3)?;
        let (name, mut arguments) = (self.resolved(Self::name)?, Vec::new());
        while !self.eat("Z") {
            arguments.push(self.nested(Self::template_argument)?);
        }
        Some(format!("{name}!({})", arguments.join(", ")))
    }

    fn template_argument(&mut self) -> Option<String> {
        self.eat("H");
        match self.take(1)? {
            "T" => self.any_type(),
            "S" if self.eat("_D") => self.symbol(),
            "S" => self.qualified_name(),
            "V" => self.any_type().and_then(|of_type| self.value(&of_type)),
            "X" => self.number().and_then(|len| self.take(len)).map(Into::into),
            _ => None,
        }
    }

    fn value(&mut self, of_type: &str) -> Option<String> {
        Some(match self.take(1)? {
            "n" => "null".into(),
            "i" if of_type == "bool" => (self.number()? != 0).to_string(),
            "i" => self.number()?.to_string(),
            "N" => format!("-{}", self.number()?),
            "a" | "w" | "d" => {
                let len = self.number().filter(|_| self.eat("_"))?;
                let byte = |_| u8::from_str_radix(self.take(2)?, 16).ok();
                let bytes: Vec<u8> = (0..len).map(byte).collect::<Option<_>>()?;
                format!("\"{}\"", bytes.escape_ascii())
            }
            _ => return None,
        })
    }

    /// The parameters of a function, and the qualifiers of a method.
    fn signature(&mut self) -> Option<String> {
        let qualifiers = if self.eat("M") { self.qualifiers() } else { String::new() };
        Some(self.parameters()? + &qualifiers)
    }

    fn qualifiers(&mut self) -> String {
        let all = [("O", " shared"), ("Ng", " inout"), ("x", " const"), ("y", " immutable")];
        all.into_iter().filter(|(code, _)| self.eat(code)).map(|(_, word)| word).collect()
    }

    fn parameters(&mut self) -> Option<String> {
        const ATTRIBUTES: [&str; 10] = ["Na", "Nb", "Nc", "Nd", "Ne", "Nf", "Ni", "Nj", "Nl", "Nm"];
        const STORAGE: [(&str, &str); 7] = [
            ("M", "scope "),
            ("Nk", "return "),
            ("M", "scope "),
            ("I", "in "),
            ("J", "out "),
            ("K", "ref "),
            ("L", "lazy "),
        ];
        self.rest = self.rest.strip_prefix(CONVENTIONS)?;
        while ATTRIBUTES.iter().any(|code| self.eat(code)) {
            self.copied += 2;
        }
        let mut all = Vec::new();
        while !self.rest.starts_with(['X', 'Y', 'Z']) {
            let storage = STORAGE.into_iter().filter(|(code, _)| self.eat(code));
            all.push(storage.map(|(_, word)| word).collect::<String>() + &self.any_type()?);
        }
        let more = if self.take(1)? == "Z" { "" } else { "..." };
        Some(format!("({}{more})", all.join(", ")))
    }

    fn function_type(&mut self) -> Option<String> {
        let parameters = self.parameters()?;
        Some(self.any_type()? + &parameters)
    }

    fn any_type(&mut self) -> Option<String> {
        self.resolved(Self::spelled_type)
    }

    fn spelled_type(&mut self) -> Option<String> {
        if self.rest.starts_with(CONVENTIONS) {
            return Some(self.function_type()? + " function");
        }
        Some(match self.take(1)?.as_bytes()[0] {
            b'x' => format!("const({})", self.any_type()?),
            b'y' => format!("immutable({})", self.any_type()?),
            b'O' => format!("shared({})", self.any_type()?),
            b'N' if self.eat("g") => format!("inout({})", self.any_type()?),
            b'N' if self.eat("h") => format!("__vector({})", self.any_type()?),
            b'N' if self.eat("n") => "noreturn".into(),
            b'A' => self.any_type()? + "[]",
            b'G' => format!("{1}[{0}]", self.number()?, self.any_type()?),
            b'H' => format!("{1}[{0}]", self.any_type()?, self.any_type()?),
            b'P' if self.rest.starts_with(CONVENTIONS) => self.any_type()?,
            b'P' => self.any_type()? + "*",
            b'D' => {
                format!("{1} delegate{0}", self.qualifiers(), self.resolved(Self::function_type)?)
            }
            b'C' | b'S' | b'E' | b'T' => self.qualified_name()?,
            letter => BASIC_TYPES.split(' ').nth(letter.checked_sub(b'a')?.into())?.into(),
        })
    }
}
