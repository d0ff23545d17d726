//! `symbolize`: names a spool again, where the debug files are.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;

use super::output_file::OutputFile;
use super::output_format::check_spool_name;
use super::target::SymbolArgs;
use crate::elf::Elf;
use crate::model::{Batch, ElfAddress, Frame, FrameId, FrameKind, Image, ImageId, Naming, Tables};
use crate::spool::{Damage, Reader, Writer};
use crate::symbolize::{CodeFile, CodeImage, DebugFiles, Debuginfod, Namer, Query, Settings};
use crate::sys::root::open_regular;

#[derive(clap::Args)]
pub struct Args {
    /// A recording made where debug files were missing
    spool: PathBuf,
    /// Where to write [default: in place, keeping the original as SPOOL.old]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    symbols: SymbolArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let unreadable = || format!("cannot read {}", self.spool.display());
        let mut reader = Reader::new(File::open(&self.spool).with_context(unreadable)?)
            .with_context(unreadable)?;
        let path = self.output.as_ref().unwrap_or(&self.spool);
        let unwritable = || format!("cannot write {}", path.display());
        self.output.as_deref().map_or(Ok(()), check_spool_name)?;
        let mut output = OutputFile::create_spool(path)?.made_from(&self.spool);
        let mut writer =
            Writer::new(output.file.try_clone()?, reader.header()).with_context(unwritable)?;
        let mut tables = Tables::default();
        while let Some(mut batch) = reader.next_batch().with_context(unreadable)? {
            writer.write(&batch).with_context(unwritable)?;
            tables.absorb(&mut batch);
        }
        if reader.damage() != Damage::default() {
            log::warn!("{} is cut or damaged; its intact blocks are kept", self.spool.display());
        }
        let mut better = self.better_names(&tables);
        better.notes.iter().for_each(|note| log::warn!("{note}"));
        let (name, count, all) = (path.display(), better.namings.len(), tables.frames.len());
        if count == 0 && self.output.is_none() {
            log::info!("No frame has a better name here, so {name} stays as it is.");
        } else {
            writer.write(&better).with_context(unwritable)?;
            let old = output.commit()?;
            log::info!("Wrote {name}, with better names for {count} of {all} frames.");
            old.inspect(|old| log::info!("The earlier file is kept as {}.", old.display()));
        }
        tables.absorb(&mut better);
        for Image { path, build_id } in unnamed(&tables) {
            if let Some(id) = build_id {
                log::info!("{path} still lacks names; its debug file has the build ID {id}");
            }
        }
        Ok(())
    }

    fn better_names(&self, tables: &Tables) -> Batch {
        let mut queries = BTreeMap::<ImageId, Vec<Query>>::new();
        for (id, frame) in (0..).zip(&tables.frames) {
            if let Frame::Code {
                kind: FrameKind::Native | FrameKind::Evaluator,
                image,
                address,
                is_return,
                ..
            } = *frame
            {
                queries.entry(image).or_default().push(Query {
                    frame: FrameId(id),
                    address: ElfAddress(address),
                    is_return,
                    function: None,
                });
            }
        }
        let settings = Settings { debuginfod: Debuginfod::Awaited, ..self.symbols.settings() };
        let debug_files = Arc::new(DebugFiles::new(&settings.symbol_dirs));
        let (mut namer, mut batch) = (Namer::new(&settings, debug_files.clone()), Batch::default());
        for (image, queries) in queries {
            if let Some(file) = locate(&tables.images[image.index()], &debug_files) {
                namer.name(&CodeImage::File(Arc::new(file)), &queries, &mut batch);
                namer.trim();
            }
        }
        namer.finish_downloads(&mut batch);
        let worth = |naming: &Naming| {
            (naming.symbols.iter().any(|symbol| symbol.file.is_some()), naming.symbols.len())
        };
        batch
            .namings
            .retain(|new| tables.naming(new.frame).is_none_or(|old| worth(new) > worth(old)));
        batch
    }
}

/// The programs and libraries that have frames without a name.
fn unnamed(tables: &Tables) -> impl Iterator<Item = &Image> {
    let images = (0..).zip(&tables.frames).filter_map(|(id, frame)| match *frame {
        Frame::Code { kind: FrameKind::Native, image, .. } => {
            tables.naming(FrameId(id)).is_none().then_some(image)
        }
        _ => None,
    });
    images.collect::<BTreeSet<ImageId>>().into_iter().map(|image| &tables.images[image.index()])
}

/// Without a build ID, nothing shows that a file here is the one that ran.
fn locate(image: &Image, debug_files: &DebugFiles) -> Option<CodeFile> {
    let id = image.build_id.as_ref()?;
    let mut file =
        CodeFile { elf: None, path: (*image.path).into(), build_id: Some(id.clone()), root: None };
    let installed =
        open_regular(&file.path).ok().and_then(|file| Elf::open(file).ok()).map(Arc::new);
    let copies = debug_files.with_build_id(&file, id).map(|found| found.elf);
    let program = installed
        .into_iter()
        .chain(copies)
        .find(|elf| elf.build_id.as_ref() == Some(id) && elf.section(".text").is_some());
    file.elf = program;
    Some(file)
}
