//! The procedures of Fortran modules, in gdb's spelling: `__grid_MOD_relax` is `grid::relax`.

/// Compilers put names in lower case, so gfortran's mark cannot be a part of one.
pub fn demangle(name: &str) -> Option<String> {
    let (module, procedure) = name.strip_prefix("__")?.split_once("_MOD_")?;
    let is_name = |part: &str| !part.is_empty() && !part.contains(char::is_uppercase);
    (is_name(module) && !procedure.is_empty()).then(|| format!("{module}::{procedure}"))
}
