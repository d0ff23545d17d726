//! Writes the man pages and the shell completions below a prefix, for `cargo xtask package`.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::Context;
use clap_complete::Shell;

fn main() -> anyhow::Result<()> {
    let share =
        PathBuf::from(env::args_os().nth(1).context("usage: manuals PREFIX")?).join("share");
    let folder = |name: &str| fs::create_dir_all(share.join(name)).map(|()| share.join(name));
    let mut command = stackpulse_user::command();
    let name = command.get_name().to_owned();
    clap_mangen::generate_to(command.clone(), folder("man/man1")?)?;
    for (shell, place, file) in [
        (Shell::Bash, "bash-completion/completions", name.clone()),
        (Shell::Fish, "fish/vendor_completions.d", format!("{name}.fish")),
        (Shell::Zsh, "zsh/vendor-completions", format!("_{name}")),
    ] {
        let mut file = fs::File::create(folder(place)?.join(file))?;
        clap_complete::generate(shell, &mut command, &name, &mut file);
    }
    Ok(())
}
