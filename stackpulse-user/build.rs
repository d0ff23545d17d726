//! Builds the library in `preload`, with the C compiler that zstd needs anyway.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

const FLAGS: &str = "-std=gnu11 -O2 -g0 -Wall -Wextra -shared -nostdlib -ffreestanding -fPIC \
    -fvisibility=hidden -ftls-model=initial-exec -fno-stack-protector -fno-lto -fno-sanitize=all \
    -fasynchronous-unwind-tables -Wl,--eh-frame-hdr,--build-id,-Bsymbolic-functions,-z,now,-z,noexecstack";

fn main() {
    println!("cargo::rerun-if-changed=preload");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    // Before 2.34, glibc has `dlsym` in a library of its own. Later ones and musl accept its name too.
    let libdl = out.join("libdl.so.2");
    link(&["-Wl,-soname,libdl.so.2", "-xc", "/dev/null"], &libdl);
    let libdl = libdl.to_str().expect("a path in UTF-8");
    let inputs = ["-Wl,-soname,libstackpulse-heap.so,--no-as-needed", "preload/functions.c", libdl];
    link(&inputs, &out.join("libstackpulse-heap.so"));
}

fn link(inputs: &[&str], output: &Path) {
    let compiler = cc::Build::new().inherit_rustflags(false).get_compiler();
    let mut command = Command::new(compiler.path());
    // It is a shared library even if the program that carries it is static.
    command.args(compiler.args().iter().filter(|flag| *flag != "-static"));
    if env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch == "aarch64") {
        // Otherwise atomic operations are calls into libgcc.
        command.arg("-mno-outline-atomics");
    }
    command.args(FLAGS.split_whitespace()).args(inputs).arg("-o").arg(output);
    let status = command.status().expect("a C compiler");
    assert!(status.success(), "{command:?} has failed");
}
