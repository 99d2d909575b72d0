//! An action's inputs as a tree of `Directory` messages, in the API's canonical form.

use std::collections::BTreeMap;

use crate::{Action, Blob, Digest, Error, Input, Result, proto};

/// Returns the digest of the input root, and adds every directory and file of the tree to `blobs`.
pub(crate) fn build(action: &Action, blobs: &mut Vec<Blob>) -> Result<Digest> {
    let mut root = Directory::default();
    if !action.working_dir.is_empty() {
        root.insert(&action.working_dir, Node::Directory(Directory::default()))?;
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
struct Directory<'a>(BTreeMap<&'a str, Node<'a>>);

enum Node<'a> {
    File(&'a Input),
    Directory(Directory<'a>),
}

impl<'a> Directory<'a> {
    fn insert(&mut self, path: &'a str, node: Node<'a>) -> Result<()> {
        check_path(path)?;
        let clash = || Error::request(format!("the input {path:?} clashes with another"));
        let mut parts = path.split('/');
        let name = parts.next_back().expect("at least one part");
        let mut directory = self;
        for part in parts {
            match directory.0.entry(part).or_insert_with(|| Node::Directory(Directory::default())) {
                Node::Directory(inner) => directory = inner,
                Node::File(_) => return Err(clash()),
            }
        }
        if directory.0.insert(name, node).is_some() {
            return Err(clash());
        }
        Ok(())
    }

    fn encode(self, blobs: &mut Vec<Blob>) -> Digest {
        let mut message = proto::Directory::default();
        for (name, node) in self.0 {
            let name = name.into();
            match node {
                Node::File(&Input { ref blob, is_executable }) => {
                    let digest = Some(blob.digest().to_proto());
                    message.files.push(proto::FileNode { name, digest, is_executable });
                    blobs.push(blob.clone());
                }
                Node::Directory(directory) => {
                    let digest = Some(directory.encode(blobs).to_proto());
                    message.directories.push(proto::DirectoryNode { name, digest });
                }
            }
        }
        let blob = Blob::message(&message);
        blobs.push(blob.clone());
        blob.digest()
    }
}
