//! Names for one executable or library, from the best of its sources.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::code_file::CodeFile;
use super::debug_files::{DebugFiles, Found, has_dwarf};
use super::demangle::{demangle, is_rust, linkage_name, original};
use super::dwarf::{Dwarf, Language, Scope};
use super::namesakes::{Namesakes, Sampled, SourceFile, is_header};
use super::notes;
use super::query::Query;
use crate::elf::{self, Compression, Elf, Plt, inflate};
use crate::model::{ElfAddress, Naming, Symbol};

/// What a symbol table says of a function.
#[derive(Clone)]
struct Function {
    /// Demangled.
    name: Arc<str>,
    /// What `name` is made from.
    symbol: Arc<str>,
    linkage_name: Option<Arc<str>>,
    file: Option<Arc<str>>,
    start: ElfAddress,
}

pub struct FileNames {
    /// The files that have a symbol table, the fullest first.
    tables: Vec<Arc<Elf>>,
    dwarf: Option<Dwarf>,
    plt: Plt,
    /// By their starts, and whether DWARF knows them.
    functions: FxHashMap<(ElfAddress, bool), Function>,
    namesakes: Namesakes,
    /// Whether a debug file from elsewhere could add something.
    pub wants_debug_file: bool,
    /// Whether the last call of [`Self::name`] left a frame without a name.
    has_unnamed: bool,
    has_told_of_gap: bool,
}

impl FileNames {
    /// Adds to `notes` what is damaged.
    pub fn open(
        file: &CodeFile,
        debug_files: &DebugFiles,
        lines: bool,
        notes: &mut Vec<String>,
    ) -> Self {
        let own = file.elf.as_ref().map(|elf| Found { elf: elf.clone(), path: file.path.clone() });
        let debug =
            own.filter(|own| has_dwarf(&own.elf)).or_else(|| debug_files.search(file, notes));
        let first = debug.as_ref().map(|debug| debug.elf.clone()).or_else(|| {
            let tell =
                |error: &_| notes.push(notes::bad_table(&file.path, ".gnu_debugdata", error));
            mini_debug_info(file.elf.as_ref()?)?.inspect_err(tell).ok().map(Arc::new)
        });
        let mut tables: Vec<Arc<Elf>> = first.into_iter().chain(file.elf.clone()).collect();
        tables.dedup_by(|one, other| Arc::ptr_eq(one, other));
        notes.extend(notes::of_own_tables(file));
        if let Some(error) = tables.first().and_then(|elf| elf.symbols().damage.as_ref()) {
            let path = debug.as_ref().map_or(&file.path, |debug| &debug.path);
            notes.push(notes::bad_table(path, "symbol table", error));
        }

        // Go's own table is all that its code needs.
        let is_pure_go = file
            .elf
            .as_ref()
            .is_some_and(|elf| elf.go().is_some() && elf.section(".eh_frame").is_none());
        let debug = debug.filter(|debug| has_dwarf(&debug.elf));
        let wants_debug_file = debug.is_none() && !is_pure_go;
        let dwarf = debug.filter(|_| lines && !is_pure_go).and_then(|debug| {
            let supplement = debug_files.supplement(file, &debug);
            if supplement.is_none() {
                notes.extend(notes::no_supplement(&debug));
            }
            let tell = |error: &_| notes.push(notes::bad_dwarf(&debug.path, error));
            Dwarf::open(&debug.elf, supplement.as_ref()).inspect_err(tell).ok()
        });
        Self {
            tables,
            dwarf,
            plt: Plt::default(),
            functions: FxHashMap::default(),
            namesakes: Namesakes::default(),
            wants_debug_file,
            has_unnamed: false,
            has_told_of_gap: false,
        }
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        self.tables.iter().map(|elf| elf.symbols().bytes()).sum::<usize>()
            + self.dwarf.as_ref().map_or(0, Dwarf::bytes)
            + self.namesakes.bytes()
    }

