//! The names of functions, as their authors wrote them.

pub mod ada;
mod d;
mod fortran;
mod ocaml;
mod overload;

use std::cell::RefCell;
use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, ParseOptions};

pub use overload::Overload;

use crate::sys::confined::Confined;

/// A short mangled name can stand for gigabytes. Longer results are cut.
const MAX_LEN: usize = 4096;
/// The C++ parser backtracks: on a malformed name, its time and memory are exponential in the depth
/// of its recursion. So names that need more than this are parsed where it can be stopped,
const SAFE_DEPTH: u32 = 28;
/// up to this depth.
const MAX_DEPTH: u32 = 192;

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = text.floor_char_boundary(MAX_LEN - self.0.len());
        self.0.push_str(&text[..room]);
        if room == text.len() { Ok(()) } else { Err(fmt::Error) }
    }
}

/// Without hashes and return types, and in C++ without parameters. A name that cannot be parsed is
/// returned as it is.
pub fn demangle(name: &str) -> String {
    thread_local! {
        static DEEP: RefCell<Confined> = const {
            RefCell::new(Confined::new(|name| cpp(name, MAX_DEPTH, false).unwrap_or_default()))
        };
    }
    let plain = match rustc_demangle::try_demangle(name) {
        Ok(rust) => bounded(|out| write!(out, "{rust:#}")),
        Err(_) if name.starts_with("_Z") => {
            cpp(name, SAFE_DEPTH, false).or_else(|| DEEP.with_borrow_mut(|deep| deep.call(name)))
        }
        Err(_) => [d::demangle, ocaml::demangle, fortran::demangle]
            .iter()
            .find_map(|scheme| scheme(name))
            .and_then(|plain| bounded(|out| out.write_str(&plain))),
    };
    plain.filter(|plain| !plain.is_empty()).unwrap_or_else(|| name.into())
}

/// A C++ name with the parameters that tell it from its overloads.
pub fn with_parameters(name: &str) -> Option<String> {
    thread_local! {
        static DEEP: RefCell<Confined> = const {
            RefCell::new(Confined::new(|name| cpp(name, MAX_DEPTH, true).unwrap_or_default()))
        };
    }
    let plain = cpp(name, SAFE_DEPTH, true).or_else(|| DEEP.with_borrow_mut(|it| it.call(name)));
    plain.filter(|plain| !plain.is_empty())
}

/// Whether a linkage name has scopes that the function's plain name lacks.
pub fn is_mangled(name: &str) -> bool {
    ["_Z", "_R", "_D"].iter().any(|mark| name.starts_with(mark))
        || fortran::demangle(name).or_else(|| ocaml::demangle(name)).is_some()
}

fn bounded(write: impl FnOnce(&mut Bounded) -> fmt::Result) -> Option<String> {
    let mut out = Bounded(String::new());
    match write(&mut out) {
        Ok(()) => Some(out.0),
        Err(_) => (out.0.len() + 4 > MAX_LEN).then(|| out.0 + "…"),
    }
}

fn cpp(name: &str, depth: u32, has_parameters: bool) -> Option<String> {
    let limit = ParseOptions::default().recursion_limit(depth);
    let symbol = cpp_demangle::Symbol::new_with_options(name, &limit).ok()?;
    let options = DemangleOptions::new().no_return_type().recursion_limit(256);
    let options = if has_parameters { options } else { options.no_params() };
    // An empty pack of arguments leaves its comma behind.
    bounded(|out| symbol.structured_demangle(out, &options)).map(|name| name.replace(", >", ">"))
}

pub fn is_rust(name: &str) -> bool {
    let hash = original(name).strip_suffix('E').and_then(|name| name.rsplit_once("17h"));
    name.starts_with("_R") || (name.starts_with("_ZN") && hash.is_some_and(|it| it.1.len() == 16))
}

/// What tells C++ overloads apart, since [`demangle`] drops the parameters. Rust has none, and its
/// mangled names change with each build.
pub fn linkage_name(name: &str) -> Option<&str> {
    (name.starts_with("_Z") && !is_rust(name)).then(|| original(name))
}

