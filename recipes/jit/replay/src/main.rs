//! Compiles the functions of a WebAssembly module one by one, as a JIT does, and runs none of them.

use std::collections::HashMap;
use std::io::{BufWriter, Write};

use anyhow::{bail, Context, Result};
use wasmtime_cranelift::CompiledFunction;
use wasmtime_environ::wasmparser::{Parser, Validator, WasmFeatures};
use wasmtime_environ::{
    Compiler, EntityIndex, FuncIndex, ModuleEnvironment, ModuleTranslation, ModuleTypesBuilder,
    RelocationTarget, Tunables,
};

const USAGE: &str = "\
usage: replay MODULE TRIPLE OPT_LEVEL code       print the machine code of every function
       replay MODULE TRIPLE OPT_LEVEL code NAME  the same for one function
       replay MODULE TRIPLE OPT_LEVEL sample N   compile one function in N, and print nothing";

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let [path, triple, opt_level, mode @ ..] = arguments.as_slice() else { bail!(USAGE) };
    let (print, stride, only) = match mode {
        ["code"] => (true, 1, None),
        ["code", name] => (true, 1, Some(*name)),
        ["sample", n] => (false, n.parse::<std::num::NonZeroUsize>().context(USAGE)?.get(), None),
        _ => bail!(USAGE),
    };

    let wasm = std::fs::read(path).with_context(|| format!("cannot read {path}"))?;
    let (compiler, tunables) = compiler(triple, opt_level)?;
    // The default includes garbage collection, which this build of Cranelift leaves out.
    let mut validator = Validator::new_with_features(WasmFeatures::WASM2);
    let mut types = ModuleTypesBuilder::new(&validator);
    let mut module = ModuleEnvironment::new(&tunables, &mut validator, &mut types)
        .translate(Parser::new(0), &wasm)
        .with_context(|| format!("{path} is not a valid module"))?;
    let names = Names::of(&module);

    let mut out = BufWriter::new(std::io::stdout().lock());
    let bodies = std::mem::take(&mut module.function_body_inputs);
    for (index, body) in bodies.into_iter().step_by(stride) {
        let name = names.get(module.module.func_index(index));
        if only.is_some_and(|only| only != name) {
            continue;
        }
        let (_, compiled) = compiler
            .compile_function(&module, index, body, &types)
            .with_context(|| format!("cannot compile {name}"))?;
        if print {
            let function = compiled.downcast_ref().context("Cranelift returned no function")?;
            write_function(&mut out, &name, function, &names)?;
        }
    }
    Ok(out.flush()?)
}

/// Naming the target keeps the processor that runs the replay from shaping the code.
fn compiler(triple: &str, opt_level: &str) -> Result<(Box<dyn Compiler>, Tunables)> {
    let Ok(target) = triple.parse() else { bail!("`{triple}` is not a target triple") };
    let tunables = Tunables::default_for_target(&target)?;
    let mut builder = wasmtime_cranelift::builder(Some(target))?;
    builder.set_tunables(tunables.clone())?;
    builder.set("opt_level", opt_level)?;
    builder.set("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" })?;
    builder.enable("preserve_frame_pointers")?;
    if triple.starts_with("x86_64") {
        builder.enable("haswell")?;
    }
    Ok((builder.build()?, tunables))
}

/// One line of tab-separated fields: the name, the code in hex, then `OFFSET=CALLEE` for each call.
fn write_function(
    out: &mut impl Write,
    name: &str,
    function: &CompiledFunction,
    names: &Names,
) -> Result<()> {
    write!(out, "{name}\t")?;
    for byte in function.buffer.data() {
        write!(out, "{byte:02x}")?;
    }
    for relocation in function.relocations() {
        let callee = match relocation.reloc_target {
            RelocationTarget::Wasm(index) => names.get(index),
            other => format!("{other:?}"),
        };
        write!(out, "\t{}={callee}", relocation.offset)?;
    }
    Ok(writeln!(out)?)
}

/// What the module calls its functions: in its name section, or else in its exports.
struct Names(HashMap<FuncIndex, String>);

impl Names {
    fn of(module: &ModuleTranslation<'_>) -> Self {
        let exported = module.module.exports.iter().filter_map(|(name, entity)| match entity {
            EntityIndex::Function(index) => Some((*index, name.as_str())),
            _ => None,
        });
        let declared = module.debuginfo.name_section.func_names.iter().map(|(i, name)| (*i, *name));
        let names = exported.chain(declared);
        Self(names.map(|(index, name)| (index, name.replace(char::is_control, " "))).collect())
    }

    /// The index is part of every name, since two functions may be called the same.
    fn get(&self, index: FuncIndex) -> String {
        let name = self.0.get(&index).map_or("function", String::as_str);
        format!("{name}#{}", index.as_u32())
    }
}
