//! Whose code a frame is, and the call into MPI, CUDA or the system that a thread stands in.

use std::path::Path;

use super::space::Frame;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    /// The program, and any library that is none of the rest.
    User,
    /// With its plugins and transports.
    Mpi,
    Gpu,
    /// The run-time libraries of OpenMP and OpenACC, which spin where others sleep.
    Threads,
    System,
}

/// How the names of their files begin.
const LIBRARIES: [(Owner, &str); 4] = [
    (
        Owner::Mpi,
        "libmpi. libmpi_ libmpich libmpifort libmpicxx libopen-pal libopen-rte libpmi libevent \
         libmca_ mca_ libucp. libucs. libuct libucm. libucc. libfabric. libpsm libibverbs libhcoll",
    ),
    (
        Owner::Gpu,
        "libcuda. libcudart libnvidia- libnccl libgomp-plugin libaccdev libacchost",
    ),
    (Owner::Threads, "libgomp libomp libiomp libnvomp"),
    (
        Owner::System,
        "libc. libc- libpthread ld-linux ld-2 [vdso] libstdc++ libgcc_s libgfortran",
    ),
];

/// Calls that return whether or not anything has happened. Their names begin or end so.
const POLLS: [&str; 9] = [
    "MPI_Test",
    "MPI_Iprobe",
    "MPI_Improbe",
    "MPI_Request_get_status",
    "MPI_Wtime",
    "MPI_Comm_rank",
    "MPI_Comm_size",
    "MPI_Win_sync",
    "Query",
];

impl Owner {
    pub fn of(file: &Path) -> Owner {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let has =
            |(_, starts): &&(Owner, &str)| starts.split(' ').any(|start| name.starts_with(start));
        LIBRARIES.iter().find(has).map_or(Owner::User, |row| row.0)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub owner: Owner,
    pub name: Option<String>,
    /// How many of the innermost frames are within it.
    pub depth: usize,
}

impl Call {
    /// `None` for a thread that computes.
    pub fn find(frames: &[Frame], asleep: bool) -> Option<Call> {
        let owners = Vec::from_iter(frames.iter().map(owner));
        let call = |owner, depth: usize| Call {
            owner,
            name: frames[depth - 1].symbol().map(|name| tidy(name, owner)),
            depth,
        };
        let outermost = owners
            .iter()
            .rposition(|o| matches!(o, Owner::Mpi | Owner::Gpu));
        if let Some(outermost) = outermost {
            // The CUDA runtime is linked into the program, and libgomp stands before its plugin.
            let is_api = |&index: &usize| match frames[index].symbol() {
                Some(name) if owners[index] == Owner::User => is_cuda_runtime(name),
                _ => {
                    owners[outermost + 1..=index]
                        .iter()
                        .all(|&o| o == Owner::Threads)
                        && owners.get(index + 1) == Some(&Owner::User)
                }
            };
            let mut above = outermost + 1..frames.len().min(outermost + 9);
            let api = above
                .find(is_api)
                .filter(|_| owners[outermost] == Owner::Gpu);
            return Some(call(owners[outermost], api.unwrap_or(outermost) + 1));
        }
        let depth = owners.iter().take_while(|&&o| o != Owner::User).count();
        let spins = owners[..depth].contains(&Owner::Threads);
        (depth > 0 && (asleep || spins)).then(|| call(Owner::System, depth))
    }

    /// Whether its return shows that something has happened elsewhere.
    pub fn blocks(&self) -> bool {
        let polls = |name: &str| {
            POLLS
                .iter()
                .any(|p| name.starts_with(p) || name.ends_with(p))
        };
        self.owner != Owner::System && !self.name.as_deref().is_some_and(polls)
    }

    pub fn title(&self) -> &str {
        self.name.as_deref().unwrap_or(match self.owner {
            Owner::Mpi => "MPI",
            Owner::Gpu => "CUDA",
            _ => "a system call",
        })
    }
}

/// A program may hold its MPI itself.
fn owner(frame: &Frame) -> Owner {
    let is_mpi = |name: &str| name.starts_with("MPI_") || name.starts_with("PMPI_");
    let holds_mpi = || frame.code.module().is_some_and(|m| m.defines("PMPI_Init"));
    match frame.code.owner {
        Owner::User if frame.symbol().is_some_and(is_mpi) && holds_mpi() => Owner::Mpi,
        owner => owner,
    }
}

fn is_cuda_runtime(name: &str) -> bool {
    (name.strip_prefix("cuda")).is_some_and(|rest| rest.starts_with(char::is_uppercase))
}

/// Of C++ and Rust, and of gfortran, whose `__halo_MOD_swap` is `halo::swap`, as in gdb.
pub fn demangle(symbol: &str) -> String {
    match symbol
        .strip_prefix("__")
        .and_then(|s| s.split_once("_MOD_"))
    {
        Some((module, procedure)) => format!("{module}::{procedure}"),
        None => addr2line::demangle_auto(symbol.into(), None).into(),
    }
}

/// A function as its manual names it: `pmpi_recv_`, `ompi_recv_f` and `PMPI_Recv` are `MPI_Recv`.
pub fn tidy(symbol: &str, owner: Owner) -> String {
    if owner != Owner::Mpi {
        return demangle(symbol);
    }
    let lower = symbol.to_lowercase();
    let starts = ["ompi_mpi_", "pmpi_", "mpi_", "internal_"];
    let name = starts.iter().find_map(|start| lower.strip_prefix(start));
    let Some(name) = name.or(lower
        .strip_prefix("ompi_")
        .filter(|_| lower.ends_with("_f")))
    else {
        return symbol.into();
    };
    let name = name.trim_end_matches('_');
    let ends = ["_f08ts", "_f08", "_f"];
    let name = (ends.iter().find_map(|end| name.strip_suffix(end))).unwrap_or(name);
    let (first, rest) = name.split_at_checked(1).unwrap_or_default();
    format!("MPI_{}{rest}", first.to_uppercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_binding_of_a_call_has_its_one_name() {
        for symbol in [
            "PMPI_Comm_split",
            "MPI_COMM_SPLIT",
            "pmpi_comm_split__",
            "ompi_comm_split_f",
            "mpi_comm_split_f08_",
            "internal_Comm_split",
        ] {
            assert_eq!(tidy(symbol, Owner::Mpi), "MPI_Comm_split");
        }
        assert_eq!(tidy("ompi_mpi_finalize", Owner::Mpi), "MPI_Finalize");
        assert_eq!(tidy("ompi_coll_base", Owner::Mpi), "ompi_coll_base");
    }

    #[test]
    fn a_users_function_has_the_name_in_its_source() {
        let symbols = ["__halo_MOD_swap", "_ZN4halo4swapEv", "__swap"];
        assert_eq!(
            symbols.map(demangle),
            ["halo::swap", "halo::swap()", "__swap"]
        );
    }

    #[test]
    fn libraries_are_told_from_those_with_like_names() {
        for (name, owner) in [
            ("libmpi_mpifh.so.40", Owner::Mpi),
            ("libmpiwrapper_of_mine.so", Owner::User),
            ("libgomp-plugin-nvptx.so.1", Owner::Gpu),
            ("libgomp.so.1", Owner::Threads),
            ("libc.so.6", Owner::System),
            ("libcublas.so.13", Owner::User),
        ] {
            assert_eq!(Owner::of(&Path::new("/lib").join(name)), owner, "{name}");
        }
    }
}