    /// A frame without a name gets a naming without symbols if the start of its function is known.
    pub fn name(
        &mut self,
        file: &CodeFile,
        debug_files: &DebugFiles,
        queries: &[Query],
    ) -> Vec<Naming> {
        let (mut namings, mut native) = (Vec::new(), Vec::new());
        for query in queries {
            match file.elf.as_deref().and_then(|elf| go_naming(elf, query)) {
                Some(naming) => namings.push(naming),
                None => native.push(*query),
            }
        }
        // No unit has a stub, and to find that out takes a look at all of them. None has address 0 either.
        let is_stub =
            |&address: &_| file.elf.as_ref().is_some_and(|it| it.plt_at(address).is_some());
        let addresses = native.iter().map(|it| Some(it.instruction()).filter(|it| !is_stub(it)));
        let addresses: Vec<ElfAddress> = addresses.map(Option::unwrap_or_default).collect();
        let scopes = self.dwarf.as_mut().map(|it| scopes_at(it, &addresses, file, debug_files));
        let mut scopes = scopes.unwrap_or_default().into_iter();
        for query in &native {
            let scopes = scopes.next().unwrap_or_default();
            let has_dwarf = scopes.first().is_some_and(|scope| scope.name.is_some());
            let function = self.function(query, has_dwarf);
            let stub = if function.is_none() { self.stub(file, query) } else { None };
            let naming = stub.or_else(|| self.combine(query, function, scopes, file, debug_files));
            namings.extend(naming.or_else(|| nameless(query)));
        }
        self.dwarf.iter_mut().for_each(Dwarf::release);
        self.has_unnamed =
            namings.iter().filter(|it| !it.symbols.is_empty()).count() < queries.len();
        namings
    }

    /// The real function takes its name from the symbol table, which has the public alias and the
    /// full path. The rest of its identity is DWARF's, so that it is the same where it is inlined.
    fn combine(
        &mut self,
        query: &Query,
        listed: Option<Function>,
        mut scopes: Vec<Scope>,
        file: &CodeFile,
        debug_files: &DebugFiles,
    ) -> Option<Naming> {
        if scopes.is_empty() {
            scopes.push(Scope::default());
        }
        let offset = listed.as_ref().and_then(|it| offset(query, it.start));
        let is_named = scopes[0].name.is_some() && scopes[0].language.has_plain_symbols();
        let mut listed = listed.filter(|_| !is_named);
        for scope in &mut scopes {
            let listed = listed.take();
            let sampled = with_possible_namesakes(scope, listed.as_ref());
            if let Some(listed) = listed.filter(|it| scope.name.as_ref() != Some(&it.name)) {
                if scope.name.is_none() {
                    scope.own_file = listed.file;
                }
                (scope.name, scope.linkage_name) = (Some(listed.name), listed.linkage_name);
            }
            if let Some((sampled, table)) = sampled.zip(self.tables.first()) {
                let mut file_at = |address| {
                    let scopes = scopes_at(self.dwarf.as_mut()?, &[address], file, debug_files);
                    scopes.first()?.first()?.own_file.clone()
                };
                scope.name = Some(self.namesakes.name(table, sampled, &mut file_at));
            }
        }
        scopes[0].name.as_ref()?;
        let symbols = scopes.into_iter().filter_map(Scope::into_symbol).collect();
        Some(Naming { frame: query.frame, offset, symbols })
    }

    /// Once: why some of the frames so far have got less than the file promised.
    pub fn gap(&mut self, file: &CodeFile) -> Option<String> {
        if self.has_told_of_gap {
            return None;
        }
        let note = notes::of_gap(
            file,
            self.dwarf.as_ref().and_then(|dwarf| dwarf.gap.as_ref()),
            self.has_unnamed,
        );
        self.has_told_of_gap = note.is_some();
        note
    }

    /// The function or the stub around an address, demangled. It reads no DWARF.
    pub fn symbol_at(&mut self, file: &CodeFile, address: ElfAddress) -> Option<elf::Symbol> {
        let listed = self.tables.iter().find_map(|elf| elf.symbol(address));
        let (symbol, suffix) = match listed {
            Some(symbol) => (symbol, ""),
            None => (self.stub_at(file, address)?, "@plt"),
        };
        Some(elf::Symbol { name: demangle(&symbol.name) + suffix, ..symbol })
    }

    /// Many addresses share a function, whose name is read and demangled once.
    fn function(&mut self, query: &Query, has_dwarf: bool) -> Option<Function> {
        let start = self.tables.first()?.symbols().start(query.instruction());
        if let Some(cached) = start.and_then(|start| self.functions.get(&(start, has_dwarf))) {
            return Some(cached.clone());
        }
        let elf::Symbol { name, address, file, .. } = self.symbol(query)?;
        let symbol = if has_dwarf { original(&name) } else { &name };
        let function = Function {
            name: demangle(symbol).into(),
            symbol: symbol.into(),
            linkage_name: linkage_name(&name).map(Into::into),
            // rustc names a unit of code generation there, which differs from build to build.
            file: file.filter(|_| !is_rust(&name)).map(Into::into),
            start: address,
        };
        self.functions.extend(start.map(|start| ((start, has_dwarf), Function::clone(&function))));
        Some(function)
    }

