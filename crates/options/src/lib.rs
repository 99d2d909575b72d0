//! Clang's command line as a typed value.

mod response_file;

pub use response_file::{expand_response_files, response_file_text};
