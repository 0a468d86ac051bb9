//! A program or library that is mapped: its unwind tables, its symbols and its source lines.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;

use addr2line::gimli::{
    self, BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, EvaluationResult, NativeEndian,
    ParsedEhFrameHdr, RegisterRule, UnwindContext, UnwindExpression, UnwindSection,
};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};
use procfs::process::{MMapPath, Process};

use super::call::demangle;
use super::memory::Memory;
use super::registers::{ABI, Registers};

type Bytes = EndianSlice<'static, NativeEndian>;
/// A device, an inode and when that last changed, since `cp` over a program keeps the first two.
type Version = (u64, u64, i64, i64);

pub struct Module {
    elf: ElfFile64<'static>,
    tables: Option<Tables>,
    /// The start, the end and the name of each function, in order.
    functions: OnceCell<Vec<(u64, u64, &'static str)>>,
    lines: OnceCell<Option<addr2line::Context<Bytes>>>,
}

struct Tables {
    index: ParsedEhFrameHdr<Bytes>,
    frames: EhFrame<Bytes>,
    bases: BaseAddresses,
}

/// A function that was running, as the debug information has it.
pub struct Source {
    pub function: Option<String>,
    pub file: String,
    pub line: u32,
}

impl Module {
    /// The file stays mapped for good, so that a stack can be read after its process has gone.
    /// It is mapped once, however many processes a script starts from it.
    pub fn open(file: &File) -> Option<Rc<Module>> {
        thread_local! {
            static MAPPED: RefCell<HashMap<Version, Option<Rc<Module>>>> = RefCell::default();
        }
        let stat = file.metadata().ok()?;
        MAPPED.with_borrow_mut(|known| {
            let entry = known.entry((stat.dev(), stat.ino(), stat.ctime(), stat.ctime_nsec()));
            entry
                .or_insert_with(|| Module::map(file).map(Rc::new))
                .clone()
        })
    }

    /// The kernel's own code in every process, where a loop that waits reads its clock.
    pub fn vdso() -> Option<Rc<Module>> {
        thread_local! {
            static VDSO: Option<Rc<Module>> = Module::copy_vdso().map(Rc::new);
        }
        VDSO.with(Clone::clone)
    }

    fn copy_vdso() -> Option<Module> {
        let maps = Process::myself().ok()?.maps().ok()?;
        let (start, end) = maps
            .iter()
            .find(|map| map.pathname == MMapPath::Vdso)?
            .address;
        let bytes = Memory::new(std::process::id()).bytes(start, (end - start) as usize);
        Module::parse(bytes.leak())
    }

    fn map(file: &File) -> Option<Module> {
        // SAFETY: the watched program has it mapped too, so nobody may shorten it.
        let bytes = Box::leak(Box::new(unsafe { memmap2::Mmap::map(file) }.ok()?));
        Module::parse(bytes)
    }

    fn parse(bytes: &'static [u8]) -> Option<Module> {
        let elf = ElfFile64::parse(bytes).ok()?;
        let tables = || {
            let index = elf.section_by_name(".eh_frame_hdr")?;
            let frames = elf.section_by_name(".eh_frame")?;
            let bases = BaseAddresses::default()
                .set_eh_frame_hdr(index.address())
                .set_eh_frame(frames.address());
            let index = EhFrameHdr::new(index.data().ok()?, NativeEndian);
            Some(Tables {
                index: index.parse(&bases, 8).ok()?,
                frames: EhFrame::new(frames.data().ok()?, NativeEndian),
                bases,
            })
        };
        Some(Module {
            tables: tables(),
            elf,
            functions: OnceCell::new(),
            lines: OnceCell::new(),
        })
    }

