//! What happens to a test that fails.

use anyhow::{Result, ensure};

/// Samples are drawn by chance, and other tests compete for the CPUs. So the tests that have
/// `failed` get two more tries, for which `run_alone` has the machine to itself. It returns those
/// that fail again.
pub fn try_again(
    place: &str,
    mut failed: Vec<String>,
    run_alone: impl Fn(&[String]) -> Result<Vec<String>>,
) -> Result<()> {
    for _ in 0..2 {
        if !failed.is_empty() {
            println!("Trying again {place}: {failed:?}");
            failed = run_alone(&failed)?;
        }
    }
    ensure!(failed.is_empty(), "these tests have failed {place}: {failed:?}");
    Ok(())
}
