//! The frame and the rule for each user address, made once for each file.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::interner::Interner;
use super::modules::{Content, Module};
use super::rule_cache::Site;
use crate::model::{Abi, ElfAddress, FrameId, FrameKind, RuntimeAddress, Truncation};
use crate::process::{Mapping, Mappings};
use crate::runtime::{Address, Runtimes};
use crate::symbolize::{CodeImage, DebugFiles, Query};
use crate::unwind::{Code, Compiled, Rule, Step};

/// The code of one process at one time.
pub struct CodeMap<'a> {
    pub mappings: &'a Mappings<Content>,
    pub time_ns: u64,
    pub interner: &'a mut Interner,
    pub debug_files: &'a DebugFiles,
    pub runtimes: &'a Runtimes,
    pub abi: Abi,
    /// The last frame's mapping, which is likely the next one's too.
    pub last: Option<&'a Mapping<Content>>,
}

impl Code for CodeMap<'_> {
    type Frame = FrameId;

    #[inline(always)]
    #[expect(clippy::inline_always, reason = "it runs for every frame")]
    fn at(&mut self, pc: RuntimeAddress, is_return: bool) -> Option<Site> {
        // A call can be the last instruction of its mapping, and a trampoline the first.
        let holds = |mapping: &&Mapping<Content>| (mapping.start..mapping.end).contains(&pc);
        let found = self.last.filter(holds).or_else(|| self.mappings.find(pc));
        let found = found.or_else(|| self.mappings.find(pc.instruction(is_return)));
        self.last = found.filter(|mapping| mapping.since_ns <= self.time_ns);
        match &self.last?.content {
            Content::File { module, bias } => {
                let key = (bias.to_elf(pc), is_return);
                let known = module.known.borrow().get(key);
                Some(known.unwrap_or_else(|| self.compile(module, key)))
            }
            Content::Jit => {
                let at = Address { abi: self.abi, pc, is_return, time_ns: self.time_ns };
                self.runtimes.generated(at, self.interner)
            }
            Content::NoCode => None,
        }
    }
}

impl CodeMap<'_> {
    #[cold]
    #[inline(never)]
    fn compile(&mut self, module: &Module, key: (ElfAddress, bool)) -> Site {
        let (frame, step) = self.site(module, key, FrameKind::Native);
        module.known.borrow_mut().insert(key, frame, step)
    }

    /// A new frame for a place in an interpreter's own code.
    #[cold]
    pub fn evaluator(&mut self, pc: RuntimeAddress, is_return: bool) -> Option<FrameId> {
        let Content::File { module, bias } = &self.mappings.find(pc)?.content else { return None };
        Some(self.site(module, (bias.to_elf(pc), is_return), FrameKind::Evaluator).0)
    }

    fn site(
        &mut self,
        module: &Module,
        (address, is_return): (ElfAddress, bool),
        kind: FrameKind,
    ) -> (FrameId, Step) {
        let file = &module.file;
        let path = file.path.to_string_lossy();
        let image = self.interner.image(&path, file.build_id.clone());
        if let Some(table) = &module.table {
            let compile =
                || table.compile(address, is_return, &|| Some(self.debug_files.find(file)?.elf));
            // The parsers of other crates run on hostile data. A panic ends only this stack.
            let compiled = catch_unwind(AssertUnwindSafe(compile)).unwrap_or(Compiled {
                step: Step { rule: Rule::Stop(Truncation::BadRule), is_return_site: false },
                is_return,
                function: None,
            });
            let frame = self.interner.frame(kind, image, address.0, compiled.is_return);
            let query = Query {
                frame,
                address,
                is_return: compiled.is_return,
                function: compiled.function,
            };
            self.interner.request(CodeImage::File(Arc::clone(file)), query);
            (frame, compiled.step)
        } else {
            if let Some(problem) = module.problem.take() {
                self.interner
                    .note(format!("stacks end at {path}, which cannot be used: {problem}"));
            }
            let frame = self.interner.frame(kind, image, address.0, is_return);
            (frame, Step { rule: Rule::Stop(Truncation::NoFile), is_return_site: true })
        }
    }
}
