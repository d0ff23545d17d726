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
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command, &name, &mut script);
        // For bash, the hyphen in our name is spelled in two ways that should match.
        let script =
            String::from_utf8(script)?.replace("stackpulse__subcmd__user", "stackpulse__user");
        fs::write(folder(place)?.join(file), script)?;
    }
    Ok(())
}
