//! The package that a Python source file belongs to, as far as its path tells.

/// The package's name, and where it is. For an installed file that is its top-level package or
/// module. Nothing marks the root of an application's own code, so there it is the file's folder.
pub fn package_of(path: &str) -> (&str, &str) {
    if let Some(module) = path.strip_prefix("<frozen ") {
        return (module.split(['.', '>']).next().unwrap_or(module), "<frozen>");
    }
    let folders = || {
        let ends = path.rmatch_indices('/').map(|(end, _)| end);
        ends.map(|end| (path[..end].rsplit('/').next().unwrap_or_default(), end))
    };
    let is_installation = |&(name, end): &(&str, usize)| {
        let is_standard = name.starts_with("python3.") && path[..end - name.len()].contains("lib");
        is_standard || ["site-packages", "dist-packages"].contains(&name)
    };
    if let Some((_, end)) = folders().find(is_installation) {
        let top = path[end + 1..].split('/').next().unwrap_or_default();
        return (top.strip_suffix(".py").unwrap_or(top), &path[..end + 1 + top.len()]);
    }
    let folder = folders().next().filter(|(name, _)| !["", ".", ".."].contains(name));
    folder.map_or((path, ""), |(name, end)| (name, &path[..end]))
}

#[cfg(test)]
mod tests {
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
            assert_eq!(super::package_of(path).0, package);
        }
    }
}
