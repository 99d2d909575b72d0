//! An action's inputs as a tree of `Directory` messages, in the API's canonical form.

use std::collections::BTreeMap;

use crate::{Action, Blob, Digest, Error, Input, Result, proto};

/// The digest of the input root. Adds all that it refers to, and itself, to `blobs`.
pub(crate) fn build(action: &Action, blobs: &mut Vec<Blob>) -> Result<Digest> {
    let mut root = Folder::default();
    if !action.working_dir.is_empty() {
        root.insert(&action.working_dir, Node::Folder(Folder::default()))?;
    }
    for (path, input) in &action.inputs {
        root.insert(path, Node::File(input))?;
    }
    Ok(root.encode(blobs))
}

pub(crate) fn check_path(path: &str) -> Result<()> {
    if path.contains('\0') || path.split('/').any(|part| matches!(part, "" | "." | "..")) {
        return Err(Error::request(format!("{path:?} is not a plain relative path")));
    }
    Ok(())
}

#[derive(Default)]
struct Folder<'a>(BTreeMap<&'a str, Node<'a>>);

enum Node<'a> {
    File(&'a Input),
    Folder(Folder<'a>),
}

impl<'a> Folder<'a> {
    fn insert(&mut self, path: &'a str, node: Node<'a>) -> Result<()> {
        check_path(path)?;
        let clash = || Error::request(format!("the input {path:?} clashes with another"));
        let mut parts = path.split('/');
        let name = parts.next_back().expect("at least one part");
        let mut folder = self;
        for part in parts {
            match folder.0.entry(part).or_insert_with(|| Node::Folder(Folder::default())) {
                Node::Folder(inner) => folder = inner,
                Node::File(_) => return Err(clash()),
            }
        }
        folder.0.insert(name, node).map_or(Ok(()), |_| Err(clash()))
    }

    fn encode(self, blobs: &mut Vec<Blob>) -> Digest {
        let mut directory = proto::Directory::default();
        for (name, node) in self.0 {
            let name = name.into();
            match node {
                Node::File(&Input { ref blob, is_executable }) => {
                    let digest = Some(blob.digest().to_proto());
                    directory.files.push(proto::FileNode { name, digest, is_executable });
                    blobs.push(blob.clone());
                }
                Node::Folder(folder) => {
                    let digest = Some(folder.encode(blobs).to_proto());
                    directory.directories.push(proto::DirectoryNode { name, digest });
                }
            }
        }
        let blob = Blob::message(&directory);
        blobs.push(blob.clone());
        blob.digest()
    }
}
