//! The package that a language's function belongs to, as far as its name and its file's path tell.

use crate::model::Language;

/// The package's name, and where it is. Nothing marks the root of an application's own code, so
/// there it is the file's folder.
pub fn package_of<'a>(
    language: Option<Language>,
    function: &'a str,
    path: &'a str,
) -> (&'a str, &'a str) {
    let installed = match language {
        Some(Language::Java) => Some((java_package(function), "")),
        Some(Language::JavaScript) if path.starts_with("node:") => Some(("node", "")),
        Some(Language::JavaScript) => {
            below(path, "node_modules", |first| if first.starts_with('@') { 2 } else { 1 })
        }
        Some(Language::Php) => below(path, "vendor", |_| 2),
        Some(Language::Ruby) => below(path, "gems", |_| 1),
        Some(Language::Python) | None => python_package(path),
    };
    let folder = || folders(path).next().filter(|(name, _)| !["", ".", ".."].contains(name));
    let own = || folder().map(|(name, end)| (name, &path[..end]));
    installed.or_else(own).unwrap_or((path, ""))
}

/// The names of a path's folders and where they end, the innermost first.
fn folders(path: &str) -> impl Iterator<Item = (&str, usize)> {
    let ends = path.rmatch_indices('/').map(|(end, _)| end);
    ends.map(|end| (path[..end].rsplit('/').next().unwrap_or_default(), end))
}

/// The package in the innermost such `folder`. `depth` tells by its first part how many it has.
fn below<'a>(path: &'a str, folder: &str, depth: fn(&str) -> usize) -> Option<(&'a str, &'a str)> {
    let start = folders(path).find(|&(name, _)| name == folder)?.1 + 1;
    let (len, _) = path[start..].match_indices('/').nth(depth(&path[start..]) - 1)?;
    Some((&path[start..start + len], &path[..start + len]))
}

/// `com.shop` of `com.shop.Cart.total`, or a class that is in no package.
fn java_package(method: &str) -> &str {
    let method = method.split('(').next().unwrap_or(method);
    let class = method.rsplit_once('.').map_or(method, |(class, _)| class);
    class.rsplit_once('.').map_or(class, |(package, _)| package)
}

/// The top-level package or module of an installed file.
fn python_package(path: &str) -> Option<(&str, &str)> {
    if let Some(module) = path.strip_prefix("<frozen ") {
        return Some((module.split(['.', '>']).next().unwrap_or(module), "<frozen>"));
    }
    let is_installation = |&(name, end): &(&str, usize)| {
        let is_standard = name.starts_with("python3.") && path[..end - name.len()].contains("lib");
        is_standard || ["site-packages", "dist-packages"].contains(&name)
    };
    let (_, end) = folders(path).find(is_installation)?;
    let top = path[end + 1..].split('/').next().unwrap_or_default();
    Some((top.strip_suffix(".py").unwrap_or(top), &path[..end + 1 + top.len()]))
}

#[cfg(test)]
mod tests {
    use super::Language::{Java, JavaScript, Php, Python, Ruby};
    use super::package_of;

    #[test]
    fn a_path_tells_its_package() {
        for (path, package) in [
            ("/v/lib/python3.12/site-packages/django/db/models/query.py", "django"),
            ("/usr/lib/python3/dist-packages/six.py", "six"),
            ("/usr/lib64/python3.11/json/decoder.py", "json"),
            ("/usr/lib/python3.11/threading.py", "threading"),
            ("<frozen importlib._bootstrap>", "importlib"),
            ("/srv/shop/billing/views.py", "billing"),
            ("./work.py", "./work.py"),
            ("<string>", "<string>"),
        ] {
            assert_eq!(package_of(Some(Python), "f", path).0, package);
        }
        for (language, function, path, package) in [
            (Java, "com.shop.Cart$Line.total(java.util.List)", "Cart.java", "com.shop"),
            (Java, "Work.main", "Work.java", "Work"),
            (JavaScript, "f", "/a/node_modules/b/node_modules/@c/d/lib/e.js", "@c/d"),
            (JavaScript, "f", "/a/node_modules/fastify/lib/reply.js", "fastify"),
            (JavaScript, "f", "node:internal/timers", "node"),
            (JavaScript, "f", "/srv/shop/cart.js", "shop"),
            (Php, "f", "/srv/vendor/twig/twig/src/Lexer.php", "twig/twig"),
            (Php, "f", "/srv/vendor/autoload.php", "vendor"),
            (Ruby, "f", "/var/lib/gems/3.1.0/gems/rack-2.2.6/lib/rack.rb", "rack-2.2.6"),
        ] {
            assert_eq!(package_of(Some(language), function, path).0, package);
        }
    }
}