    fn symbol(&self, query: &Query) -> Option<elf::Symbol> {
        // A label does not reach into a function that starts after it.
        let holds = |symbol: &elf::Symbol| {
            symbol.size.is_some() || query.function.is_none_or(|start| start <= symbol.address)
        };
        self.tables
            .iter()
            .find_map(|elf| elf.symbol(query.instruction()).filter(holds))
            .or_else(|| self.jumped_to(query))
    }

    /// The vDSO has no local symbols, and each function that it exports is a jump to the real one.
    fn jumped_to(&self, query: &Query) -> Option<elf::Symbol> {
        let elf = self.tables.last().filter(|elf| elf.symbols().count() < 40)?;
        let start = query.function?;
        Some(elf::Symbol { address: start, ..elf.symbols().only_jumping_to(elf, start)? })
    }

    fn stub_at(&mut self, file: &CodeFile, address: ElfAddress) -> Option<elf::Symbol> {
        let (elf, fullest) = (file.elf.as_deref()?, self.tables.first()?);
        self.plt.stub(elf, address, |address| fullest.symbol(address))
    }

    fn stub(&mut self, file: &CodeFile, query: &Query) -> Option<Naming> {
        let stub = self.stub_at(file, query.instruction())?;
        let symbol = Symbol {
            linkage_name: linkage_name(&stub.name).map(Into::into),
            ..Symbol::named(format!("{}@plt", demangle(&stub.name)))
        };
        Some(Naming {
            frame: query.frame,
            offset: offset(query, stub.address),
            symbols: vec![symbol],
        })
    }
}

/// The packed symbol table that Fedora leaves in a stripped file:
/// <https://sourceware.org/gdb/current/onlinedocs/gdb.html/MiniDebugInfo.html>.
pub fn mini_debug_info(elf: &Elf) -> Option<elf::Result<Elf>> {
    let packed = elf.contents(elf.section(".gnu_debugdata")?);
    Some(packed.and_then(|packed| Elf::from_bytes(inflate(Compression::Xz, &packed, None)?)))
}

fn offset(query: &Query, function: ElfAddress) -> Option<u32> {
    query.address.offset_from(function)?.try_into().ok()
}

fn go_naming(elf: &Elf, query: &Query) -> Option<Naming> {
    let function = elf.go()?.function(query.instruction())?;
    let scope = |at: elf::go::Location| {
        let file = at.file.map(Arc::from);
        // The table has no file for an inlined function but that of the place in it.
        let own_file = at.own_file.map(Arc::from).or_else(|| file.clone());
        Scope {
            name: Some(at.function.into()),
            linkage_name: None,
            own_file: own_file.filter(|_| at.start_line != 0),
            start_line: at.start_line,
            file,
            line: at.line,
            ..Scope::default()
        }
    };
    let scopes = function.locations(elf, query.instruction()).into_iter().map(scope);
    let symbols = scopes.filter_map(Scope::into_symbol).collect();
    Some(Naming { frame: query.frame, offset: offset(query, function.entry), symbols })
}

fn scopes_at(
    dwarf: &mut Dwarf,
    addresses: &[ElfAddress],
    file: &CodeFile,
    debug_files: &DebugFiles,
) -> Vec<Vec<Scope>> {
    dwarf.scopes(addresses, &|path| Box::new(debug_files.split(file, path)), &file.path)
}

/// Lets readers gather the addresses of a function that only the unwind tables know.
fn nameless(query: &Query) -> Option<Naming> {
    let offset = Some(offset(query, query.function?)?);
    Some(Naming { frame: query.frame, offset, symbols: Vec::new() })
}

/// The function of `scope`, if it is in C++ or local to its file. No other can have a namesake.
fn with_possible_namesakes(scope: &Scope, listed: Option<&Function>) -> Option<Sampled> {
    let file = match &scope.own_file {
        _ if scope.language == Language::Rust => None,
        Some(own) => (scope.is_local && !is_header(own)).then(|| SourceFile::Declared(own.clone())),
        None => listed.and_then(|it| it.file.clone()).map(SourceFile::Compiled),
    };
    let (name, symbol, linkage_name) = if let Some(listed) = listed {
        (&listed.name, &listed.symbol, &listed.linkage_name)
    } else {
        let name = scope.name.as_ref()?;
        (name, scope.linkage_name.as_ref().unwrap_or(name), &scope.linkage_name)
    };
    (file.is_some() || linkage_name.is_some()).then(|| Sampled {
        name: name.clone(),
        symbol: symbol.clone(),
        file,
        address: listed.map(|it| it.start),
    })
}
