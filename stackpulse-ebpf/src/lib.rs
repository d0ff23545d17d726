//! BPF programs.
#![cfg(target_arch = "bpf")]
