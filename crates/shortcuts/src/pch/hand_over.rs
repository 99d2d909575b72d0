//! Hands declarations to code generation that `ASTReader` would keep from it, or hand over at
//! another time.

use anyhow::Result;
use offcc_formats::Region;
use offcc_formats::bitcode::stream::Writer;

use super::appendix::Appendix;
use super::model::{Model, Statements};
use super::tables::Tables;
use super::{append_to_ast_block, unknown_layout};

const SUBMODULE_BLOCK: u64 = 13;
const SUBMODULE_METADATA: u64 = 0;
const SUBMODULE_DEFINITION: u64 = 1;
const SUBMODULE_INITIALIZERS: u64 = 16;
/// A definition has an ID, and then a parent, a location and flags, all of which may be zero.
/// Newer releases have more flags.
const DEFINITION_FIELDS: usize = 20;
/// The codes differ between releases, but `DECL_IMPORT` is always this much below `DECL_EMPTY`.
const IMPORT_BEFORE_EMPTY: u64 = 4;

/// The reader passes on only a few kinds of declaration, and `using` is not one. An `ImportDecl`
/// is, and for that `CodeGenModule` emits each initialiser of the imported module, whatever its
/// kind. So the declarations become the initialisers of a module that has nothing else.
pub struct Import {
    /// The ID of an `EmptyDecl`, which becomes the `ImportDecl`.
    pub id: u64,
    /// What code generation gets when it is handed `id`.
    pub declarations: Vec<u64>,
}

/// Adds `imports` to `file`. This comes after [`super::Lists::write`].
pub fn add_imports(file: &mut Vec<u8>, imports: &[Import]) -> Result<()> {
    if imports.is_empty() {
        return Ok(());
    }
    let mut modules = modules_for(imports).ok_or_else(unknown_layout)?;
    append_to_ast_block(file, |writer| _ = writer.block(SUBMODULE_BLOCK, &mut modules))?;
    let tables = Tables::read(Region::new(file))?;
    let mut appendix = Appendix::new(Region::new(file), &tables)?;
    for (module, import) in (1..).zip(imports) {
        let empty = tables.record(import.id)?;
        appendix.begin_declaration(&tables, import.id)?;
        // The module is followed by a flag, a location, and the number of locations.
        let numbers = [&empty.numbers[..], &[module, 0, 0, 1]].concat();
        appendix.writer.plain_record(empty.code - IMPORT_BEFORE_EMPTY, &numbers);
    }
    appendix.add_to(file);
    Ok(())
}

/// Makes Clang load `declarations`, and so hand them over in order, when it loads the body of
/// `function`. That must have no parameters or variables, because its record would point back to
/// their list by its distance. This comes before [`super::poison()`].
pub fn load_with_body(
    file: &mut Vec<u8>,
    model: Model,
    function: u64,
    declarations: &[u64],
) -> Result<()> {
    let tables = Tables::read(Region::new(file))?;
    let (statements, old) = (Statements::of(&tables, model)?, tables.record(function)?);
    let mut appendix = Appendix::new(Region::new(file), &tables)?;
    appendix.begin_declaration(&tables, function)?;
    appendix.writer.plain_record(old.code, &old.numbers);
    statements.write_declaration(&mut appendix.writer, declarations);
    statements.end_body(&mut appendix.writer, 1);
    appendix.add_to(file);
    Ok(())
}

fn modules_for(imports: &[Import]) -> Option<Writer> {
    let mut writer = Writer::default();
    writer.define_blob_abbreviation(SUBMODULE_DEFINITION, DEFINITION_FIELDS);
    writer.plain_record(SUBMODULE_METADATA, &[imports.len() as u64, 0]);
    for (module, import) in (1..).zip(imports) {
        let mut fields = [0; DEFINITION_FIELDS];
        fields[0] = module;
        writer.record(SUBMODULE_DEFINITION, &fields, format!("__offcc_{module}").as_bytes())?;
        writer.plain_record(SUBMODULE_INITIALIZERS, &import.declarations);
    }
    Some(writer)
}