/// The function that a compiler's copy or part, such as `parse.isra.0` or `parse.cold`, came from.
pub fn original(name: &str) -> &str {
    let marks = [
        ".__part.",
        ".__uniq.",
        ".cold",
        ".constprop.",
        ".isra.",
        ".llvm.",
        ".localalias",
        ".lto_priv.",
        ".part.",
    ];
    let is_suffix = |&at: &usize| at > 0 && !name[..at].ends_with('.');
    &name[..marks
        .iter()
        .filter_map(|mark| name.find(mark))
        .filter(is_suffix)
        .min()
        .unwrap_or(name.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_scheme_is_read() {
        assert_eq!(demangle("_ZN4mill4GearIiLi3EE4turnEd"), "mill::Gear<int, 3>::turn");
        assert_eq!(demangle("_ZN4PassIiJEE3runEv"), "Pass<int>::run");
        assert_eq!(demangle("_ZN3app4main17h0123456789abcdefE"), "app::main");
        assert_eq!(demangle("_RNvCs1234_3app4main"), "app::main");
        assert_eq!(demangle("_Znot_mangled"), "_Znot_mangled");
        assert_eq!(demangle("f"), "f");
    }

    const OTHERS: [(&str, &str); 14] = [
        ("camlShop__leaf_267", "Shop.leaf_267"),
        ("camlShop__$2b$7c_272", "Shop.+|_272"),
        ("camlStdlib__List.map_354", "Stdlib.List.map_354"),
        ("camlShop$add_12", "Shop.add_12"),
        ("camlCase", "camlCase"),
        ("__grid_MOD_relax", "grid::relax"),
        ("__GI_MOD_x", "__GI_MOD_x"),
        ("_Dmain", "D main"),
        ("_DYNAMIC", "_DYNAMIC"),
        ("_D4shop6Basket5totalMFdZv", "shop.Basket.total(double)"),
        (
            "_D4shop6Basket5totalMxFAyaKiZv.cold",
            "shop.Basket.total(immutable(char)[], ref int) const.cold",
        ),
        ("_D4shop__T4leafTmZQiFNaNbNiNfmZm", "shop.leaf!(ulong).leaf(ulong)"),
        (
            "_D4shop4findFSQm4ItemQiZ5innerMFNaNbNiNfDFiZbZv",
            "shop.find(shop.Item, shop.Item).inner(bool(int) delegate)",
        ),
        ("_D4shop__T3tagVAyaa2_6f6bVbi1ZQuFNaNbNiNfZv", "shop.tag!(\"ok\", true).tag()"),
    ];

    #[test]
    fn ocaml_fortran_d_and_ada_are_read() {
        for (mangled, plain) in OTHERS {
            assert_eq!(demangle(mangled), plain);
        }
        assert_eq!(
            ["_ada_main", "shop__total__2", "shop__Oadd"].map(ada::demangle),
            ["main", "shop.total#2", "shop.\"+\""]
        );
    }

    #[test]
    fn a_d_name_that_refers_to_itself_or_is_too_deep_stays_mangled() {
        let doubling = format!("_D1fFHiiHQeQg{}Zv", "HQgQi".repeat(60));
        for name in ["_D1fFAQbZv".into(), format!("_D1fF{}iZv", "A".repeat(9999)), doubling] {
            assert_eq!(demangle(&name), name);
        }
    }

    #[test]
    fn damaged_names_give_bounded_ones() {
        let mut rng = fastrand::Rng::with_seed(1);
        let seeds = OTHERS.map(|it| it.0).into_iter().chain(["_ZN1AIZ1fvEUlvE_Li3EEcvPKcEv"]);
        for seed in seeds.cycle().take(3000) {
            let mut name: Vec<char> = seed.chars().collect();
            for _ in 0..rng.u8(1..4) {
                let new = rng.choice(['Q', '9', '_', '$', 'é', rng.clone().alphanumeric()]);
                let at = rng.usize(2..name.len());
                name.splice(at..at + rng.usize(..2), new);
            }
            let name: String = name.into_iter().collect();
            assert!(Overload::of(name.as_bytes()).is_none_or(|it| !it.competes_with(&it)));
            assert!((1..MAX_LEN + 4).contains(&demangle(&name).len()), "{name}");
        }
    }

    #[test]
    fn a_name_that_doubles_at_each_step_is_cut() {
        let digit = |n: u32| char::from_digit(n, 36).unwrap().to_ascii_uppercase();
        let doublings =
            (1..35).map(|n| format!("S0_IS{0}_S{0}_E", digit(n))).collect::<Vec<_>>().concat();
        let name = demangle(&format!("_Z1fI1AIiiE{doublings}Evv"));
        assert!(
            name.starts_with("f<A<int, int>") && name.ends_with('…') && name.len() < MAX_LEN + 4,
            "{name}"
        );
    }

    #[test]
    fn a_name_that_takes_for_ever_to_parse_stays_mangled() {
        let deep = format!("_Z1f{}IiE{}vv", "I1A".repeat(12), "E".repeat(12));
        for unit in ["CI1", "Zcv", "ZUl", "1fIL", "1fILDT"] {
            let endless = format!("_Z{}", unit.repeat(20));
            assert_eq!(demangle(&endless), endless);
            assert!(demangle(&deep).starts_with("f<A<A<A<"));
        }
    }

    #[test]
    fn only_cpp_has_linkage_names() {
        let rust = ["_ZN3app4main17h0123456789abcdefE.llvm.7", "_RNvCs1234_3app4main"];
        assert_eq!(
            ["_Z1fi.cold", "f", rust[0], rust[1]].map(linkage_name),
            [Some("_Z1fi"), None, None, None]
        );
    }

    #[test]
    fn suffixes_of_copies_are_removed() {
        assert_eq!(
            ["a.isra.0.cold", "a.cold", "a", "_ZN1a..cold1bE"].map(original),
            ["a", "a", "a", "_ZN1a..cold1bE"]
        );
    }
}