    /// The address that the file's own tables use for the byte at `offset`.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        self.elf.segments().find_map(|segment| {
            let (start, size) = segment.file_range();
            let within = offset.checked_sub(start).filter(|&within| within < size)?;
            Some(segment.address() + within)
        })
    }

    /// The registers of the frame that called the one at `address`, with a `pc` of 0 if there is none.
    pub fn caller(
        &self,
        address: u64,
        own: &Registers,
        read: &mut dyn FnMut(u64) -> Option<u64>,
    ) -> Option<Registers> {
        let Tables {
            index,
            frames,
            bases,
        } = self.tables.as_ref()?;
        let entry = index.table()?;
        let entry = entry.fde_for_address(frames, bases, address, EhFrame::cie_from_offset);
        let (entry, mut context) = (entry.ok()?, UnwindContext::new());
        let row = entry.unwind_info_for_address(frames, bases, &mut context, address);
        let row = row.ok()?;

        let evaluate = |expression: &UnwindExpression<usize>,
                        read: &mut dyn FnMut(u64) -> Option<u64>| {
            let expression = expression.get(frames).ok()?;
            evaluate(expression.evaluation(entry.cie().encoding()), own, read)
        };
        let frame = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                own.get(register.0)?.wrapping_add_signed(*offset)
            }
            CfaRule::Expression(expression) => evaluate(expression, read)?,
        };
        let mut caller = *own;
        caller.pc = own.get(ABI.return_address).unwrap_or(0);
        for (register, rule) in row.registers() {
            let value = match rule {
                RegisterRule::SameValue => continue,
                RegisterRule::Offset(offset) => read(frame.wrapping_add_signed(*offset)),
                RegisterRule::Register(other) => own.get(other.0),
                RegisterRule::Expression(place) => evaluate(place, read).and_then(&mut *read),
                _ => None,
            };
            caller.set(register.0, value);
            if register.0 == ABI.return_address {
                caller.pc = value.unwrap_or(0);
            }
        }
        caller.set(ABI.sp, Some(frame));
        Some(caller)
    }

    /// The symbol of the function that holds `address`. A stripped file has only those it exports.
    pub fn symbol(&self, address: u64) -> Option<&'static str> {
        let functions = self.functions();
        let after = functions.partition_point(|function| function.0 <= address);
        let &(_, end, name) = functions[..after].last()?;
        (address < end).then_some(name)
    }

    pub fn defines(&self, symbol: &str) -> bool {
        self.functions().iter().any(|function| function.2 == symbol)
    }

    fn functions(&self) -> &[(u64, u64, &'static str)] {
        self.functions.get_or_init(|| {
            let symbols = self.elf.symbols().chain(self.elf.dynamic_symbols());
            let mut functions: Vec<_> = symbols
                .filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0)
                .filter_map(|s| Some((s.address(), s.address() + s.size(), s.name().ok()?)))
                .collect();
            // Of a function's names, such as `__nanosleep` and `nanosleep`, the shortest comes last.
            functions.sort_unstable_by_key(|&(start, _, name)| (start, !name.len()));
            functions
        })
    }

    /// The function at `address`, and then those into which it was inlined. Empty without `-g`.
    pub fn sources(&self, address: u64) -> Vec<Source> {
        let lines = self.lines.get_or_init(|| {
            let dwarf = gimli::Dwarf::load(|id| {
                let section = self.elf.section_by_name(id.name());
                let data = section.map_or(Ok(&[][..]), |section| section.data());
                data.map(|data| EndianSlice::new(data, NativeEndian))
            });
            addr2line::Context::from_dwarf(dwarf.ok()?).ok()
        });
        let frames = lines.as_ref().map(|lines| lines.find_frames(address));
        let Some(Ok(mut frames)) = frames.map(|frames| frames.skip_all_loads()) else {
            return Vec::new();
        };
        let source = |frame: addr2line::Frame<Bytes>| {
            let location = frame.location?;
            Some(Source {
                function: (frame.function).and_then(|name| Some(demangle(&name.raw_name().ok()?))),
                file: location.file?.into(),
                line: location.line?,
            })
        };
        std::iter::from_fn(|| frames.next().ok()?)
            .filter_map(source)
            .collect()
    }
}

/// Compilers use such expressions where they align the stack, and for the frame of a signal.
fn evaluate(
    mut evaluation: gimli::Evaluation<Bytes>,
    registers: &Registers,
    read: &mut dyn FnMut(u64) -> Option<u64>,
) -> Option<u64> {
    let mut state = evaluation.evaluate();
    loop {
        state = match state.ok()? {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresMemory { address, .. } => {
                evaluation.resume_with_memory(gimli::Value::Generic(read(address)?))
            }
            EvaluationResult::RequiresRegister { register, .. } => {
                let value = match register.0 == ABI.return_address {
                    true => registers.pc,
                    false => registers.get(register.0)?,
                };
                evaluation.resume_with_register(gimli::Value::Generic(value))
            }
            _ => return None,
        };
    }
    match evaluation.result().first()?.location {
        gimli::Location::Address { address } => Some(address),
        _ => None,
    }
}
