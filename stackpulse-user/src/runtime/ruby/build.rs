//! A file that holds the interpreter.

use std::sync::Arc;

use stackpulse_common::runtime::ruby::{self, Layout};

use super::yjit::ReturnSites;
use super::{layouts, stripped};
use crate::elf::{Elf, number};
use crate::model::{Abi, ElfAddress, LoadBias, until_nul};
use crate::runtime::interpreter::{Role, Roles, ThreadVariable};
use crate::unwind::Table;

/// Every build exports it: three `int`s, of which the first two are its version.
const VERSION_SYMBOL: &str = "ruby_api_version";
const EVALUATOR: &str = "rb_vm_exec";
/// How the names of the functions start that only run bytecode or pass a call on.
const PLUMBING: [&str; 20] = [
    "call_cfunc_",
    "ractor_safe_call_cfunc_",
    "invoke_block",
    "invoke_bmethod",
    "invoke_iseq_block",
    "jit_",
    "mjit_exec",
    "rb_call0",
    "rb_callable_method_entry",
    "rb_ec_exec_node",
    "rb_ec_yield",
    "rb_funcall",
    "rb_iseq_eval",
    "rb_vm_",
    "rb_yield",
    "vm_",
    "builtin_invoker",
    "builtin_inline_",
    "rb_optimized_call",
    "CALLER_SETUP_ARG",
];

pub struct Build {
    pub layout: Layout,
    pub return_sites: ReturnSites,
    /// In 3.1, YJIT's code makes a control frame the current one first, and then fills it.
    pub yjit_pushes_early: bool,
    context: ThreadVariable,
    symbols: ElfAddress,
    /// In 3.2: `ruby_current_vm_ptr`, and the offset of `shape_list` in what it points to.
    shapes: Option<(ElfAddress, u64)>,
    pub roles: Roles,
}

impl Build {
    /// A program that only links with the library can have a copy of its variables, but no function.
    pub fn is_in(elf: &Elf) -> bool {
        elf.may_export(VERSION_SYMBOL)
            && !elf.addresses_of([VERSION_SYMBOL, "rb_id2str"]).contains(&None)
    }

    /// `symbols` is the file itself, or its debug file. The error says what kind of Ruby it is.
    pub fn read(elf: &Arc<Elf>, symbols: &Elf) -> Result<Self, String> {
        let [version, description] = elf.addresses_of([VERSION_SYMBOL, "ruby_description"]);
        let version = version.and_then(|address| elf.loaded(address, 8).ok()).unwrap_or_default();
        let [major, minor] = [0, 4].map(|offset| number(&version, offset, 4).unwrap_or(0));
        let version = format!("{major}.{minor}");
        let column = layouts::VERSIONS.iter().position(|known| *known == version);
        let layout = layouts::layout(column.ok_or_else(|| format!("Ruby {version}"))?);
        // "ruby 4.0.0preview2 (2025-11-17 ...", where a release has at most a patch level, as "p20".
        let description = description.and_then(|it| elf.loaded(it, 32).ok()).unwrap_or_default();
        let description = String::from_utf8_lossy(until_nul(&description));
        if ["preview", "dev"].iter().any(|mark| description.contains(mark)) {
            return Err(format!("a preview of Ruby {version}"));
        }
        if !matches!(elf.abi, Some(Abi::X86_64 | Abi::Aarch64)) {
            return Err(format!("a 32-bit build of Ruby {version}"));
        }
        let build = Self::locate(elf, symbols, layout, version == "3.1");
        build.ok_or_else(|| format!("an unknown build of Ruby {version}"))
    }

    fn locate(
        elf: &Arc<Elf>,
        symbols: &Elf,
        layout: Layout,
        yjit_pushes_early: bool,
    ) -> Option<Self> {
        let [context, table, evaluator, machine] = symbols.addresses_of([
            "ruby_current_ec",
            "ruby_global_symbols",
            EVALUATOR,
            "ruby_current_vm_ptr",
        ]);
        let [profile_frames, id2str, shape_by_id, eval, eval_main] = elf.addresses_of([
            "rb_profile_frames",
            "rb_id2str",
            "rb_shape_get_shape_by_id",
            "rb_iseq_eval",
            "rb_iseq_eval_main",
        ]);
        let context =
            context.map(|it| it.0).or_else(|| stripped::current_context(elf, profile_frames?))?;
        let evaluator = evaluator.or_else(|| stripped::evaluator(elf, [eval?, eval_main?]))?;
        let evaluator = Table::new(elf.clone())?.function(evaluator)?;
        let has_shapes = layout.class_variables != 0 && layout.class_extension == 0;
        let shapes = || Some((machine?, stripped::shape_list(elf, shape_by_id?)?));
        let role_of = |name: &[u8]| {
            if name == EVALUATOR.as_bytes() {
                return Some(Role::Evaluator);
            }
            let is_plumbing = PLUMBING.iter().any(|start| name.starts_with(start.as_bytes()));
            is_plumbing.then_some(Role::Plumbing)
        };
        Some(Self {
            layout,
            return_sites: ReturnSites::find(elf),
            yjit_pushes_early,
            context: ThreadVariable::new(elf, context)?,
            symbols: table.or_else(|| stripped::global_symbols(elf, id2str?))?,
            shapes: if has_shapes { Some(shapes()?) } else { None },
            roles: Roles::read_hiding_unnamed(elf, symbols, role_of)
                .with_evaluator(vec![evaluator]),
        })
    }

    /// What BPF needs for a process that has loaded the file with `bias`.
    pub fn settings(&self, bias: LoadBias, seed: u64) -> ruby::Ruby {
        let (machine, machine_shapes) =
            self.shapes.map_or((0, 0), |(machine, offset)| (bias.to_runtime(machine).0, offset));
        let (context, symbols) = (self.context.loaded(bias), bias.to_runtime(self.symbols).0);
        ruby::Ruby { context, symbols, machine, machine_shapes, seed, layout: self.layout }
    }
}
